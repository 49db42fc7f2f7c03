// The voxels of each layer, indexed (slice, row, column). This undoes report/packing.py.
import { $$, settings } from "./page.js";

const { shape } = settings;
const COVERAGE = "-coverage";
export const NO_DATA = -(2 ** 31);
export const strides = [shape[1] * shape[2], shape[2], 1];
export const indexOf = (voxel) => voxel.reduce((sum, at, axis) => sum + Math.round(at) * strides[axis], 0);
// A grey layer holds multiples of its step, and any other holds RGBA.
export const layers = {};
// What report.own_voxels.py adds, as { size, values } with the first axis fastest and NaN for no data: each tracer on its
// own voxels, and three such volumes for each deformation.
export const ownVoxels = {};
export const fields = {};

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text); // far faster, but only in browsers since 2025
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes;
}

// The inflated bytes are planes, from the lowest byte of every code to the highest.
function joinBytes(chunk, position, into) {
  for (let from = 0; from < chunk.length; ) {
    const shift = 8 * Math.floor((position + from) / into.length);
    let i = (position + from) % into.length;
    const end = Math.min(chunk.length, from + into.length - i);
    if (shift) for (; from < end; from++) into[i++] |= chunk[from] << shift;
    else into.set(chunk.subarray(from, end), i);
    from = end;
  }
}

function sumDifferences(codes, missing, [columns, rows]) {
  const above = new Int32Array(columns);
  for (let line = 0, i = 0; i < codes.length; ) {
    const kept = line++ % rows ? -1 : 0; // A slice's first row has none above it.
    for (let column = 0, sum = 0; column < columns; column++, i++) {
      sum = (sum + ((codes[i] >>> 1) ^ -(codes[i] & 1))) | 0;
      const code = ((above[column] & kept) + sum) | 0;
      above[column] = code;
      codes[i] = code === missing ? NO_DATA : code;
    }
  }
}

async function unpackValues(bytes, into, size = [shape[2], shape[1]]) {
  const { readable, writable } = new DecompressionStream("deflate");
  const [reader, writer] = [readable.getReader(), writable.getWriter()];
  writer.write(bytes.subarray(4));
  writer.close();
  for (let position = 0, part = await reader.read(); !part.done; part = await reader.read()) {
    joinBytes(part.value, position, into);
    position += part.value.length;
  }
  sumDifferences(into, new DataView(bytes.buffer).getInt32(0, true), size);
}

const scratch = new OffscreenCanvas(shape[2], shape[1] * Math.min(shape[0], settings.slabSlices));

async function unpackPicture(bytes, into) {
  const bitmap = await createImageBitmap(new Blob([bytes]), { colorSpaceConversion: "none" });
  const context = scratch.getContext("2d", { willReadFrequently: true });
  context.drawImage(bitmap, 0, 0);
  into.set(new Int32Array(context.getImageData(0, 0, bitmap.width, bitmap.height).data.buffer));
  bitmap.close();
}

async function unpackLayer(name) {
  const voxels = new Int32Array(shape[0] * strides[0]);
  const slab = settings.slabSlices * strides[0];
  const isValues = name === "atlas" || name.endsWith(COVERAGE) || settings.scans[name]?.step;
  const unpackSlab = isValues ? unpackValues : unpackPicture;
  for (const [index, script] of $$(`script[data-layer=${name}]`).entries()) {
    await unpackSlab(fromBase64(script.textContent), voxels.subarray(index * slab, (index + 1) * slab));
    script.remove();
  }
  layers[name] = voxels;
}

async function unpackPart(name, count, size) {
  const [script] = $$(`script[data-part=${name}]`);
  const codes = new Int32Array(count);
  await unpackValues(fromBase64(script.textContent), codes, size);
  script.remove();
  return codes;
}

const countOf = ([columns, rows, slices]) => columns * rows * slices;

async function unpackCarried(layer) {
  const { own, field } = settings.scans[layer];
  if (own) {
    const [count, area] = [countOf(own.size), own.size[0] * own.size[1]];
    const multiples = await unpackPart(`${layer}-multiples`, count, own.size);
    const rest = await unpackPart(`${layer}-rest`, count, [1, 1]);
    const values = new Float32Array(multiples.buffer);
    own.slopes.forEach((slope, slice) => {
      for (let i = slice * area, end = i + area; i < end; i++) {
        values[i] = multiples[i] * slope;
        multiples[i] += rest[i]; // These are now the bits of the value.
      }
    });
    ownVoxels[layer] = { size: own.size, values };
  }
  if (field) {
    const count = countOf(field.size);
    const shifts = Float32Array.from(
      await unpackPart(`${layer}-field`, 3 * count, field.size),
      (code) => code * field.step,
    );
    fields[layer] = [0, 1, 2].map((axis) => ({
      size: field.size,
      values: shifts.subarray(axis * count).subarray(0, count),
    }));
  }
}

export async function unpackLayers() {
  await Promise.all(settings.layers.map(unpackCarried));
  await Promise.all([...new Set($$("script[data-layer]").map((script) => script.dataset.layer))].map(unpackLayer));
  for (const layer of settings.layers) {
    layers[layer + COVERAGE]?.forEach((isCovered, index) => {
      if (!isCovered) layers[layer][index] = NO_DATA;
    });
  }
}
