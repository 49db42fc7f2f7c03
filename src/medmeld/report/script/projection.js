// The maximum-intensity projection of a layer, turned about the axial view's axis.
// Each axial slice gives one row. The slices are pooled into cells first, each of which keeps its highest value.
import { settings } from "./page.js";
import { fromOwnVoxels, isSampled, planeFrom, sampler } from "./sampling.js";
import { state } from "./state.js";
import { isVoxel, upright } from "./views.js";
import { indexOf, layers, NO_DATA, ownVoxels, strides } from "./volumes.js";

const MOST_CELLS = 3e6; // what turns at 30 frames a second
const HOT = 2; // times the uptake of most tissue

export class Projection {
  constructor(axial, layer) {
    Object.assign(this, { axial, layer, nudge: state.nudges[layer], summits: new Map() });
    this.rows = settings.shape[axial.axis];
    const spacing = [0, 1].map((i) => Math.hypot(axial.toScreen[0][i], axial.toScreen[1][i]));
    const sideMm = Math.sqrt((this.rows * axial.size[0] * spacing[0] * axial.size[1] * spacing[1]) / MOST_CELLS);
    this.factors = spacing.map((mm) => Math.max(1, Math.round(sideMm / mm)));
    this.cells = axial.size.map((size, i) => Math.ceil(size / this.factors[i]));
    // A column is a little wider than a cell, so that rounding leaves none empty.
    this.columnMm = 1.0001 * Math.max(...spacing.map((mm, i) => mm * this.factors[i]));
    this.columns = Math.ceil(Math.hypot(...axial.whole) / this.columnMm);
    this.maxima = isSampled(layer) ? this.sample() : this.pool();
    if (ownVoxels[layer]) this.addSummits();
  }

  voxelAt(slice, x, y) {
    const { axis, planeAxes } = this.axial;
    return [0, 0, 0].with(axis, slice).with(planeAxes[0], x).with(planeAxes[1], y);
  }

  middleOf(slice, cell) {
    return this.voxelAt(slice, ...this.cornerOf(cell).map((at, side) => at + (this.factors[side] - 1) / 2));
  }

  sample() {
    const [area, fill] = [this.cells[0] * this.cells[1], sampler(this.layer)];
    const steps = [this.voxelAt(0, this.factors[0], 0), this.voxelAt(0, 0, this.factors[1])];
    const codes = new Int32Array(this.rows * area);
    for (let slice = 0; slice < this.rows; slice++) {
      fill(
        codes.subarray(slice * area, (slice + 1) * area),
        this.cells[0],
        planeFrom(this.middleOf(slice, 0), ...steps),
      );
    }
    return codes;
  }

  // A cell's middle seldom meets a spot's hottest voxel, so each of those is put in its cell as well.
  addSummits() {
    const [{ size, values }, { own, step }] = [ownVoxels[this.layer], settings.scans[this.layer]];
    const [row, area, least, shown] = [size[0], size[0] * size[1], HOT * own.tissue, fromOwnVoxels(this.layer)];
    for (let i = 0; i < values.length; i++) {
      const value = values[i];
      if (!(value > least) || values[i - 1] >= value || values[i + 1] > value) continue;
      if (values[i - row] >= value || values[i + row] > value || values[i - area] >= value || values[i + area] > value)
        continue;
      const point = shown([i % row, Math.floor((i % area) / row), Math.floor(i / area)]);
      const [x, y] = this.axial.planeAxes.map((axis, side) => Math.floor((point[axis] + 0.5) / this.factors[side]));
      const cell = (Math.round(point[this.axial.axis]) * this.cells[1] + y) * this.cells[0] + x;
      const code = Math.round((value * own.scale) / step);
      if (!isVoxel(point) || code < this.maxima[cell]) continue;
      this.maxima[cell] = code;
      this.summits.set(cell, point);
    }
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
    const cell = this.columnOf.findIndex((at, i) => at === column && this.maxima[first + i] === code);
    if (isSampled(this.layer)) return this.summits.get(first + cell) ?? this.middleOf(slice, cell);
    const [[left, top], { size }] = [this.cornerOf(cell), this.axial];
    for (let y = top; y < Math.min(top + this.factors[1], size[1]); y++) {
      for (let x = left; x < Math.min(left + this.factors[0], size[0]); x++) {
        const voxel = this.voxelAt(slice, x, y);
        if (layers[this.layer][indexOf(voxel)] === code) return voxel;
      }
    }
  }
}
