// Going to regions, hot spots and landmarks, and stepping through a list of them.
import { moveTo } from "./navigation.js";
import { $, $$, settings } from "./page.js";
import { apply, movement, toGrid, toWorld } from "./space.js";
import { onChange, pair, placeOf, state } from "./state.js";

// A tracer's hot spots move with it when it is nudged.
function voxelOf({ dataset: { landmark } }) {
  const [voxel, nudge] = [settings.landmarks[landmark], /^(spots|hottest)/.test(landmark) && state.nudges[pair.other]];
  return nudge ? apply(toGrid.multiply(movement(nudge)).multiply(toWorld), voxel) : voxel;
}

export function bindPlaces() {
  let chosen = null;
  for (const button of $$("[data-landmark]")) {
    button.onclick = () => {
      chosen = button.dataset.landmark;
      moveTo(voxelOf(button));
      $(`.panel [data-landmark=${chosen}]`)?.scrollIntoView({ block: "nearest" });
      $("#viewer").scrollIntoView({ block: "nearest" });
    };
    onChange(() => button.setAttribute("aria-current", `${placeOf(voxelOf(button)).voxel}` === `${state.voxel}`));
  }
  for (const button of $$("[data-step]")) {
    const [places, step] = [$$("[data-landmark]", button.closest("section")), Number(button.dataset.step)];
    button.onclick = () => {
      // From the place last chosen, even if the crosshair has wandered since; or else from the one that it is on.
      const last = places.find((place) => place.dataset.landmark === chosen);
      const at = places.indexOf(last ?? places.find((place) => place.getAttribute("aria-current") === "true"));
      places.at(at < 0 ? Math.min(step, 0) : (at + step) % places.length)?.click();
    };
  }
}
