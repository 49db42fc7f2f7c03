// Lines and labels over a picture, in CSS pixels. Each has a dark edge, which keeps it in sight on any colour.
import { settings } from "./page.js";
import { roundStep } from "./scales.js";
import { crosshair, state } from "./state.js";
import { centreOf, pixelsPerMm, views } from "./views.js";

export const ACCENT = "#6cc7ff";
const CROSSHAIR_GAP = 12; // leaves the spot itself in sight
const THUMBNAIL_PIXELS = 130; // a smaller view has no room for a scale bar
const SCALE_BAR_SHARE = 0.1; // of the view's width, at least

export function stroke(context, path, colour, matrix, lineWidth = 1.5) {
  const placed = new Path2D();
  placed.addPath(path, matrix);
  Object.assign(context, {
    lineJoin: "bevel",
    lineCap: lineWidth > 1 ? "square" : "butt",
    strokeStyle: "#000d",
    lineWidth: lineWidth + 2,
  }).stroke(placed);
  Object.assign(context, { strokeStyle: colour, lineWidth }).stroke(placed);
}

export function label(context, text, x, y, colour) {
  Object.assign(context, { font: "12px system-ui, sans-serif", fillStyle: colour, strokeStyle: "#000c", lineWidth: 3 });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

// report/regions.py traces them, in halves of a voxel.
export function drawRegions(context, view, matrix, regions = view.regions) {
  for (const [colour, outline] of regions[state.voxel[view.axis]] ?? []) {
    stroke(context, new Path2D(outline), colour, matrix.scale(0.5));
  }
}

const prober = new OffscreenCanvas(1, 1).getContext("2d");

export function regionsAt(voxel) {
  const [view] = views;
  const { x, y } = centreOf(voxel, view);
  const outlines = view.regions[Math.round(voxel[view.axis])] ?? [];
  const around = outlines.filter(([, outline]) => prober.isPointInPath(new Path2D(outline), 2 * x, 2 * y, "evenodd"));
  return around.map(([colour, , region]) => ({ colour, name: settings.regionNames[region] }));
}

// Along the grid, where the other two views cut this one.
export function drawCrosshair(context, view, matrix) {
  const { x, y } = centreOf(crosshair(), view);
  const centre = matrix.transformPoint({ x, y });
  const path = new Path2D();
  for (const edge of [0, 1].flatMap((end) => [
    { x: end * view.size[0], y },
    { x, y: end * view.size[1] },
  ])) {
    const end = matrix.transformPoint(edge);
    const gap = CROSSHAIR_GAP / Math.hypot(end.x - centre.x, end.y - centre.y);
    if (gap >= 1) continue;
    path.moveTo(centre.x + gap * (end.x - centre.x), centre.y + gap * (end.y - centre.y));
    path.lineTo(end.x, end.y);
  }
  Object.assign(context, { strokeStyle: `${ACCENT}90`, lineWidth: 1 }).stroke(path);
}

export function drawScaleBar(context, view) {
  if (Math.min(view.width, view.height) < THUMBNAIL_PIXELS) return;
  const length = roundStep((SCALE_BAR_SHARE * view.width) / pixelsPerMm(view));
  stroke(context, new Path2D(`M9 ${view.height - 11}v4h${length * pixelsPerMm(view)}v-4`), "#c3cad4");
  label(context, `${length} ${settings.lengthUnit}`, 9, view.height - 16, "#c3cad4");
}
