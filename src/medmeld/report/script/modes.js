// What each mode draws in a view, and what it is called.
import { drawAtlas } from "./atlas.js";
import { edges } from "./edges.js";
import { ACCENT, drawCrosshair, drawRegions, drawScaleBar, stroke } from "./marks.js";
import { $, settings } from "./page.js";
import { eachPane } from "./panes.js";
import { gaps, plane } from "./planes.js";
import { drawRulers } from "./rulers.js";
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

// Missing data must not pass for no uptake.
function hatch({ context, view, matrix }, layer) {
  const mask = gaps(view, layer);
  if (!mask) return;
  const scratch = new OffscreenCanvas(view.width, view.height).getContext("2d");
  place(scratch, mask, matrix);
  scratch.globalCompositeOperation = "source-in";
  scratch.fillStyle = scratch.createPattern(hatching.canvas, "repeat");
  scratch.fillRect(0, 0, view.width, view.height);
  context.drawImage(scratch.canvas, 0, 0);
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

const nameOf = (name) => (name === "fused" ? settings.fusedName : settings.scans[layerOf(name)].name);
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
      const path = new Path2D();
      path.addPath(edges(scene.view), scene.matrix);
      paint(scene, "other");
      Object.assign(scene.context, { strokeStyle: EDGE_COLOUR, lineWidth: 1.25 }).stroke(path);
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
  eachPane(view, context, (visit) => {
    MODES[state.mode].draw({ context, view, matrix }, visit);
    if (state.third) drawThird(context, view, matrix);
    if (state.regions) drawAtlas(context, view, matrix);
    if (state.regions) drawRegions(context, view, matrix);
    if (state.regions && visit) drawRegions(context, view, matrix, visit.outlines[view.index]);
    if (state.crosshair) drawCrosshair(context, view, matrix);
    drawRulers(context, view, matrix);
    drawScaleBar(context, view);
  });
  view.slider.value = sliceNumber(view, state.voxel[view.axis]) + 1;
  $("output", view.figure).textContent = `${view.slider.value} / ${settings.shape[view.axis]}`;
}
