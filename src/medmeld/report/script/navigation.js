// Moving the crosshair, panning and zooming.
import { clamp, settings } from "./page.js";
import { atHome, crosshair, placeOf, state, update } from "./state.js";
import { centreOf, pixelsPerMm, toPlane, upright, views } from "./views.js";

export const MOST_ZOOM = 32;
// At 1 the body fits each view, and at this the whole of every plane does.
export const LEAST_ZOOM = Math.min(
  1,
  ...views.flatMap(({ extent, whole }) => extent.map((mm, side) => mm / whole[side])),
);
const FREE_SHARE = 0.7; // of a view: the crosshair moves within this much of it before the view follows

function millimetres(view, point) {
  const { x, y } = upright(view).transformPoint(point);
  return [x, y];
}

// The least change to a view's pan that keeps a voxel in sight.
function following(view, voxel) {
  const pan = state.pans[view.index];
  if (state.zoom <= 1 && !pan.some(Boolean)) return pan;
  return millimetres(view, centreOf(voxel, view)).map((at, side) => {
    const reach = view.width ? (FREE_SHARE * [view.width, view.height][side]) / 2 / pixelsPerMm(view) : 0;
    return clamp(pan[side], -at - reach, -at + reach);
  });
}

// The view that is being worked in stays still.
export function moveTo(voxel, still) {
  if (voxel)
    update({
      ...placeOf(voxel),
      pans: views.map((view) => (view.index === still?.index ? state.pans[view.index] : following(view, voxel))),
    });
}

export function showSlice(view, index) {
  moveTo(crosshair().with(view.axis, clamp(index, 0, settings.shape[view.axis] - 1)), view);
}

export const scroll = (view, slices) => showSlice(view, state.voxel[view.axis] + slices * view.direction);

export function pan(view, from, to) {
  const moved = [to.x - from.x, to.y - from.y].map((pixels, side) => {
    const limit = view.whole[side] / 2;
    return clamp(state.pans[view.index][side] + pixels / pixelsPerMm(view), -limit, limit);
  });
  update({ pans: state.pans.with(view.index, moved) });
}

// About a point so many millimetres from the middle of the tile. The default keeps the crosshair's slice where it is.
export function zoomMip(factor, held) {
  const [axial, mipZoom] = [views[0], clamp(state.mipZoom * factor, 1, MOST_ZOOM)];
  const down = (settings.middle[axial.axis] - state.voxel[axial.axis]) * axial.direction * settings.mip.sliceMm;
  const kept = state.mipZoom / mipZoom;
  const mipPan = (held ?? [0, down + state.mipPan[1]]).map((mm, side) => state.mipPan[side] + mm * (kept - 1));
  update({ mipZoom, mipPan: mipZoom < 1.001 ? atHome.mipPan : mipPan });
}

// What lies under the pixel stays there, and so does the crosshair in every other view.
export function zoomBy(factor, pointedView, pixel) {
  if (state.enlarged === "mip") return zoomMip(factor);
  const zoom = clamp(state.zoom * factor, LEAST_ZOOM, MOST_ZOOM);
  const isPastHome = state.zoom > 1 ? zoom < 1.001 : state.zoom < 1 && zoom > 0.999;
  if (isPastHome || zoom <= 1) return update({ pans: atHome.pans, zoom: isPastHome ? 1 : zoom });
  const pans = views.map((view) => {
    const held = millimetres(
      view,
      view.index === pointedView?.index ? toPlane(pointedView, pixel) : centreOf(crosshair(), view),
    );
    return held.map((at, side) => ((at + state.pans[view.index][side]) * state.zoom) / zoom - at);
  });
  update({ zoom, pans });
}
