// The slice under the crosshair as pictures, one voxel to a pixel. Each is kept until what it shows changes.
import { settings } from "./page.js";
import { isSampled, planeFrom, sampler } from "./sampling.js";
import { colourise } from "./scales.js";
import { crosshair, state, windowOf } from "./state.js";
import { asCanvas } from "./tiles.js";
import { layers, NO_DATA, strides } from "./volumes.js";

const kept = new Map();

// `make` is given its last result, to reuse.
export function perSlice(view, name, inputs, make) {
  const key = `${view.name} ${name}`;
  const now = [state.voxel[view.axis], ...inputs];
  const last = kept.get(key);
  if (last?.inputs.every((input, i) => input === now[i])) return last.result;
  kept.set(key, { inputs: now, result: make(last?.result) });
  return kept.get(key).result;
}

// What a layer's plane depends on, beside the slice.
export const placing = (view, layer) => [state.nudges[layer], isSampled(layer) && state.offset[view.axis]];

export function planeThrough(view) {
  const [across, down] = view.planeAxes.map((axis) => [0, 0, 0].with(axis, 1));
  return planeFrom([0, 0, 0].with(view.axis, crosshair()[view.axis]), across, down);
}

export function codesOf(view, layer) {
  const [columns, rows] = view.size;
  return perSlice(view, `codes of ${layer}`, placing(view, layer), (codes = new Int32Array(columns * rows)) => {
    if (isSampled(layer)) return sampler(layer)(codes, columns, planeThrough(view));
    const [columnStride, rowStride] = view.planeAxes.map((axis) => strides[axis]);
    const [voxels, first] = [layers[layer], state.voxel[view.axis] * strides[view.axis]];
    for (let row = 0, i = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++)
        codes[i++] = voxels[first + row * rowStride + column * columnStride];
    }
    return codes;
  });
}

export function plane(view, layer, threshold) {
  const window = windowOf(layer);
  return perSlice(view, layer, [window, threshold, ...placing(view, layer)], (canvas) => {
    const codes = codesOf(view, layer);
    const pixels = window ? colourise(codes, settings.scans[layer].step, window, threshold) : codes;
    return asCanvas(pixels, view.size, canvas);
  });
}

// A mask that is opaque where a layer has no data, and the corners of a box around that. Undefined if there is no gap.
export function gaps(view, layer) {
  return perSlice(view, `gaps in ${layer}`, placing(view, layer), (last) => {
    const [codes, [columns]] = [codesOf(view, layer), view.size];
    if (!codes.includes(NO_DATA)) return undefined;
    const mask = new Int32Array(codes.length);
    for (let i = 0; i < codes.length; i++) mask[i] = codes[i] === NO_DATA ? -1 : 0;
    const rows = [Math.floor(mask.indexOf(-1) / columns) - 1, Math.floor(mask.lastIndexOf(-1) / columns) + 2];
    const corners = rows.flatMap((y) => [0, columns].map((x) => ({ x, y })));
    return { mask: asCanvas(mask, view.size, last?.mask), corners };
  });
}
