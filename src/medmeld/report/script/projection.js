// The maximum-intensity projection of a layer, turned about the axial view's axis.
// Each axial slice gives one row. The slices are pooled into cells first, each of which keeps its highest value.
import { settings } from "./page.js";
import { upright } from "./views.js";
import { indexOf, layers, NO_DATA, strides } from "./volumes.js";

const MOST_CELLS = 3e6; // what turns at 30 frames a second

export class Projection {
  constructor(axial, layer) {
    Object.assign(this, { axial, layer });
    this.rows = settings.shape[axial.axis];
    const spacing = [0, 1].map((i) => Math.hypot(axial.toScreen[0][i], axial.toScreen[1][i]));
    const sideMm = Math.sqrt((this.rows * axial.size[0] * spacing[0] * axial.size[1] * spacing[1]) / MOST_CELLS);
    this.factors = spacing.map((mm) => Math.max(1, Math.round(sideMm / mm)));
    this.cells = axial.size.map((size, i) => Math.ceil(size / this.factors[i]));
    // A column is a little wider than a cell, so that rounding leaves none empty.
    this.columnMm = 1.0001 * Math.max(...spacing.map((mm, i) => mm * this.factors[i]));
    this.columns = Math.ceil(Math.hypot(...axial.extent) / this.columnMm);
    this.maxima = this.pool();
  }

  pool() {
    const { axis, planeAxes, size } = this.axial;
    const [columnStride, rowStride] = planeAxes.map((each) => strides[each]);
    const cellOf = Int32Array.from({ length: size[0] }, (_, x) => x / this.factors[0]);
    const maxima = new Int32Array(this.rows * this.cells[0] * this.cells[1]).fill(NO_DATA);
    const voxels = layers[this.layer];
    for (let slice = 0; slice < this.rows; slice++) {
      for (let y = 0; y < size[1]; y++) {
        const first = (slice * this.cells[1] + Math.floor(y / this.factors[1])) * this.cells[0];
        for (let x = 0, i = slice * strides[axis] + y * rowStride; x < cellOf.length; x++, i += columnStride) {
          if (voxels[i] > maxima[first + cellOf[x]]) maxima[first + cellOf[x]] = voxels[i];
        }
      }
    }
    return maxima;
  }

  // From a point of an axial slice to its column, as `x`. At 0 degrees the patient is seen from the front.
  toColumn(degrees) {
    return new DOMMatrix()
      .translate(this.columns / 2, 0)
      .scale(1 / this.columnMm)
      .rotate(-degrees)
      .multiply(upright(this.axial));
  }

  cornerOf(cell) {
    return [(cell % this.cells[0]) * this.factors[0], Math.floor(cell / this.cells[0]) * this.factors[1]];
  }

  turnTo(degrees) {
    if (degrees === this.degrees) return;
    const { a, c, e } = this.toColumn(degrees);
    const columnOf = new Int32Array(this.cells[0] * this.cells[1]).map((_, cell) => {
      const [x, y] = this.cornerOf(cell);
      const column = a * (x + this.factors[0] / 2) + c * (y + this.factors[1] / 2) + e;
      return Math.min(Math.max(column, 0), this.columns - 1);
    });
    const codes = new Int32Array(this.rows * this.columns).fill(NO_DATA);
    const { maxima } = this;
    for (let first = 0, i = 0; first < codes.length; first += this.columns) {
      for (let cell = 0; cell < columnOf.length; cell++, i++) {
        if (maxima[i] > codes[first + columnOf[cell]]) codes[first + columnOf[cell]] = maxima[i];
      }
    }
    Object.assign(this, { degrees, columnOf, codes });
  }

  // The voxel that a pixel of the projection shows, or null.
  source(column, slice) {
    const code = column >= 0 && column < this.columns ? this.codes[slice * this.columns + column] : undefined;
    if (code === undefined || code === NO_DATA) return null;
    const first = slice * this.columnOf.length;
    const [left, top] = this.cornerOf(
      this.columnOf.findIndex((at, i) => at === column && this.maxima[first + i] === code),
    );
    const { axis, planeAxes, size } = this.axial;
    for (let y = top; y < Math.min(top + this.factors[1], size[1]); y++) {
      for (let x = left; x < Math.min(left + this.factors[0], size[0]); x++) {
        const voxel = [0, 0, 0].with(axis, slice).with(planeAxes[0], x).with(planeAxes[1], y);
        if (layers[this.layer][indexOf(voxel)] === code) return voxel;
      }
    }
  }
}
