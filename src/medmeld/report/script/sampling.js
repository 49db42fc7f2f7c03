// Reading a layer that does not lie on the grid that is shown: a tracer on its own voxels, or a scan that was nudged.
// As in space/resampler.py, a volume reaches half a voxel beyond its outermost centres.
import { settings } from "./page.js";
import { apply, fromRows, movement, plus, rowsOf, toGrid, toWorld } from "./space.js";
import { state } from "./state.js";
import { fields, indexOf, layers, NO_DATA, ownVoxels } from "./volumes.js";

const INVERSE_STEPS = 12;
const REVERSED = new DOMMatrix([0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1]);

export const isSampled = (layer) => Boolean(ownVoxels[layer] || state.nudges[layer]);

// Beyond the outermost centres, the value stays as at the edge.
function linear(values, nx, ny, nz, atX, atY, atZ) {
  const x = atX < 0 ? 0 : Math.min(atX, nx - 1);
  const y = atY < 0 ? 0 : Math.min(atY, ny - 1);
  const z = atZ < 0 ? 0 : Math.min(atZ, nz - 1);
  const u = x - (x | 0);
  const v = y - (y | 0);
  const w = z - (z | 0);
  const right = u ? 1 : 0;
  const down = v ? nx : 0;
  const a = ((z | 0) * ny + (y | 0)) * nx + (x | 0);
  const b = w ? a + nx * ny : a;
  const a0 = values[a] + u * (values[a + right] - values[a]);
  const a1 = values[a + down] + u * (values[a + down + right] - values[a + down]);
  const b0 = values[b] + u * (values[b + right] - values[b]);
  const b1 = values[b + down] + u * (values[b + down + right] - values[b + down]);
  const near = a0 + v * (a1 - a0);
  return near + w * (b0 + v * (b1 - b0) - near);
}

const fromGrid = (layer) => movement(state.nudges[layer]).inverse().multiply(toWorld);

function shiftAt(layer, point) {
  if (!fields[layer]) return [0, 0, 0];
  const node = apply(fromRows(settings.scans[layer].field.affine).inverse(), point);
  return fields[layer].map(({ values, size }) => linear(values, ...size, ...node));
}

// From the grid that is shown to a scan's own world.
export function toScan(layer, voxel) {
  const point = apply(fromGrid(layer), voxel);
  return apply(fromRows(settings.scans[layer].matrix), plus(point, shiftAt(layer, point)));
}

// The function that takes a tracer's own voxels to the grid that is shown.
export function fromOwnVoxels(layer) {
  const { matrix, own } = settings.scans[layer];
  const [unbent, shown] = [fromRows(matrix).inverse().multiply(fromRows(own.affine)), fromGrid(layer).inverse()];
  return (voxel) => {
    const target = apply(unbent, voxel);
    let point = target;
    for (let n = 0; fields[layer] && n < INVERSE_STEPS; n++) {
      point = plus(point, plus(plus(target, point, -1), shiftAt(layer, point), -1), 0.7);
    }
    return apply(shown, point);
  };
}

const asShown = {};

// The volume to read, the matrix from the reference's world to its voxels, and the codes to each of its units.
function sourceOf(layer) {
  const { matrix, own, step } = settings.scans[layer];
  if (own) return [ownVoxels[layer], fromRows(own.affine).inverse().multiply(fromRows(matrix)), own.scale / step];
  if (!asShown[layer]) {
    const values = new Float32Array(layers[layer]);
    for (let i = 0; i < values.length; i++) if (values[i] === NO_DATA) values[i] = Number.NaN;
    asShown[layer] = { size: settings.shape.toReversed(), values };
  }
  return [asShown[layer], REVERSED.multiply(toGrid), 1];
}

// The function that fills `codes` with a plane of a layer. `plane` takes a column and a row to the grid that is shown.
// Given `labels` for a tracer's own voxels, it reads those instead.
export function sampler(layer, { isNearest = false, labels } = {}) {
  const [{ size, values: scanned }, toVoxels, perUnit] = sourceOf(layer);
  const [values, scale, [nx, ny, nz]] = [labels ?? scanned, labels ? 1 : perUnit, size];
  const [[xx, xy, xz], [yx, yy, yz], [zx, zy, zz]] = rowsOf(toVoxels);
  // A layer that travels as it is shown has been bent already.
  const field = ownVoxels[layer] && fields[layer];
  const [[fx, fy, fz], [right, front, up]] = [field?.[0].size ?? [], field?.map(({ values }) => values) ?? []];
  const toNodes = field ? fromRows(settings.scans[layer].field.affine).inverse() : new DOMMatrix();
  const [direct, nodes] = [toVoxels, toNodes].map((matrix) => matrix.multiply(fromGrid(layer)));
  return (codes, columns, plane) => {
    const [[a, b, , c], [d, e, , f], [g, h, , k]] = rowsOf(direct.multiply(plane));
    const [[na, nb, , nc], [nd, ne, , nf], [ng, nh, , nk]] = rowsOf(nodes.multiply(plane));
    for (let row = 0, i = 0; i < codes.length; row++) {
      for (let column = 0; column < columns; column++, i++) {
        let x = a * column + b * row + c;
        let y = d * column + e * row + f;
        let z = g * column + h * row + k;
        if (field) {
          const p = na * column + nb * row + nc;
          const q = nd * column + ne * row + nf;
          const r = ng * column + nh * row + nk;
          const dx = linear(right, fx, fy, fz, p, q, r);
          const dy = linear(front, fx, fy, fz, p, q, r);
          const dz = linear(up, fx, fy, fz, p, q, r);
          x += xx * dx + xy * dy + xz * dz;
          y += yx * dx + yy * dy + yz * dz;
          z += zx * dx + zy * dy + zz * dz;
        }
        let value = Number.NaN;
        if (x >= -0.5 && y >= -0.5 && z >= -0.5 && x < nx - 0.5 && y < ny - 0.5 && z < nz - 0.5) {
          if (!isNearest) value = linear(values, nx, ny, nz, x, y, z);
          // Beside a gap, too, the nearest voxel decides.
          if (Number.isNaN(value)) value = values[(((z + 0.5) | 0) * ny + ((y + 0.5) | 0)) * nx + ((x + 0.5) | 0)];
        }
        codes[i] = Number.isNaN(value) ? NO_DATA : Math.floor(value * scale + 0.5);
      }
    }
    return codes;
  };
}

// The matrix for a sampler, from a first voxel and the steps to the next column and the next row.
export const planeFrom = (first, across, down) => new DOMMatrix([...across, 0, ...down, 0, 0, 0, 1, 0, ...first, 1]);

// A tracer reads as the voxel that was measured there, which is what the tables list.
export function codeAt(layer, voxel) {
  if (!isSampled(layer)) return layers[layer][indexOf(voxel)];
  const plane = planeFrom(voxel, [0, 0, 0], [0, 0, 0]);
  return sampler(layer, { isNearest: Boolean(ownVoxels[layer]) })(new Int32Array(1), 1, plane)[0];
}
