// The canvases, and how they share the screen.
import { $, $$ } from "./page.js";
import { state } from "./state.js";

const CAPTION_PIXELS = 27;
const READABLE_PIXELS = 170;
const AREAS = "abcd";
const LAYOUTS = {
  1: [["a"]],
  2: [["ab"], ["a", "b"]],
  3: [["abc"], ["ab", "ac"], ["aa", "bc"], ["a", "b", "c"]],
  4: [["abcd"], ["ab", "cd"], ["aabc", "aadd"], ["aab", "aac", "aad"], ["aaa", "aaa", "bcd"]],
};

export const tiles = $$(".views figure").map((figure) => ({
  name: figure.dataset.view,
  extent: JSON.parse(figure.dataset.extent), // the picture's width and height in millimetres
  figure,
  canvas: $("canvas", figure),
  slider: $("input", figure),
  width: 0,
  height: 0,
}));

// A tile's width is that of one pane.
export const panes = () => (state.mode === "visits" ? 2 : 1);
export const inPane = ({ width }, { x, y }) => ({ x: x >= width ? x - (panes() - 1) * width : x, y });

// Screen pixels to a millimetre, when the whole picture just fits.
export const fit = ({ extent, width, height }) => Math.min(width / extent[0], height / extent[1]);

// The product of the pictures' sizes, so that a layout gains nothing by starving one of them. But on a small screen,
// one picture that can be read is worth more than several that cannot.
function merit(rows, shown, box) {
  const sides = shown.map(({ extent }, index) => {
    const spanned = rows.filter((row) => row.includes(AREAS[index]));
    const width = (box.width * (spanned[0].split(AREAS[index]).length - 1)) / rows[0].length / panes();
    const height = Math.max(1, (box.height * spanned.length) / rows.length - CAPTION_PIXELS);
    return Math.max(...extent) * fit({ extent, width, height });
  });
  return sides.reduce((product, side) => product * side, sides[0] >= READABLE_PIXELS ? 100 : 1);
}

export function arrangeTiles() {
  const grid = $(".views");
  const box = grid.getBoundingClientRect();
  const shown = tiles.filter((tile) => [tile.name, ""].includes(state.enlarged));
  const [rows] = LAYOUTS[shown.length].toSorted((a, b) => merit(b, shown, box) - merit(a, shown, box));
  grid.style.gridTemplateAreas = rows.map((row) => `"${[...row].join(" ")}"`).join(" ");
  grid.style.setProperty("--aspect", box.width / box.height);
  for (const tile of tiles) {
    tile.figure.hidden = !shown.includes(tile);
    tile.figure.style.gridArea = AREAS[shown.indexOf(tile)];
  }
  for (const tile of tiles) [tile.width, tile.height] = [tile.canvas.clientWidth / panes(), tile.canvas.clientHeight];
}

// A tile's canvas, cleared, to be drawn on in CSS pixels.
export function blank({ canvas, width, height }) {
  const size = [panes() * width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const context = canvas.getContext("2d", { alpha: false });
  context.setTransform(size[0] / width / panes(), 0, 0, size[1] / height, 0, 0);
  context.clearRect(0, 0, panes() * width, height);
  context.imageSmoothingQuality = "medium"; // "high" is cubic, and would draw halos that no scan has
  return context;
}

export function asCanvas(pixels, [columns, rows], canvas = new OffscreenCanvas(columns, rows)) {
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), columns, rows), 0, 0);
  return canvas;
}

export function place(context, picture, matrix) {
  context.save();
  context.transform(matrix.a, matrix.b, matrix.c, matrix.d, matrix.e, matrix.f);
  context.drawImage(picture, 0, 0);
  context.restore();
}
