// What a gesture does in a view of slices.
import { inSteps, trackGestures } from "./gestures.js";
import { moveTo, pan, scroll, showSlice, zoomBy } from "./navigation.js";
import { dragNudge } from "./nudge.js";
import { clamp, settings } from "./page.js";
import { pointAt } from "./readout.js";
import { dragRuler, grabRuler } from "./rulers.js";
import { tapAt } from "./spots.js";
import { state, update } from "./state.js";
import { sliceNumber, voxelAt } from "./views.js";
import { dragWindow } from "./windowing.js";

const GRAB_PIXELS = 18;
const TOOL_OF_BUTTON = { 1: "pan", 2: "window" };

const isOnDivider = (view, { x }) =>
  !view.shows && state.mode === "swipe" && Math.abs(x - state.divider * view.width) < GRAB_PIXELS;

const DRAGS = {
  point(view, start) {
    if (isOnDivider(view, start)) return ({ x }) => update({ divider: clamp(x / view.width, 0, 1) });
    return grabRuler(view, start) ?? ((pixel) => moveTo(voxelAt(view, pixel), view));
  },
  pan: (view, start) => inSteps(start, (from, to) => pan(view, from, to)),
  window(view, start, { shiftKey }) {
    const showsOther = ["other", "outlines", "visits"].includes(view.shows ?? state.mode);
    return dragWindow(showsOther === shiftKey ? "anatomical" : "other", start);
  },
  ruler: dragRuler,
  nudge: dragNudge,
  spot: (view, start) => DRAGS.point(view, start),
};

export function useTools(view) {
  trackGestures(view.canvas, {
    tap: (pixel) => tapAt(voxelAt(view, pixel), view, pixel),
    drag: (start, event) => DRAGS[TOOL_OF_BUTTON[event.button] ?? state.tool](view, start, event),
    roll: settings.shape[view.axis] > 1 ? (slices) => scroll(view, slices) : null,
    zoom: (factor, pixel) => zoomBy(factor, view, pixel),
    slide: (from, to) => pan(view, from, to),
    hover(pixel) {
      view.canvas.style.cursor = pixel && state.tool === "point" && isOnDivider(view, pixel) ? "ew-resize" : "";
      pointAt(view, pixel);
    },
  });
  view.slider.oninput = () => showSlice(view, sliceNumber(view, view.slider.valueAsNumber - 1));
}
