// The spots that the reader grows: choosing, drawing, listing and saving them.
// The state holds only each one's name, layer and point, which is in its tracer's own world.
import { borders } from "./edges.js";
import { Tracer, USUAL } from "./growing.js";
import { label, stroke } from "./marks.js";
import { moveTo } from "./navigation.js";
import { $, $$, download, element, placeholder, say, settings, showCommand } from "./page.js";
import { perSlice, placing, planeThrough } from "./planes.js";
import { fromOwnVoxels, sampler, toScan } from "./sampling.js";
import { rowsOf, TO_LPS } from "./space.js";
import { crosshair, onChange, state, update, visits } from "./state.js";
import { asText } from "./tables.js";

const COLOUR = "#ff8cff";
const [TABLE_FILE, REGIONS_FILE] = ["spots.csv", "spots.seg.nrrd"];
const MOST_SPOTS = 255; // A label is one byte.
const MOST_NAME_LETTERS = 64;
const DIGITS = 3;

// The tracer that is shown, or else the first.
const measured = () => [state.other, state.anatomical, ...settings.layers].find((layer) => settings.scans[layer].own);
const chosen = () => state.spots.filter(({ layer }) => layer === measured());

// From text such as 2.5 or 50%, as the command reads it; null if it is neither.
export function readThreshold(text) {
  const [, number, percent] = /^(\d*\.?\d+|\d+,\d\d?)\s*(%?)$/.exec(`${text}`.trim()) ?? [];
  const value = Number(number?.replace(",", "."));
  return value > 0 && !(percent && value > 100)
    ? { value: percent ? value / 100 : value, isRelative: !!percent }
    : null;
}

export const areSpots = (spots) =>
  Array.isArray(spots) &&
  spots.length <= MOST_SPOTS &&
  spots.every((spot) => {
    const isPoint = Array.isArray(spot?.point) && spot.point.length === 3 && spot.point.every(Number.isFinite);
    return isPoint && typeof spot.name === "string" && settings.scans[spot.layer]?.own;
  });

const tracers = {};
function tracerOf(layer) {
  tracers[layer] ??= new Tracer(layer);
  return tracers[layer];
}

// For each chosen point its spot, or null; and the labels of them all. They are kept until a point or the threshold changes.
let last = {};
function grown() {
  const key = JSON.stringify([measured(), state.cut, chosen().map(({ point }) => point)]);
  if (key === last.key) return last;
  const [tracer, threshold] = [tracerOf(measured()), readThreshold(state.cut)];
  const summits = chosen().map(({ point }) => tracer.summitAt(point, threshold));
  const spots = tracer.grow(summits, threshold).map((spot) => spot && { ...spot, numbers: tracer.numbersOf(spot) });
  const labels = (
    last.labels?.length === tracer.values.length ? last.labels : new Float32Array(tracer.values.length)
  ).fill(0);
  for (const [index, spot] of spots.entries()) for (const voxel of spot?.voxels ?? []) labels[voxel] ||= index + 1;
  last = { key, summits, spots, labels };
  return last;
}

export function growAtCrosshair() {
  const [layer, threshold] = [measured(), readThreshold(state.cut)];
  const point = toScan(layer, crosshair()).map((mm) => Number(mm.toFixed(1)));
  const summit = tracerOf(layer).summitAt(point, threshold);
  if (summit === null) return say(`Nothing within ${settings.growing.searchMm} mm reaches the threshold.`);
  if (state.spots.length >= MOST_SPOTS) return say(`A page holds at most ${MOST_SPOTS} spots.`);
  if (grown().summits.includes(summit)) return;
  let number = 1;
  while (state.spots.some(({ name }) => name === `Point ${number}`)) number++;
  update({ spots: [...state.spots, { name: `Point ${number}`, layer, point }] });
}

// Of two visits side by side, the one that is tapped is measured.
export function tapAt(voxel, tile, pixel) {
  if (state.tool === "spot" && state.mode === "visits") update({ other: visits[+(pixel.x >= tile.width)] });
  moveTo(voxel, tile);
  if (voxel && state.tool === "spot") growAtCrosshair();
}

export function drawSpots(context, view, matrix, visit) {
  if (!chosen().length || (visit && visit !== measured())) return;
  const [{ key, labels }, layer, [columns, rows]] = [grown(), measured(), view.size];
  const { path, tops } = perSlice(view, "spots", [key, ...placing(view, layer)], () => {
    const codes = sampler(layer, { isNearest: true, labels })(
      new Int32Array(columns * rows),
      columns,
      planeThrough(view),
    );
    const tops = new Map();
    for (let i = 0; i < codes.length; i++) {
      if (codes[i] <= 0) continue;
      const at = { x: i % columns, y: Math.floor(i / columns) };
      const height = view.toScreen[1][0] * at.x + view.toScreen[1][1] * at.y;
      if (!(tops.get(codes[i])?.height <= height)) tops.set(codes[i], { ...at, height });
    }
    return { path: borders(codes, columns, (a, b) => a > 0 || b > 0), tops };
  });
  stroke(context, path, COLOUR, matrix, 2);
  for (const [number, { x, y }] of tops) {
    const top = matrix.transformPoint({ x: x + 0.5, y: y + 0.5 });
    label(context, chosen()[number - 1].name, top.x + 4, top.y - 9, COLOUR);
  }
}

