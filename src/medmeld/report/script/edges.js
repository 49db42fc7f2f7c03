// The anatomy's edges as lines, which stay thin at any zoom. As in Haralick's detector, they run where the second
// derivative along the gradient falls through zero.
import { perSlice, placing, plane } from "./planes.js";
import { state } from "./state.js";

const MOST_CELLS = 240; // along a view's longer side; finer edges would be noise and texture
const LEAST_SLOPE = 9; // grey levels to a cell
const BLURS = 3;

function smoothedGrey(picture, columns, rows) {
  const context = new OffscreenCanvas(columns, rows).getContext("2d", { willReadFrequently: true });
  context.imageSmoothingQuality = "medium";
  context.drawImage(picture, 0, 0, columns, rows);
  const { data } = context.getImageData(0, 0, columns, rows);
  const [grey, across] = [new Float32Array(columns * rows), new Float32Array(columns * rows)];
  for (let i = 0; i < grey.length; i++) grey[i] = data[4 * i + 1];
  for (let pass = 0; pass < BLURS; pass++) {
    blur(grey, across, 1, columns);
    blur(across, grey, columns, grey.length);
  }
  return grey;
}

// Along `step`, within each run of `length` values. Plain loops are several times as fast as a typed array's `map`.
function blur(source, target, step, length) {
  for (let first = 0; first < source.length; first += length) {
    for (let i = first, end = first + length; i < end; i++) {
      target[i] = (source[i - step < first ? i : i - step] + 2 * source[i] + source[i + step < end ? i + step : i]) / 4;
    }
  }
}

// NaN at the border, which is no edge.
function curvatureAlongGradient(grey, columns) {
  const curvature = new Float32Array(grey.length).fill(Number.NaN);
  for (let row = columns; row < grey.length - columns; row += columns) {
    for (let i = row + 1; i < row + columns - 1; i++) {
      const [dx, dy] = [grey[i + 1] - grey[i - 1], grey[i + columns] - grey[i - columns]];
      const dxx = grey[i - 1] - 2 * grey[i] + grey[i + 1];
      const dyy = grey[i - columns] - 2 * grey[i] + grey[i + columns];
      const twist = grey[i + columns + 1] - grey[i + columns - 1] - grey[i - columns + 1] + grey[i - columns - 1];
      curvature[i] = dx * dx * dxx + (dx * dy * twist) / 2 + dy * dy * dyy;
    }
  }
  return curvature;
}

// The slope across and down the square whose first corner is `i`.
const slopes = (field, i, columns) => [
  (field[i + 1] - field[i] + field[i + columns + 1] - field[i + columns]) / 2,
  (field[i + columns] - field[i] + field[i + columns + 1] - field[i + 1]) / 2,
];

// The lines along which a field passes through zero, in those squares whose first corner `isWanted`.
export function zeroLines(field, columns, isWanted) {
  const corners = [0, 1, columns + 1, columns];
  const path = new Path2D();
  for (let i = 0; i < field.length - columns - 1; i++) {
    if (!isWanted(i)) continue;
    let crossings = 0;
    corners.forEach((corner, side) => {
      const [from, to] = [i + corner, i + corners[(side + 1) % 4]];
      if (field[from] > 0 === field[to] > 0) return;
      const share = field[from] / (field[from] - field[to]);
      const between = (along) => along(from) + share * (along(to) - along(from)) + 0.5;
      path[crossings++ % 2 ? "lineTo" : "moveTo"](
        between((index) => index % columns),
        between((index) => Math.floor(index / columns)),
      );
    });
  }
  return path;
}

// The sides of pixels at which two labels meet, of which `isBorder` holds. Beyond the plane is the label 0.
export function borders(labels, columns, isBorder) {
  const [rows, path] = [labels.length / columns, new Path2D()];
  for (let y = 0; y <= rows; y++) {
    for (let x = 0, left = 0; x <= columns; x++) {
      const here = x < columns && y < rows ? labels[y * columns + x] : 0;
      const above = x < columns && y > 0 ? labels[(y - 1) * columns + x] : 0;
      if (here !== left && isBorder(here, left)) {
        path.moveTo(x, y);
        path.lineTo(x, y + 1);
      }
      if (here !== above && isBorder(here, above)) {
        path.moveTo(x, y);
        path.lineTo(x + 1, y);
      }
      left = here;
    }
  }
  return path;
}

function trace(grey, columns) {
  const curvature = curvatureAlongGradient(grey, columns);
  return zeroLines(curvature, columns, (i) => {
    const [dx, dy] = slopes(grey, i, columns);
    if (dx * dx + dy * dy < LEAST_SLOPE ** 2) return false;
    const [cx, cy] = slopes(curvature, i, columns);
    return dx * cx + dy * cy < 0; // Otherwise the slope is at its least here, between two edges.
  });
}

// A path in the plane's columns and rows.
export function edges(view) {
  return perSlice(view, "edges", [state.anatomical, state.windows, ...placing(view, state.anatomical)], () => {
    const cell = Math.max(...view.extent) / MOST_CELLS;
    // Cells are never finer than voxels: between thick slices, interpolation would add edges of its own.
    const [columns, rows] = view.size.map((size, i) => {
      const spacing = Math.hypot(view.toScreen[0][i], view.toScreen[1][i]);
      return Math.ceil(size * Math.min(1, spacing / cell));
    });
    const path = new Path2D();
    const toVoxels = new DOMMatrix().scale(view.size[0] / columns, view.size[1] / rows);
    path.addPath(trace(smoothedGrey(plane(view, state.anatomical), columns, rows), columns), toVoxels);
    return path;
  });
}
