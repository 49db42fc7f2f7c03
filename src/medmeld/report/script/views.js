// Where a plane of voxels lies on the screen. A point of a plane is { x, y } in columns and rows from its corner.
import { settings } from "./page.js";
import { crosshair, state } from "./state.js";
import { fit, inPane, tiles } from "./tiles.js";

const { shape } = settings;

// The sources beside a picture have its index, and so its pan and its rulers.
export const views = settings.views.map((view, index) =>
  Object.assign(tiles[index], view, { index: view.shows ? 0 : index, size: view.planeAxes.map((axis) => shape[axis]) }),
);

// From a plane to millimetres right of the body's middle, and down.
export function upright({ toScreen: [[a, c], [b, d]], planeAxes }) {
  return new DOMMatrix([a, b, c, d, 0, 0]).translate(...planeAxes.map((axis) => -settings.middle[axis] - 0.5));
}

export const pixelsPerMm = (view) => state.zoom * fit(view);

// From a plane to CSS pixels. A view's pan is in millimetres.
export function placement(view) {
  const centred = new DOMMatrix().translate(view.width / 2, view.height / 2).scale(pixelsPerMm(view));
  return centred.translate(...state.pans[view.index]).multiply(upright(view));
}

export const toPlane = (view, pixel) => placement(view).inverse().transformPoint(inPane(view, pixel));

export function centreOf(voxel, { planeAxes }) {
  return { x: voxel[planeAxes[0]] + 0.5, y: voxel[planeAxes[1]] + 0.5 };
}

export const isVoxel = (voxel) => shape.every((size, axis) => voxel[axis] >= -0.5 && voxel[axis] < size - 0.5);

export function voxelAt(view, pixel) {
  const { x, y } = toPlane(view, pixel);
  const voxel = crosshair().with(view.planeAxes[0], Math.floor(x)).with(view.planeAxes[1], Math.floor(y));
  return isVoxel(voxel) ? voxel : null;
}

// The view and the pixel under the cursor, if it is in one.
export const cursor = { at: null };
export const pointedVoxel = () => (cursor.at?.[0].width && voxelAt(...cursor.at)) || crosshair();

// Slices count up towards the patient's right, front and head, however they are stored. This is its own inverse.
export const sliceNumber = (view, index) => (view.direction > 0 ? index : shape[view.axis] - 1 - index);
