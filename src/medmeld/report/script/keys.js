// The keyboard. A button's `data-key` presses it; the arrows step the view that was last pointed at or focused.
import { turnBy } from "./mip.js";
import { scroll } from "./navigation.js";
import { NUDGE_KEYS, nudgeByKey } from "./nudge.js";
import { $, $$, settings } from "./page.js";
import { removeLastRuler } from "./rulers.js";
import { growAtCrosshair } from "./spots.js";
import { state, update } from "./state.js";
import { tiles } from "./tiles.js";
import { views } from "./views.js";

const STEPS = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10 };

export function bindKeys() {
  let last = tiles[0];
  for (const tile of tiles) {
    tile.canvas.onfocus = tile.canvas.onpointerenter = () => {
      last = tile;
    };
  }

  function action({ key, target, shiftKey }) {
    if (target.matches("input[type=number], input[type=text], select")) return null;
    const tile = tiles.find(({ name }) => name === state.enlarged) ?? last;
    // Once the reader has begun to scroll the viewer away, these keys go on scrolling the page.
    const isForView = $(".views").getBoundingClientRect().top >= 0 && !target.matches("input") && settings.isVolume;
    if (isForView && state.tool === "nudge" && key in NUDGE_KEYS && views.includes(tile)) {
      return () => nudgeByKey(tile, key, shiftKey);
    }
    if (isForView && key in STEPS) {
      return () => (views.includes(tile) ? scroll(tile, STEPS[key]) : turnBy(Math.sign(STEPS[key])));
    }
    if (
      key === "Enter" &&
      state.tool === "spot" &&
      !target.matches("a, summary, button:not([data-tool=spot], [data-landmark][aria-current=true])")
    )
      return growAtCrosshair;
    if (key === "Delete" || key === "Backspace") return removeLastRuler;
    if (key === "Escape" && (state.enlarged || state.tool !== "point"))
      return () => update({ enlarged: "", tool: "point" });
    if (key.toLowerCase() === "e") return () => update({ enlarged: state.enlarged ? "" : tile.name });
    const button = $$("[data-key]").find(({ dataset }) => dataset.key.split(" ").includes(key.toUpperCase()));
    // A cohort's index shows the report in a frame, and has keys of its own.
    if (!button && parent !== window) parent.postMessage({ medmeldKey: key }, "*");
    return button && (() => button.click());
  }

  addEventListener("keydown", (event) => {
    const act = !(event.ctrlKey || event.metaKey || event.altKey) && action(event);
    if (!act) return;
    event.preventDefault();
    act();
  });
}
