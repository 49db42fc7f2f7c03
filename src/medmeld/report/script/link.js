// A link that restores the view. It holds what differs from the opening, and a part that does not fit is left out.
import { areLevels } from "./layers.js";
import { LEAST_ZOOM, MOST_ZOOM } from "./navigation.js";
import { isNudge } from "./nudge.js";
import { $, $$, say, settings } from "./page.js";
import { isWindow } from "./scales.js";
import { areSpots, readThreshold } from "./spots.js";
import { opening, state, update } from "./state.js";
import { isVoxel, views } from "./views.js";

const PREFIX = "#view=";
const REPORT = [settings.tag, ...settings.shape].join("-");

const pick = (from, keys) => Object.fromEntries(keys.map((key) => [key, from[key]]));
const between = (low, high) => (value) => Number.isFinite(value) && value >= low && value <= high;
const numbers = (count) => (list) => Array.isArray(list) && list.length === count && list.every(Number.isFinite);
const offered = (key) => (value) => $$(`[data-${key}]`).some(({ dataset }) => dataset[key] === value);
const isFlag = (value) => typeof value === "boolean";
const isSide = (value) => $$("#swipe option").some((option) => option.value === value);
const isLayer = (value) => settings.layers.includes(value);
// A layer in colour has none of these values.
const forEachLayer = (key, fits) => (values) =>
  values &&
  settings.layers.every((layer) => (opening[key][layer] === undefined ? !values[layer] : fits(values[layer])));

const CHECKS = {
  anatomical: isLayer,
  other: isLayer,
  third: (layer) => layer === "" || (isLayer(layer) && Boolean(opening.levels[layer])),
  windows: forEachLayer("windows", (window) => window && isWindow(window)),
  thresholds: forEachLayer("thresholds", Number.isFinite),
  styles: forEachLayer("styles", (style) => ["isolines", "thresholded"].includes(style)),
  levels: forEachLayer("levels", areLevels),
  zoom: between(LEAST_ZOOM, MOST_ZOOM),
  spots: areSpots,
  cut: readThreshold,
  mipZoom: between(1, MOST_ZOOM),
  mipPan: numbers(2),
  offset: (offset) => numbers(3)(offset) && offset.every(between(-0.5, 0.5)),
  nudges: (nudges) =>
    nudges && Object.entries(nudges).every(([layer, nudge]) => settings.scans[layer]?.isMovable && isNudge(nudge)),
  pans: (pans) => Array.isArray(pans) && pans.length === views.length && pans.every(numbers(2)),
  mode: offered("mode"),
  voxel: (voxel) => numbers(3)(voxel) && voxel.every(Number.isInteger) && isVoxel(voxel),
  enlarged: offered("enlarge"),
  crosshair: isFlag,
  regions: isFlag,
  before: (value) => isFlag(value) && "before" in settings.scans,
  opacity: between(0, 1),
  divider: between(0, 1),
  left: isSide,
  right: isSide,
  angle: between(0, 360),
  rulers: (rulers) => Array.isArray(rulers) && rulers.every((ruler) => numbers(6)(ruler) && ruler[0] in views),
};

// Coming back to the link that was last opened or copied must not undo what has been done since.
let known;

function restore() {
  if (!location.hash.startsWith(PREFIX) || location.hash === known) return;
  known = location.hash;
  try {
    const held = JSON.parse(decodeURIComponent(location.hash.slice(PREFIX.length)));
    if (held.report !== REPORT) return say("This link is to another report, so its view was not restored.");
    const fitting = Object.keys(CHECKS).filter((key) => CHECKS[key](held[key]));
    update({ ...opening, ...pick(held, fitting) });
  } catch {
    say("This link is cut short or damaged, so its view was not restored.");
  }
}

function copy() {
  const changed = Object.keys(CHECKS).filter((key) => state[key] !== opening[key]);
  history.replaceState(
    null,
    "",
    PREFIX + encodeURIComponent(JSON.stringify({ report: REPORT, ...pick(state, changed) })),
  );
  known = location.hash;
  say("The address bar now holds a link to this view.");
  navigator.clipboard?.writeText(location.href).then(
    () => say("Copied a link to this view."),
    () => {},
  );
}

export function bindLink() {
  $("#link").onclick = copy;
  addEventListener("hashchange", restore);
  restore();
}
