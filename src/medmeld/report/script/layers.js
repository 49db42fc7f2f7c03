// Choosing which layer is below, which above, and which is drawn over both.
import { $, $$, element, settings } from "./page.js";
import { onChange, ROLES, setFor, state, update } from "./state.js";
import { colourOfLevel } from "./third.js";

export const areLevels = (levels) =>
  Array.isArray(levels) &&
  levels.length > 0 &&
  levels.length <= settings.levelColours.length &&
  levels.every((level, i) => Number.isFinite(level) && (i === 0 || level > levels[i - 1]));

// Calls `show` now and whenever another layer takes the role.
export function onLayerIn(role, show) {
  let shown;
  onChange(() => {
    if (shown !== state[role]) show(settings.scans[state[role]]);
    shown = state[role];
  });
}

// Choosing the layer that has the opposite role swaps the two.
function choose(role, layer) {
  const opposite = ROLES.includes(role) && ROLES.find((each) => each !== role && state[each] === layer);
  update({ [role]: layer, ...(opposite && { [opposite]: state[role] }) });
}

// A comma before a digit is a decimal comma, unless nothing else parts the numbers of a longer list.
function readLevels(text) {
  const words = text.trim().split(/,\s+|[\s;]+/);
  const numbers = words.flatMap((word) => (word.split(",").length > 2 ? word.split(",") : word.replace(",", ".")));
  return [...new Set(numbers.filter(Boolean).map(Number))].sort((a, b) => a - b);
}

function keyOf(levels, { name, units }) {
  const marks = levels.flatMap((level, index) => [
    element("span", { className: "faint", textContent: " ■ ", style: `color: ${colourOfLevel(index, levels)}` }),
    element("span", { className: "faint", textContent: level }),
  ]);
  return [element("span", { className: "faint", textContent: units ? `${name}, ${units}` : name }), ...marks];
}

function bindThird() {
  const [style, box] = [$("#third select"), $("#third input")];
  style.onchange = () => update(setFor(state.third, "styles", style.value));
  box.onchange = () => {
    const levels = readLevels(box.value);
    if (areLevels(levels)) update(setFor(state.third, "levels", levels));
    box.value = state.levels[state.third].join(", ");
  };
  let shown;
  onChange(() => {
    const levels = state.levels[state.third];
    $("#third").hidden = $("#third-key").hidden = !levels;
    if (levels) style.value = state.styles[state.third];
    if (levels && levels !== shown) {
      box.value = levels.join(", ");
      $("#third-key span").replaceChildren(...keyOf(levels, settings.scans[state.third]));
    }
    shown = levels;
  });
}

export function bindLayers() {
  for (const select of $$("select[data-role]")) {
    select.onchange = () => choose(select.dataset.role, select.value);
    onChange(() => {
      select.value = state[select.dataset.role];
    });
  }
  for (const role of ROLES) {
    onLayerIn(role, ({ name }) => {
      for (const each of $$(`.modes [data-mode=${role}] span, #swipe [value=${role}]`)) each.textContent = name;
      for (const button of $$(`.modes [data-mode=${role}]`)) {
        button.title = `${name} (${button.dataset.key})`;
        button.setAttribute("aria-label", name);
      }
    });
  }
  if ($("#third")) bindThird();
}
