// The spots at some points of a tracer, and their numbers, as `medmeld measure --at` gives them.
// This follows measuring/growing.py, spots.py and statistics.py. A voxel is an index into the tracer's own values.
import { flood } from "./flooding.js";
import { clamp, settings } from "./page.js";
import { apply, fromRows } from "./space.js";
import { ownVoxels } from "./volumes.js";

const {
  share: USUAL_SHARE,
  bodyShare,
  higherShares,
  mostSpread,
  fewestVoxels,
  rivalShare,
  searchMm,
} = settings.growing;
export const USUAL = { value: USUAL_SHARE, isRelative: true };
const SIGNS = [-1, 0, 1];
const AROUND = SIGNS.flatMap((z) => SIGNS.flatMap((y) => SIGNS.map((x) => [x, y, z])));

const levelOf = ({ value, isRelative }, maximum) => (isRelative ? value * maximum : value);

export class Tracer {
  constructor(layer) {
    Object.assign(this, settings.scans[layer].own, ownVoxels[layer], { ranked: null });
    this.toWorld = fromRows(this.affine);
  }

  indicesOf(voxel) {
    const [columns, rows] = this.size;
    return [voxel % columns, Math.floor(voxel / columns) % rows, Math.floor(voxel / (columns * rows))];
  }

  // The nearest one in the scan.
  voxelAt(indices) {
    const [x, y, z] = indices.map((at, axis) => clamp(at, 0, this.size[axis] - 1));
    return (z * this.size[1] + y) * this.size[0] + x;
  }

  valueAt(voxel) {
    return Number.isNaN(this.values[voxel]) ? -Infinity : this.values[voxel];
  }

  hottestOf(voxels) {
    return voxels.reduce((best, voxel) => (this.valueAt(voxel) > this.valueAt(best) ? voxel : best));
  }

  uphill(voxel) {
    for (let at = voxel; ; ) {
      const indices = this.indicesOf(at);
      const next = this.hottestOf(AROUND.map((step) => this.voxelAt(indices.map((each, axis) => each + step[axis]))));
      if (next === at) return at;
      at = next;
    }
  }

  // The voxel nearest to a point, and then all that lie within reach of it; none, for a point outside the scan.
  voxelsNear(point) {
    const at = apply(this.toWorld.inverse(), point);
    if (at.some((index, axis) => index < -0.5 || index > this.size[axis] - 0.5)) return [];
    const near = [this.voxelAt(at.map(Math.round))];
    const [xs, ys, zs] = this.indicesOf(near[0]).map((middle, axis) => {
      const reach = Math.ceil(searchMm / Math.hypot(...this.affine.map((row) => row[axis])));
      return Array.from({ length: 2 * reach + 1 }, (_, n) => middle - reach + n).filter(
        (i) => i >= 0 && i < this.size[axis],
      );
    });
    for (const indices of zs.flatMap((z) => ys.flatMap((y) => xs.map((x) => [x, y, z])))) {
      const distance = Math.hypot(...apply(this.toWorld, indices).map((mm, axis) => mm - point[axis]));
      if (distance <= searchMm) near.push(this.voxelAt(indices));
    }
    return near;
  }

  // The voxels that reach a level, from the hottest down, as `flood` takes them. The last ranking serves any level above it.
  rank(level) {
    if (this.ranked?.level <= level) return this.ranked;
    const [[columns, rows, slices], bits] = [this.size, new Uint32Array(this.values.buffer)];
    let count = 0;
    for (let i = 0; i < bits.length; i++) if (this.values[i] >= level) count++;
    // The bits of positive values rise with them, so one sort of whole numbers orders by value and then by place.
    const keys = new Uint32Array(2 * count);
    for (let i = 0, n = 0; i < bits.length; i++) {
      if (!(this.values[i] >= level)) continue;
      keys[n++] = i;
      keys[n++] = ~bits[i];
    }
    new BigUint64Array(keys.buffer).sort();
    const [voxels, places, values] = [new Int32Array(count), new Int32Array(count), new Float32Array(count)];
    const entries = new Int32Array((columns + 2) * (rows + 2) * (slices + 2)).fill(count);
    for (let n = 0; n < count; n++) {
      voxels[n] = keys[2 * n];
      values[n] = this.values[voxels[n]];
      places[n] = this.placeOf(voxels[n]);
      entries[places[n]] = n;
    }
    const steps = Int32Array.from(AROUND, ([x, y, z]) => (z * (rows + 2) + y) * (columns + 2) + x).filter(Boolean);
    this.ranked = { level, voxels, places, values, entries, steps };
    return this.ranked;
  }

