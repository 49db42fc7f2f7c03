// The values and the position under the cursor or the crosshair, and the colour bars.
import { nameRegion, pointedRegion } from "./atlas.js";
import { regionsAt } from "./marks.js";
import { MODES } from "./modes.js";
import { $, $$, element, settings } from "./page.js";
import { codeAt } from "./sampling.js";
import { levelAt, ticks } from "./scales.js";
import { asFused, layerOf, ROLES, state, update, visits, windowOf } from "./state.js";
import { asCanvas } from "./tiles.js";
import { cursor, pointedVoxel, voxelAt } from "./views.js";
import { NO_DATA } from "./volumes.js";

const TICK_PIXELS = 32; // room for a label of four digits
const MOST_DECIMALS = 8;

const drawnBars = new Map();

function describeValue(stored, { step, units }) {
  if (stored === NO_DATA) return "no data";
  if (!step)
    return `RGB ${settings.isLossless ? "" : "≈ "}${[0, 8, 16].map((shift) => (stored >> shift) & 255).join(", ")}`;
  const decimals = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
  const value = stored * step;
  return `${decimals > MOST_DECIMALS ? value.toExponential(2) : value.toFixed(decimals)} ${units}`.trim();
}

// With no letters: the scanner's origin need not lie in the body, so a sign says nothing of the patient's side.
function describePlace(voxel) {
  if (!settings.isVolume) return `column ${voxel[2] * settings.factors[2]}, row ${voxel[1] * settings.factors[1]}`;
  const along = (row) => [...voxel, 1].reduce((sum, index, i) => sum + row[i] * index, 0).toFixed(1);
  return `${settings.affine.slice(0, 3).map(along).join(", ")} mm`;
}

function drawBar(bar, window) {
  if (drawnBars.get(bar) === window) return;
  drawnBars.set(bar, window);
  asCanvas(Uint32Array.from(settings.palettes[window.map]), [256, 1], $("canvas", bar));
  const labels = ticks(window, TICK_PIXELS / bar.clientWidth).map(({ value, level }) =>
    element("span", { textContent: value, style: `left: ${100 * level}%` }),
  );
  $("div", bar).replaceChildren(...labels);
}

function showScan(panel, voxel) {
  const role = panel.dataset.scan;
  const ofMode = { stretch: role === "other" && "stretch", visits: visits[ROLES.indexOf(role)] };
  const layer = ofMode[state.mode] || layerOf(role);
  const [scan, stored] = [settings.scans[layer], codeAt(layer, voxel)];
  $(".label", panel).textContent = scan.name;
  $("output", panel).textContent = describeValue(stored, scan);
  const window = state.mode === "fused" ? asFused[layer] : windowOf(layer);
  $(".bar", panel).hidden = !window;
  if (!window) return;
  drawBar($(".bar", panel), window);
  $("i", panel).hidden = stored === NO_DATA;
  $("i", panel).style.left = `${100 * levelAt(stored * scan.step, window)}%`;
}

export function showReadout() {
  const voxel = pointedVoxel();
  nameRegion();
  $("#within")?.replaceChildren(
    ...regionsAt(voxel).map(({ name, colour }) =>
      element("span", { className: "faint", textContent: `■ ${name} `, style: `color: ${colour}` }),
    ),
  );
  for (const panel of $$("[data-scan]")) showScan(panel, voxel);
  if (state.third)
    $("#third-key .value").textContent = describeValue(codeAt(state.third, voxel), settings.scans[state.third]);
  $("#gaps").hidden = !(settings.scans[state.other].hasGaps || state.nudges[state.other]);
  $("#gaps").textContent = `Striped: no ${settings.scans[state.other].name} data.`;
  $("#showing").textContent = MODES[state.mode].describe();
  $("#pointed-at").textContent = cursor.at?.[0].width && voxelAt(...cursor.at) ? "At the cursor" : "At the crosshair";
  $("#position").textContent = describePlace(voxel);
}

export function pointAt(view, pixel) {
  const region = pointedRegion();
  cursor.at = pixel ? [view, pixel] : null;
  if (region === pointedRegion()) showReadout();
  else update();
}

// As many ticks are drawn as fit.
export const forgetBars = () => drawnBars.clear();
