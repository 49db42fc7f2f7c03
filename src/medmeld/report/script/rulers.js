// Measuring lengths. A ruler is [view, slice, x, y, x, y], with its ends as points of the plane.
import { label, stroke } from "./marks.js";
import { showSlice } from "./navigation.js";
import { $, clamp, element, settings } from "./page.js";
import { onChange, state, update } from "./state.js";
import { placement, toPlane, upright, views } from "./views.js";

const COLOUR = "#7dfff0";
const GRAB_PIXELS = 12;

const ends = ([, , x0, y0, x1, y1], matrix) =>
  [
    { x: x0, y: y0 },
    { x: x1, y: y1 },
  ].map((end) => matrix.transformPoint(end));

function describe(ruler) {
  const [from, to] = ends(ruler, upright(views[ruler[0]]));
  return `${Math.hypot(to.x - from.x, to.y - from.y).toFixed(1)} ${settings.lengthUnit}`;
}

const isIn =
  (view) =>
  ([index, slice]) =>
    index === view.index && slice === state.voxel[view.axis];

// The ruler that was touched last is the last in the list.
function stretch(view, from, others) {
  return (pixel) => {
    const to = toPlane(view, pixel);
    update({ rulers: [...others, [view.index, state.voxel[view.axis], from.x, from.y, to.x, to.y]] });
  };
}

// The drag of the end at a pixel, if there is one.
export function grabRuler(view, { x, y }) {
  for (const ruler of state.rulers.filter(isIn(view)).reverse()) {
    const end = ends(ruler, placement(view)).findLastIndex((at) => Math.hypot(at.x - x, at.y - y) < GRAB_PIXELS);
    if (end >= 0) return stretch(view, ends(ruler, new DOMMatrix())[1 - end], without(ruler));
  }
}

export const dragRuler = (view, start) => grabRuler(view, start) ?? stretch(view, toPlane(view, start), state.rulers);

const without = (ruler) => state.rulers.filter((each) => each !== ruler);

// Never one that is out of sight.
export function removeLastRuler() {
  update({ rulers: without(state.rulers.findLast((ruler) => views.some((view) => view.width && isIn(view)(ruler)))) });
}

export function drawRulers(context, view, matrix) {
  for (const ruler of state.rulers.filter(isIn(view))) {
    const [from, to] = ends(ruler, matrix);
    const path = new Path2D(`M${from.x} ${from.y}L${to.x} ${to.y}`);
    for (const { x, y } of [from, to]) path.rect(x - 1, y - 1, 2, 2);
    stroke(context, path, COLOUR);
    label(context, describe(ruler), clamp(to.x + 8, 4, view.width - 64), clamp(to.y - 8, 16, view.height - 4), COLOUR);
  }
}

function row(ruler) {
  const view = views[ruler[0]];
  const go = element("button", { textContent: `${describe(ruler)}, ${view.name}` });
  const remove = element("button", { textContent: "Remove", className: "remove" });
  go.onclick = () => showSlice(view, ruler[1]);
  remove.onclick = () => update({ rulers: without(ruler) });
  const item = element("li");
  item.append(go, remove);
  return item;
}

export function listRulers() {
  let listed;
  onChange(() => {
    if (listed === state.rulers) return;
    listed = state.rulers;
    $("#rulers").hidden = !listed.length;
    $("#rulers ul").replaceChildren(...listed.map(row));
  });
}
