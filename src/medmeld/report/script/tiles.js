// The canvases, and how they share the screen.
import { $, $$ } from "./page.js";
import { state } from "./state.js";

const CAPTION_PIXELS = 27;
const READABLE_PIXELS = 170;
const STRETCHES = [1.5, 1.5, 1.2, 1.2, 1.07, 1.07, 1.02, 1.02].flatMap((factor) => [factor, 1 / factor]);
const FIRST_WEIGHT = 2; // The axial view is the one that is read most.
const AREAS = "abcd";
const LAYOUTS = {
  1: [["a"]],
  2: [["ab"], ["a", "b"]],
  3: [["abc"], ["ab", "ac"], ["aa", "bc"], ["a", "b", "c"]],
  4: [["abcd"], ["ab", "cd"], ["abc", "add"], ["abd", "cbd"], ["abc", "dbc"], ["ab", "ac", "ad"], ["aaa", "bcd"]],
};

export const tiles = $$(".views figure").map((figure) => ({
  name: figure.dataset.view,
  extent: JSON.parse(figure.dataset.extent), // the body's width and height in millimetres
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

// The harmonic mean of the pictures' sizes, so that a layout gains nothing by starving one of them. But on a small
// screen, one picture that can be read is worth more than several that cannot.
// `tracks` are the shares of the columns and of the rows.
function merit({ rows, tracks }, shown, box) {
  const sum = (shares) => shares.reduce((total, share) => total + share, 0);
  const part = (shares, isSpanned) => sum(shares.filter((_, at) => isSpanned(at))) / sum(shares);
  const sizes = shown.map(({ extent }, index) => {
    const area = AREAS[index];
    const width = (box.width * part(tracks[0], (column) => rows.some((row) => row[column] === area))) / panes();
    const height = Math.max(1, box.height * part(tracks[1], (row) => rows[row].includes(area)) - CAPTION_PIXELS);
    // A narrow picture still needs room for its caption and its letters.
    const side =
      Math.sqrt(extent[0] * extent[1]) * fit({ extent, width, height }) * Math.min(1, width / READABLE_PIXELS);
    return { side, isReadable: Math.min(width, height) > READABLE_PIXELS + 1 };
  });
  return (sizes[0].isReadable ? 100 : 1) / sum(sizes.map(({ side }, index) => (index ? 1 : FIRST_WEIGHT) / side));
}

// Each column and row is widened or narrowed for as long as that helps.
function fitted(rows, shown, box) {
  const layout = { rows, tracks: [[...rows[0]], rows].map((each) => each.map(() => 1)) };
  layout.merit = merit(layout, shown, box);
  for (const factor of STRETCHES) {
    for (const shares of layout.tracks) {
      for (const [at, share] of shares.entries()) {
        shares[at] *= factor;
        const tried = merit(layout, shown, box);
        if (tried > 1.0001 * layout.merit) layout.merit = tried;
        else shares[at] = share;
      }
    }
  }
  return layout;
}

export function arrangeTiles() {
  const grid = $(".views");
  const box = grid.getBoundingClientRect();
  const shown = tiles.filter((tile) => [tile.name, ""].includes(state.enlarged));
  const layouts = LAYOUTS[shown.length].map((rows) => fitted(rows, shown, box));
  const [{ rows, tracks }] = layouts.toSorted((a, b) => b.merit - a.merit);
  const [columnSizes, rowSizes] = tracks.map((shares) =>
    shares.map((share) => `minmax(0, ${100 * share}fr)`).join(" "),
  );
  Object.assign(grid.style, { gridTemplateColumns: columnSizes, gridTemplateRows: rowSizes });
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
