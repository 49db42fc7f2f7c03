// Two visits side by side. Each tile is then two panes that share the crosshair, the pan and the zoom.
import { label } from "./marks.js";
import { settings } from "./page.js";
import { state } from "./state.js";

// Calls `draw` for each pane of a tile, as if that were the whole canvas. It is given the pane's visit, if any.
export function eachPane({ width, height }, context, draw) {
  if (state.mode !== "visits") return draw();
  settings.visits.forEach((visit, index) => {
    context.save();
    context.translate(index * width, 0);
    context.beginPath();
    context.rect(index, 0, width - 1, height);
    context.clip();
    draw(visit);
    context.textAlign = "left";
    label(context, settings.scans[visit.layer].name, 9, 17, "#e9edf2");
    context.restore();
  });
}
