// What each mode draws in a view, and what it is called.
import { drawAtlas } from "./atlas.js";
import { edges } from "./edges.js";
import { ACCENT, drawCrosshair, drawRegions, drawScaleBar, stroke } from "./marks.js";
import { $, clamp, settings } from "./page.js";
import { eachPane } from "./panes.js";
import { gaps, perSlice, plane } from "./planes.js";
import { drawRulers } from "./rulers.js";
import { drawSpots } from "./spots.js";
import { layerOf, pair, state, visits } from "./state.js";
import { drawThird } from "./third.js";
import { blank, place } from "./tiles.js";
import { placement, sliceNumber } from "./views.js";

const SQUARES = 8; // of the checkerboard, along a view's longer side
const HATCH_PIXELS = 9;
const EDGE_COLOUR = "#c6ff2e"; // no region has it

const hatching = new OffscreenCanvas(HATCH_PIXELS, HATCH_PIXELS).getContext("2d");
hatching.fillStyle = "#7f9cc0b0";
for (let i = 0; i < HATCH_PIXELS; i++) hatching.fillRect(i, HATCH_PIXELS - 1 - i, 1, 1);

// Missing data must not pass for no uptake. Only the box around the gaps is drawn, since that is often a thin strip.
function hatch({ context, view, matrix }, layer) {
  const { mask, corners } = gaps(view, layer) ?? {};
  if (!mask) return;
  const points = corners.map((corner) => matrix.transformPoint(corner));
  const [[left, right], [top, bottom]] = [
    [points.map(({ x }) => x), view.width],
    [points.map(({ y }) => y), view.height],
  ].map(([places, size]) => [Math.min(...places), Math.max(...places) + 1].map((at) => Math.floor(clamp(at, 0, size))));
  if (left === right || top === bottom) return;
  const scratch = new OffscreenCanvas(right - left, bottom - top).getContext("2d");
  scratch.translate(-left, -top);
  place(scratch, mask, matrix);
  scratch.globalCompositeOperation = "source-in";
  scratch.fillStyle = scratch.createPattern(hatching.canvas, "repeat");
  scratch.fillRect(0, 0, view.width, view.height);
  context.drawImage(scratch.canvas, left, top);
}

function paint(scene, name, { opacity = 1, threshold } = {}) {
  const layer = layerOf(name);
  scene.context.globalAlpha = opacity;
  place(scene.context, plane(scene.view, layer, threshold), scene.matrix);
  scene.context.globalAlpha = 1;
  if (layer !== "fused") hatch(scene, layer);
  else if (!settings.hasStripes) hatch(scene, pair.other);
}

function paintWithin(scene, name, rectangles) {
  for (const rectangle of rectangles) scene.context.clearRect(...rectangle);
  const region = new Path2D();
  for (const rectangle of rectangles) region.rect(...rectangle);
  scene.context.save();
  scene.context.clip(region);
  paint(scene, name);
  scene.context.restore();
}

// Thousands of short lines are slow to stroke, so they are kept as a picture while the view stays as it is.
function drawnEdges({ view, matrix }) {
  const [path, size] = [edges(view), [view.canvas.width, view.canvas.height]];
  return perSlice(view, "drawn edges", [path, `${matrix}`, ...size], () => {
    const context = new OffscreenCanvas(...size).getContext("2d");
    context.scale(size[0] / view.width, size[1] / view.height);
    stroke(context, path, EDGE_COLOUR, matrix, 1);
    return context.canvas;
  });
}

const nameOf = (name) =>
  name === "fused"
    ? settings.fusedName
    : `${state.nudges[layerOf(name)] ? "nudged " : ""}${settings.scans[layerOf(name)].name}`;
const alone = (name) => ({ describe: () => nameOf(name), draw: (scene) => paint(scene, name) });

export const MODES = {
  fused: alone("fused"),
  anatomical: alone("anatomical"),
  other: alone("other"),
  overlay: {
    describe: () => `Overlay: ${nameOf("other")} at ${Math.round(100 * state.opacity)}% on ${nameOf("anatomical")}`,
    draw(scene) {
      paint(scene, "anatomical");
      paint(scene, "other", { opacity: state.opacity, threshold: state.thresholds[state.other] });
    },
  },
  swipe: {
    describe: () => `Swipe: ${nameOf(state.left)} | ${nameOf(state.right)}`,
    draw(scene) {
      const { width, height } = scene.view;
      const x = Math.round(state.divider * width);
      paint(scene, state.right);
      paintWithin(scene, state.left, [[0, 0, x, height]]);
      stroke(scene.context, new Path2D(`M${x} 0V${height}m-7 ${-0.2 * height - 5}l-5 5 5 5m14 0l5-5-5-5`), ACCENT);
    },
  },
  checkerboard: {
    describe: () => `Checkerboard: ${nameOf("anatomical")} and ${nameOf("other")}`,
    draw(scene) {
      const side = Math.ceil(Math.max(scene.view.width, scene.view.height) / SQUARES);
      const squares = [];
      for (let row = 0; row < SQUARES; row++) {
        for (let column = row % 2; column < SQUARES; column += 2) squares.push([column * side, row * side, side, side]);
      }
      paint(scene, "anatomical");
      paintWithin(scene, "other", squares);
    },
  },
  outlines: {
    describe: () => `Outlines of ${nameOf("anatomical")} on ${nameOf("other")}`,
    draw(scene) {
      paint(scene, "other");
      scene.context.drawImage(drawnEdges(scene), 0, 0, scene.view.width, scene.view.height);
    },
  },
  visits: {
    describe: () => `${visits.map(nameOf).join(" beside ")}, on one scale`,
    draw(scene, { layer }) {
      if (visits.includes(state.anatomical)) return paint(scene, layer);
      paint(scene, "anatomical");
      paint(scene, layer, { opacity: state.opacity, threshold: state.thresholds[layer] });
    },
  },
  stretch: {
    describe: () => `How much the ${settings.scans[pair.other].name} was stretched, on ${nameOf("anatomical")}`,
    draw(scene) {
      paint(scene, "anatomical");
      paint(scene, "stretch");
    },
  },
};

export function drawView(view) {
  const [context, matrix] = [blank(view), placement(view)];
  const mode = MODES[view.shows ?? state.mode];
  eachPane(view, context, (visit) => {
    mode.draw({ context, view, matrix }, visit);
    if (state.third) drawThird(context, view, matrix);
    if (state.regions) drawAtlas(context, view, matrix);
    if (state.regions) drawRegions(context, view, matrix);
    if (state.regions && visit) drawRegions(context, view, matrix, visit.outlines[view.index]);
    drawSpots(context, view, matrix, visit?.layer);
    if (state.crosshair) drawCrosshair(context, view, matrix);
    drawRulers(context, view, matrix);
    drawScaleBar(context, view);
  });
  if (!settings.isVolume) $(".name", view.figure).textContent = mode.describe();
  view.slider.value = sliceNumber(view, state.voxel[view.axis]) + 1;
  $("output", view.figure).textContent = `${view.slider.value} / ${settings.shape[view.axis]}`;
}
