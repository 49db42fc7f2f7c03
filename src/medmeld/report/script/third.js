// A third layer over the other two, at a few levels: as isolines, or filled where it reaches them.
import { zeroLines } from "./edges.js";
import { stroke } from "./marks.js";
import { settings } from "./page.js";
import { codesOf, perSlice, placing } from "./planes.js";
import { state } from "./state.js";
import { asCanvas, place } from "./tiles.js";
import { NO_DATA } from "./volumes.js";

// The highest level has the first colour, as in the figures.
export const colourOfLevel = (index, levels) => settings.levelColours[levels.length - 1 - index];

// A value that was rounded to the level itself reaches it.
const leastCode = (level) => level / settings.scans[state.third].step - 1e-3;

function isoline(view, level) {
  const [codes, [columns], least] = [codesOf(view, state.third), view.size, leastCode(level)];
  const field = new Float32Array(codes.length);
  for (let i = 0; i < codes.length; i++) field[i] = codes[i] === NO_DATA ? Number.NaN : codes[i] - least;
  return zeroLines(field, columns, (i) => {
    const [a, b, c, d] = [field[i], field[i + 1], field[i + columns], field[i + columns + 1]];
    return Math.min(a, b, c, d) <= 0 && Math.max(a, b, c, d) > 0 && (i + 1) % columns > 0;
  });
}

function filled(view, levels) {
  const codes = codesOf(view, state.third);
  const pixels = new Uint32Array(codes.length);
  levels.forEach((level, index) => {
    const [red, green, blue] = colourOfLevel(index, levels).match(/\w\w/g);
    const [rgba, least] = [Number.parseInt(`ff${blue}${green}${red}`, 16), leastCode(level)];
    for (let i = 0; i < codes.length; i++) if (codes[i] !== NO_DATA && codes[i] > least) pixels[i] = rgba;
  });
  return asCanvas(pixels, view.size);
}

export function drawThird(context, view, matrix) {
  const levels = state.levels[state.third];
  const inputs = [state.third, levels, ...placing(view, state.third)];
  if (state.styles[state.third] === "isolines") {
    const paths = perSlice(view, "isolines", inputs, () => levels.map((level) => isoline(view, level)));
    for (const [index, path] of paths.entries()) stroke(context, path, colourOfLevel(index, levels), matrix);
    return;
  }
  context.globalAlpha = settings.fillOpacity;
  place(
    context,
    perSlice(view, "filled", inputs, () => filled(view, levels)),
    matrix,
  );
  context.globalAlpha = 1;
}
