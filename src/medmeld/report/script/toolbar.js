// The buttons that choose what is shown, and how.
import { zoomBy } from "./navigation.js";
import { $, $$, settings } from "./page.js";
import { atHome, OF_THE_PAIR, onChange, opening, pair, state, update } from "./state.js";
import { tiles } from "./tiles.js";

const ALWAYS_BENT = ["fused", "anatomical", "stretch"]; // these have no "before" to show

function bind(selector, isPressed, changes) {
  for (const button of $$(selector)) {
    button.addEventListener("click", () => update(changes(button.dataset)));
    onChange(() => button.setAttribute("aria-pressed", isPressed(button.dataset)));
  }
}

export function bindToolbar() {
  bind(
    "[data-mode]",
    ({ mode }) => mode === state.mode,
    ({ mode }) => ({
      ...(OF_THE_PAIR.includes(mode) && pair),
      mode,
      before: state.before && !ALWAYS_BENT.includes(mode),
    }),
  );
  bind(
    "button[data-tool]",
    ({ tool }) => tool === state.tool,
    ({ tool }) => ({ tool }),
  );
  bind(
    "[data-toggle]",
    ({ toggle }) => state[toggle],
    ({ toggle }) => ({ [toggle]: !state[toggle] }),
  );
  bind(
    "[data-enlarge]",
    () => state.enlarged !== "",
    ({ enlarge }) => ({ enlarged: state.enlarged ? "" : enlarge }),
  );
  bind(
    "#before",
    () => state.before,
    () => ({ ...pair, before: !state.before, mode: ALWAYS_BENT.includes(state.mode) ? "outlines" : state.mode }),
  );
  bind(
    "#difference",
    () => state.other === settings.difference,
    () => ({ anatomical: pair.anatomical, other: settings.difference, mode: "overlay" }),
  );
  for (const { canvas, figure } of tiles) canvas.ondblclick = () => $("[data-enlarge]", figure)?.click();
  for (const link of $$(".link[data-mode]")) link.onclick = () => $("#viewer").scrollIntoView();
  for (const button of $$("[data-zoom]")) button.onclick = () => zoomBy(Math.SQRT2 ** button.dataset.zoom);
  for (const control of $$("#swipe [name]")) {
    control.oninput = () => update({ [control.name]: control.valueAsNumber ?? control.value });
    onChange(() => {
      control.value = state[control.name];
    });
  }
  const { windows, opacity, thresholds, enlarged, angle } = opening;
  $("#reset").onclick = () => update({ ...atHome, windows, opacity, thresholds, enlarged, angle });
  $("#adjust").onclick = () => $("#adjust").setAttribute("aria-pressed", $("#viewer").classList.toggle("adjusting"));
  onChange(() => Object.assign($("#viewer").dataset, { shows: state.mode, uses: state.tool }));
}
