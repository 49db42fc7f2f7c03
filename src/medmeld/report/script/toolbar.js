// The buttons that choose what is shown, and how.
import { zoomBy } from "./navigation.js";
import { $, $$, settings } from "./page.js";
import { atHome, isPairNudged, OF_THE_PAIR, onChange, opening, pair, state, update } from "./state.js";
import { tiles } from "./tiles.js";

const ALWAYS_BENT = ["fused", "anatomical", "stretch"]; // these have no "before" to show
const BENT_OR_NOT = { other: "before", before: "other" };

// A difference is drawn as an overlay, but has a button of its own.
const showsDifference = () => state.mode === "overlay" && state.other === settings.difference;

// Its two clicks have each acted as a tap by then, so they are taken back.
function enlargeOnDoubleClick({ canvas, figure }) {
  let earlier = [];
  canvas.addEventListener("pointerdown", () => {
    const { voxel, offset, pans, spots } = state;
    earlier = [{ voxel, offset, pans, spots }, earlier[0]];
  });
  canvas.ondblclick = () => {
    update(earlier[1]);
    $("[data-enlarge]", figure)?.click();
  };
}

function bind(selector, isPressed, changes) {
  for (const button of $$(selector)) {
    button.addEventListener("click", () => update(changes(button.dataset)));
    onChange(() => button.setAttribute("aria-pressed", isPressed(button.dataset)));
  }
}

export function bindToolbar() {
  bind(
    "[data-mode]",
    ({ mode }) => mode === state.mode && !showsDifference(),
    ({ mode }) => ({
      ...((OF_THE_PAIR.includes(mode) || (mode === "overlay" && showsDifference())) && pair),
      mode,
      before: state.before && !ALWAYS_BENT.includes(mode),
    }),
  );
  bind(
    "button[data-tool]",
    ({ tool }) => tool === state.tool,
    ({ tool }) => ({ tool, ...(tool === "nudge" && OF_THE_PAIR.includes(state.mode) && { mode: "overlay" }) }),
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
    () => (state.mode === "swipe" ? [state.left, state.right].includes("before") : state.before),
    () =>
      state.mode === "swipe"
        ? { ...pair, left: BENT_OR_NOT[state.left] ?? state.left, right: BENT_OR_NOT[state.right] ?? state.right }
        : { ...pair, before: !state.before, mode: ALWAYS_BENT.includes(state.mode) ? "outlines" : state.mode },
  );
  bind("#difference", showsDifference, () => ({ ...pair, other: settings.difference, mode: "overlay" }));
  bind(
    "[data-nudging]",
    ({ nudging }) => nudging === state.nudging,
    ({ nudging }) => ({ nudging, tool: "nudge" }),
  );
  tiles.forEach(enlargeOnDoubleClick);
  onChange(() => {
    for (const button of $$(`#before, ${OF_THE_PAIR.map((mode) => `[data-mode=${mode}]`)}`))
      button.disabled = isPairNudged();
  });
  for (const link of $$(".link:is([data-mode], [data-tool])")) link.onclick = () => $("#viewer").scrollIntoView();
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