function noteOn(spot, index) {
  if (!spot) return "Nothing here reaches the threshold.";
  const [twin, { value }] = [grown().labels[spot.voxels[0]] - 1, spot.threshold];
  const notes = [
    twin !== index && `It is the same spot as ${chosen()[twin].name}.`,
    value !== readThreshold(state.cut).value &&
      `Cut at ${Math.round(100 * value)}% of its maximum, to keep it out of the tissue around it.`,
    spot.touches.some(Boolean) &&
      `It ends at a valley, to part it from a ${spot.touches[0] ? "hotter" : "cooler"} spot.`,
  ];
  return notes.filter(Boolean).join(" ");
}

// Two points on one spot count once.
function total() {
  const { spots, labels } = grown();
  const rows = spots
    .filter((spot, index) => spot && labels[spot.voxels[0]] === index + 1)
    .map(({ numbers }) => numbers);
  const [sum, most] = [
    (key) => rows.reduce((all, row) => all + row[key], 0),
    (key) => Math.max(...rows.map((row) => row[key])),
  ];
  const sums = { volume_ml: sum("volume_ml"), total: sum("total") };
  return rows.length
    ? { ...sums, mean: sums.total / sums.volume_ml, max: most("max"), peak: most("peak"), units: rows[0].units }
    : sums;
}

function saveTable() {
  const rows = grown().spots.map((spot, index) => ({
    region: chosen()[index].name,
    ...spot?.numbers,
    note: noteOn(spot, index),
  }));
  const columns = Object.keys(rows.find((row) => "max" in row) ?? rows[0]);
  const cells = [...rows, { region: "Total", ...total() }].map((row) => columns.map((key) => row[key]));
  download(TABLE_FILE, asText([columns, ...cells], ","));
}

// In 3D Slicer's format, on the tracer's whole grid, which is how `--regions` knows the scan.
async function saveRegions() {
  const [{ labels, spots }, { size, toWorld }] = [grown(), tracerOf(measured())];
  const rows = rowsOf(TO_LPS.multiply(toWorld));
  const vector = (column) => `(${rows.map((row) => row[column])})`;
  const numbers = spots.map((spot) => spot && labels[spot.voxels[0]]).filter((number, index) => number === index + 1);
  const segments = numbers.flatMap((number, n) => {
    const name = chosen()[number - 1].name.replace(/\s/g, " ");
    const fields = { ID: `Spot_${number}`, Name: name, LabelValue: number, Layer: 0 };
    return Object.entries(fields).map(([key, value]) => `Segment${n}_${key}:=${value}`);
  });
  const header = [
    "NRRD0004",
    "type: unsigned char",
    "dimension: 3",
    "space: left-posterior-superior",
    `sizes: ${size.join(" ")}`,
    `space directions: ${[0, 1, 2].map(vector).join(" ")}`,
    "kinds: domain domain domain",
    "encoding: gzip",
    `space origin: ${vector(3)}`,
    ...segments,
  ];
  const voxels = new Blob([new Uint8Array(labels)]).stream().pipeThrough(new CompressionStream("gzip"));
  download(REGIONS_FILE, `${header.join("\n")}\n\n`, await new Response(voxels).blob());
}

const shown = (value) =>
  value === undefined ? "-" : value >= 10 ** DIGITS ? value.toFixed(0) : value.toPrecision(DIGITS);

function fill(row, numbers) {
  for (const cell of $$("[data-number]", row)) cell.textContent = shown(numbers?.[cell.dataset.number]);
}

function rowOf(spot, index) {
  const row = $("#grown template").content.firstElementChild.cloneNode(true);
  const [name, [go, remove]] = [$("input", row), $$("button", row)];
  const replaced = (...by) => state.spots.toSpliced(state.spots.indexOf(chosen()[index]), 1, ...by);
  Object.assign(name, { value: chosen()[index].name, maxLength: MOST_NAME_LETTERS });
  name.onchange = () => {
    name.value = name.value.trim() || chosen()[index].name;
    update({ spots: replaced({ ...chosen()[index], name: name.value }) });
  };
  go.onclick = () => spot && moveTo(fromOwnVoxels(measured())(tracerOf(measured()).indicesOf(spot.voxels[0])));
  remove.onclick = () => update({ spots: replaced() });
  if (noteOn(spot, index)) name.after(element("p", { className: "faint hint", textContent: noteOn(spot, index) }));
  fill(row, spot?.numbers);
  return row;
}

export function bindSpots() {
  if (!$("#grown")) return;
  const box = $("#cut");
  box.onchange = () => {
    if (readThreshold(box.value)) update({ cut: box.value.replace(/\s/g, "").replace(",", ".") });
    else say(`Write a value such as 2.5, or a share of the maximum such as ${100 * USUAL.value}%.`);
    box.value = state.cut;
  };
  $("#save-spots").onclick = saveTable;
  $("#save-regions").onclick = saveRegions;
  let listed;
  onChange(() => {
    const { name, own } = settings.scans[measured()];
    $("#grown").hidden = !chosen().length && state.tool !== "spot";
    $("#grown h2").textContent = `Your spots, in the ${name}${own.units ? `'s ${own.units}` : ""}`;
    $("#grown fieldset").hidden = !chosen().length;
    $("#grown > .hint").hidden = chosen().length > 0;
    if (box !== document.activeElement) box.value = state.cut;
    if (!chosen().length || listed === grown()) return;
    listed = grown();
    $("#grown tbody").replaceChildren(...listed.spots.map(rowOf));
    fill($("#grown tfoot"), total());
    const points = chosen()
      .filter((_, index) => listed.spots[index])
      .map(({ point }) => `--at=${point}`);
    showCommand($("#grown .command"), [
      "medmeld measure",
      placeholder(name),
      ...points,
      `--threshold ${state.cut}`,
      "--total",
    ]);
  });
}
