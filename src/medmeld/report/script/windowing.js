// Changing windows, colour maps and the overlay.
import { onLayerIn } from "./layers.js";
import { $, $$, element, settings } from "./page.js";
import { isWindow, levelAt, valueAt } from "./scales.js";
import { onChange, setFor, state, update } from "./state.js";

const PIXELS_PER_DOUBLING = 150;
const PIXELS_PER_WIDTH = 300;

const scanIn = (role) => settings.scans[state[role]];
const windowIn = (role) => state.windows[state[role]];

// The fusion was made with its own windows, so a change is shown in a mode that can follow it.
function setWindow(role, changes) {
  const window = { ...windowIn(role), ...changes };
  const hidesIt = ["fused", ...{ anatomical: ["other"], other: ["anatomical", "stretch"] }[role]].includes(state.mode);
  update(isWindow(window) ? { ...setFor(state[role], "windows", window), mode: hidesIt ? "overlay" : state.mode } : {}); // or the controls go back
}

// Rightwards widens, and downwards darkens. Uptake keeps its zero, so there both raise the top.
export function dragWindow(role, start) {
  if (!windowIn(role)) return () => {};
  const { low, high } = windowIn(role);
  return ({ x, y }) => {
    const growth = (pixels) => 2 ** (pixels / PIXELS_PER_DOUBLING);
    if (scanIn(role).keepsZero) {
      const factor = growth(x - start.x + y - start.y);
      return setWindow(role, { low: low * factor, high: high * factor });
    }
    const level = (low + high) / 2 + ((high - low) * (y - start.y)) / PIXELS_PER_WIDTH;
    const half = ((high - low) / 2) * growth(x - start.x);
    setWindow(role, { low: level - half, high: level + half });
  };
}

// A slider, which runs along the scan's own scale, and a box for the exact value.
function bindValue(row, role, get, set) {
  const [slider, box] = $$("input", row);
  const rounded = (value) => Number((Math.round(value / scanIn(role).step) * scanIn(role).step).toPrecision(6));
  slider.oninput = () => set(rounded(valueAt(slider.valueAsNumber, scanIn(role).reach)));
  box.onchange = () => {
    if (Number.isFinite(box.valueAsNumber)) set(box.valueAsNumber);
    box.value = rounded(get());
  };
  onChange(() => {
    row.hidden = !windowIn(role);
    if (row.hidden) return;
    slider.value = levelAt(get(), scanIn(role).reach);
    slider.setAttribute("aria-valuetext", rounded(get()));
    if (box !== document.activeElement) box.value = rounded(get()); // a turning MIP must not undo what is being typed
  });
}

function showControlsOf({ name, units, window, presets = [] }, section) {
  section.hidden = !window;
  $("h2", section).textContent = units ? `${name}, ${units}` : name;
  for (const row of $$("[data-end]", section)) {
    const [label, [slider, box]] = [`${name} ${$("span", row).textContent.toLowerCase()}`, $$("input", row)];
    slider.setAttribute("aria-label", `${label} slider`);
    box.setAttribute("aria-label", label);
  }
  for (const select of $$("[name=scale]", section)) select.hidden = window?.scale === "signed";
  const choose = (preset) => () => setWindow(section.dataset.window, preset);
  const buttons = presets.map(([textContent, preset]) =>
    element("button", { textContent, preset, onclick: choose(preset) }),
  );
  $(".chips", section).replaceChildren(...buttons);
}

function bindScan(section) {
  const role = section.dataset.window;
  onLayerIn(role, (scan) => showControlsOf(scan, section));
  for (const row of $$("[data-end]", section)) {
    const { end } = row.dataset;
    const setEnd = (value) => setWindow(role, { [end]: value });
    bindValue(row, role, () => windowIn(role)[end], setEnd);
  }
  for (const select of $$("select", section)) select.onchange = () => setWindow(role, { [select.name]: select.value });
  onChange(() => {
    const window = windowIn(role);
    for (const select of $$("select", section)) select.value = window?.[select.name];
    for (const button of $$(".chips button", section)) {
      const isChosen = Object.entries(button.preset).every(([key, value]) => value === window[key]);
      button.setAttribute("aria-pressed", isChosen);
    }
  });
}

export function bindWindows() {
  $$("[data-window]").forEach(bindScan);
  if (!$("#opacity")) return;
  const setOverlay = (changes) => update({ ...changes, mode: state.mode === "visits" ? "visits" : "overlay" });
  const setThreshold = (threshold) => setOverlay(setFor(state.other, "thresholds", threshold));
  bindValue($("#threshold"), "other", () => state.thresholds[state.other], setThreshold);
  const [slider, output] = [$("#opacity input"), $("#opacity output")];
  slider.oninput = () => setOverlay({ opacity: slider.valueAsNumber });
  onChange(() => {
    slider.value = state.opacity;
    output.textContent = `${Math.round(100 * state.opacity)}%`;
  });
}
