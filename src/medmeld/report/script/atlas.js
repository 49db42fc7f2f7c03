// A brain's regions: faint borders between all, and the outline and name of the one that is pointed at.
import { stroke } from "./marks.js";
import { $, settings } from "./page.js";
import { codesOf, perSlice } from "./planes.js";
import { pointedVoxel } from "./views.js";
import { indexOf, layers } from "./volumes.js";

// Regions are numbered from 1, so 0 is none.
export const pointedRegion = () => layers.atlas?.[indexOf(pointedVoxel())] ?? 0;

// The sides of voxels at which `isBorder` holds of the two regions that meet.
function borders(view, isBorder) {
  const [codes, [columns, rows], path] = [codesOf(view, "atlas"), view.size, new Path2D()];
  const at = (x, y) => (x < 0 || y < 0 || x >= columns || y >= rows ? 0 : codes[y * columns + x]);
  for (let y = 0; y <= rows; y++) {
    for (let x = 0; x <= columns; x++) {
      if (isBorder(at(x, y), at(x - 1, y))) {
        path.moveTo(x, y);
        path.lineTo(x, y + 1);
      }
      if (isBorder(at(x, y), at(x, y - 1))) {
        path.moveTo(x, y);
        path.lineTo(x + 1, y);
      }
    }
  }
  return path;
}

export function drawAtlas(context, view, matrix) {
  if (!layers.atlas) return;
  const [all, region] = [new Path2D(), pointedRegion()];
  all.addPath(
    perSlice(view, "borders", [], () => borders(view, (a, b) => a !== b)),
    matrix,
  );
  Object.assign(context, { strokeStyle: "#0006", lineWidth: 0.75 }).stroke(all);
  if (!region) return;
  const outline = perSlice(view, "outline", [region], () => borders(view, (a, b) => (a === region) !== (b === region)));
  context.save();
  context.lineCap = "square";
  stroke(context, outline, "#fff", matrix);
  context.restore();
}

export function nameRegion() {
  if (!layers.atlas) return;
  const { name = "No region", values = "" } = settings.atlas[pointedRegion() - 1] ?? {};
  $("#region output").textContent = name;
  $("#region .faint").textContent = values;
}
