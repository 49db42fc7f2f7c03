// Starts the viewer.
import { bindKeys } from "./keys.js";
import { bindLayers } from "./layers.js";
import { bindLink } from "./link.js";
import { showMip } from "./mip.js";
import { drawView } from "./modes.js";
import { bindNudge } from "./nudge.js";
import { $, $$ } from "./page.js";
import { bindPlaces } from "./places.js";
import { forgetBars, pointAt, showReadout } from "./readout.js";
import { listRulers } from "./rulers.js";
import { saveSnapshot } from "./snapshot.js";
import { bindSpots } from "./spots.js";
import { onChange, state, update } from "./state.js";
import { offerCopies } from "./tables.js";
import { arrangeTiles, panes, tiles } from "./tiles.js";
import { bindToolbar } from "./toolbar.js";
import { useTools } from "./tools.js";
import { views } from "./views.js";
import { unpackLayers } from "./volumes.js";
import { bindWindows } from "./windowing.js";

await unpackLayers();

let arranged = null;
bindToolbar();
bindLayers();
onChange(() => {
  const layout = `${state.enlarged} ${panes()}`;
  if (arranged !== layout) arrangeTiles();
  arranged = layout;
  views.filter((view) => view.width && view.height).forEach(drawView);
  showReadout();
});
tiles.slice(views.length).forEach(showMip);
views.forEach(useTools);
bindWindows();
bindPlaces();
listRulers();
bindNudge();
bindSpots();
offerCopies();
bindKeys();
bindLink();
$("#save").onclick = saveSnapshot;
addEventListener("beforeprint", () => {
  pointAt(null);
  for (const details of $$("details")) details.open = true;
});

// This also draws the first frame. A printed page keeps the screen's layout.
new ResizeObserver(() => {
  if (matchMedia("print").matches) return;
  arranged = null;
  forgetBars();
  update();
  $("#viewer").setAttribute("aria-busy", false);
}).observe($(".views"));
