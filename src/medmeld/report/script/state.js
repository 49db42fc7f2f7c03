// All that the reader has chosen. It is plain data, so that a link can hold it.
import { clamp, settings } from "./page.js";

// The layers below and above as they were fused, and then any other that the reader puts in those two roles.
export const pair = settings.pair;
export const ROLES = Object.keys(pair);
const ofEachLayer = (key) => Object.fromEntries(settings.layers.map((layer) => [layer, settings.scans[layer][key]]));
export const asFused = ofEachLayer("window");
export const atHome = { zoom: 1, pans: settings.views.map(() => [0, 0]), mipZoom: 1, mipPan: [0, 0] };

// The crosshair is a voxel and an offset within it, since a tracer's maximum may lie between two thick slices.
export function placeOf(point) {
  const voxel = point.map((at, axis) => clamp(Math.round(at), 0, settings.shape[axis] - 1));
  return { voxel, offset: point.map((at, axis) => clamp(at - voxel[axis], -0.5, 0.499)) };
}

export const opening = {
  ...pair,
  windows: asFused,
  thresholds: ofEachLayer("threshold"),
  third: settings.third,
  styles: ofEachLayer("style"),
  levels: ofEachLayer("levels"),
  ...atHome,
  mode: settings.fusedName ? "fused" : "other",
  ...(settings.visits && { mode: "visits" }),
  tool: "point",
  ...placeOf(settings.landmarks.start),
  enlarged: "",
  crosshair: settings.isVolume,
  regions: true,
  before: false,
  opacity: 0.6,
  divider: 0.5,
  left: "anatomical",
  right: "other",
  angle: 0,
  rulers: [],
  spots: [],
  cut: `${Math.round(100 * settings.growing.share)}%`,
  nudges: {},
  nudging: "shift",
};
export const state = { ...opening };
export const crosshair = () => state.voxel.map((at, axis) => at + state.offset[axis]);
export const isPairNudged = () => ROLES.some((role) => state.nudges[pair[role]]);

// The layers of the earlier and the later visit, in a comparison.
export const visits = settings.visits?.map(({ layer }) => layer) ?? [];

// Only the pair that was fused has these.
export const OF_THE_PAIR = ["fused", "stretch"];

const listeners = [];
export const onChange = (listener) => listeners.push(listener);

// Values are replaced and never changed in place, so they can be shared and compared by identity.
export function update(changes = {}) {
  Object.assign(state, changes);
  if (state.mode === "visits" && !visits.includes(state.other)) {
    if (changes.mode) state.other = visits[1];
    else state.mode = "overlay";
  }
  // A swipe's menus say what it shows.
  if (state.mode === "swipe") state.before = false;
  if (isPairNudged() || ROLES.some((role) => state[role] !== pair[role])) {
    state.before = false;
    if (OF_THE_PAIR.includes(state.mode)) state.mode = "overlay";
  }
  for (const listener of listeners) listener();
}

// The layer in a role. The one above can also be shown as it was before it was bent.
export function layerOf(name) {
  if (name === "other" && state.before) return "before";
  return ROLES.includes(name) ? state[name] : name;
}

export function windowOf(layer) {
  return layer === "stretch" ? settings.scans.stretch.window : state.windows[layer === "before" ? pair.other : layer];
}

// The change that sets one layer's value among `windows`, `thresholds`, `styles` or `levels`. Two visits share theirs.
export function setFor(layer, key, value) {
  const changed = (visits.includes(layer) ? visits : [layer]).map((each) => [each, value]);
  return { [key]: { ...state[key], ...Object.fromEntries(changed) } };
}