  placeOf(voxel) {
    const [x, y, z] = this.indicesOf(voxel);
    return ((z + 1) * (this.size[1] + 2) + y + 1) * (this.size[0] + 2) + x + 1;
  }

  // The function that gives the spot above a voxel, among those whose maxima reach `least`.
  findSpots(threshold, least, marked = []) {
    const level = levelOf(threshold, least);
    const ranked = this.rank(bodyShare * level);
    const { values, voxels } = ranked;
    const entryOf = (voxel) => ranked.entries[this.placeOf(voxel)];
    const isMarked = new Uint8Array(values.findLastIndex((value) => value >= level) + 1);
    for (const voxel of marked) isMarked[entryOf(voxel)] = 1;
    const { summit, valleys, isShoulder } = flood(ranked, threshold.isRelative ? threshold.value : 0, isMarked);
    const shares = [threshold.value, ...higherShares.filter((share) => share > threshold.value)];
    let stricter;
    return (voxel) => {
      const top = summit[entryOf(voxel)];
      if (!(values[top] >= least)) return null;
      const [cut, own] = [levelOf(threshold, values[top]), []];
      for (let n = top; n < summit.length && values[n] >= cut; n++) if (summit[n] === top) own.push(n);
      const counts = shares.map((share) => own.findLastIndex((n) => values[n] >= share * values[top]) + 1);
      const hasSpread = counts.some((count, n) => n > 0 && counts[n - 1] > mostSpread * Math.max(count, fewestVoxels));
      if (hasSpread && threshold.isRelative && threshold.value >= bodyShare) {
        stricter ??= this.findSpots({ value: shares[1], isRelative: true }, least, marked);
        return stricter(voxel);
      }
      const touches = valleys.map((valley) => valley[top] >= cut);
      return { voxels: own.map((n) => voxels[n]), threshold, touches, standsOut: !isShoulder[top] };
    };
  }

  // The summit above a point, unless that is only background beside a hotter one. Null if nothing reaches the threshold.
  summitAt(point, threshold) {
    const near = this.voxelsNear(point);
    if (!near.length) return null;
    const summits = [near[0], this.hottestOf(near)].map((voxel) => this.uphill(voxel));
    const [own, hottest] = summits.map((voxel) => this.valueAt(voxel));
    const least = threshold.isRelative ? Number.MIN_VALUE : threshold.value;
    if (hottest < least) return null;
    if (own >= Math.max(least, rivalShare * this.valueAt(this.hottestOf(near)))) return summits[0];
    const spot = own > Math.max(least, this.tissue) && this.findSpots(USUAL, own)(summits[0]);
    return spot?.standsOut && this.valueAt(spot.voxels[0]) === own ? summits[0] : summits[1];
  }

  // The spot at each summit. Two different ones never share a spot.
  grow(summits, threshold) {
    const marked = summits.filter((voxel) => voxel !== null);
    const least = Math.min(...marked.map((voxel) => this.values[voxel]));
    const spotAbove = marked.length && this.findSpots(threshold, least, marked);
    return summits.map((voxel) => (voxel === null ? null : spotAbove(voxel)));
  }

  // The mean of what was measured in the sphere of 1 ml about a voxel.
  sphereMean(voxel) {
    const [[x, y, z], [columns, rows, slices]] = [this.indicesOf(voxel), this.size];
    let [sum, weights] = [0, 0];
    for (const part of this.sphere) {
      const i = x + part[0];
      const j = y + part[1];
      const k = z + part[2];
      if (i < 0 || j < 0 || k < 0 || i >= columns || j >= rows || k >= slices) continue;
      const value = this.values[(k * rows + j) * columns + i];
      if (Number.isNaN(value)) continue;
      sum += part[3] * value;
      weights += part[3];
    }
    return sum / weights;
  }

  // Under the names of the command's columns.
  numbersOf({ voxels, threshold }) {
    const values = voxels.map((voxel) => this.values[voxel]);
    const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
    const [volume, place] = [values.length * this.voxelMl, apply(this.toWorld, this.indicesOf(voxels[0]))];
    const [right, front, up] = place.map((mm) => Number(mm.toFixed(2)));
    return {
      volume_ml: volume,
      mean,
      sd: Math.sqrt(values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / values.length),
      min: values.at(-1),
      max: values[0],
      peak: voxels.reduce((peak, voxel) => Math.max(peak, this.sphereMean(voxel)), -Infinity),
      total: mean * volume,
      threshold: levelOf(threshold, values[0]),
      units: this.units,
      max_r_mm: right,
      max_a_mm: front,
      max_s_mm: up,
    };
  }
}
