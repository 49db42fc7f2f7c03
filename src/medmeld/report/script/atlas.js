// A brain's regions: faint borders between all, and the outline and name of the one that is pointed at.
import { borders } from "./edges.js";
import { stroke } from "./marks.js";
import { $, settings } from "./page.js";
import { codesOf, perSlice } from "./planes.js";
import { pointedVoxel } from "./views.js";
import { indexOf, layers } from "./volumes.js";

// Regions are numbered from 1, so 0 is none.
export const pointedRegion = () => layers.atlas?.[indexOf(pointedVoxel())] ?? 0;

export function drawAtlas(context, view, matrix) {
  if (!layers.atlas) return;
  const [all, region] = [new Path2D(), pointedRegion()];
  all.addPath(
    perSlice(view, "borders", [], () => borders(codesOf(view, "atlas"), view.size[0], () => true)),
    matrix,
  );
  Object.assign(context, { strokeStyle: "#0006", lineWidth: 0.75 }).stroke(all);
  if (!region) return;
  const outline = perSlice(view, "outline", [region], () =>
    borders(codesOf(view, "atlas"), view.size[0], (a, b) => a === region || b === region),
  );
  stroke(context, outline, "#fff", matrix);
}

export function nameRegion() {
  if (!layers.atlas) return;
  const { name = "No region", values = "" } = settings.atlas[pointedRegion() - 1] ?? {};
  $("#region output").textContent = name;
  $("#region .faint").textContent = values;
}
