// The tile that shows the projection: drawing it, turning it, and going to what is clicked in it.
import { inSteps, trackGestures } from "./gestures.js";
import { ACCENT, stroke } from "./marks.js";
import { zoomMip } from "./navigation.js";
import { $, clamp, settings } from "./page.js";
import { eachPane } from "./panes.js";
import { Projection } from "./projection.js";
import { colourise, ticks } from "./scales.js";
import { tapAt } from "./spots.js";
import { asFused, onChange, state, update, visits } from "./state.js";
import { asCanvas, blank, fit, inPane, place } from "./tiles.js";
import { centreOf, views } from "./views.js";
import { dragWindow } from "./windowing.js";

const DEGREES_PER_MS = 0.045;
const DEGREES_PER_PIXEL = 0.7;
const DEGREES_PER_STEP = 10;
const LEAST_NAMED_SHARE = 0.38; // a side is named if the screen's left points within 68 degrees of it
const REST_MS = 200; // after a nudge, before the projection is made again
const BAR = { inset: 8, width: 6, most: 140, tickPixels: 16 };

const turnTo = (degrees) => update({ angle: ((degrees % 360) + 360) % 360 });
export const turnBy = (steps) => turnTo(state.angle + steps * DEGREES_PER_STEP);

// The tracer that is shown, or else the first.
const projected = () =>
  [state.other, state.anatomical, ...settings.layers].find((layer) => settings.scans[layer].isTracer);

function leftLetters(degrees) {
  const radians = (degrees * Math.PI) / 180;
  const letter = (share, pair) => (Math.abs(share) < LEAST_NAMED_SHARE ? "" : pair[+(share < 0)]);
  return letter(Math.cos(radians), "RL") + letter(Math.sin(radians), "AP");
}

// Inverted grey, as in nuclear medicine. A signed map keeps its colours, since grey has no neutral middle.
const inGrey = (window) => (window.scale === "signed" ? window : { ...window, map: "inverted grey" });

// The colour bar below the views does not hold for grey, so the projection has its own, at the bottom left.
function drawBar(context, tile, window) {
  const length = Math.min(BAR.most, tile.height / 2 - 3 * BAR.inset);
  if (length < 3 * BAR.tickPixels) return;
  const bottom = tile.height - BAR.inset;
  const colours = asCanvas(Uint32Array.from(settings.palettes[window.map]).reverse(), [1, 256]);
  context.drawImage(colours, BAR.inset, bottom - length, BAR.width, length);
  Object.assign(context, { font: "10px system-ui", textBaseline: "middle", lineWidth: 0.5 });
  Object.assign(context, { textAlign: "left", fillStyle: "#555", strokeStyle: "#555" });
  context.strokeRect(BAR.inset, bottom - length, BAR.width, length);
  for (const { value, level } of ticks(window, BAR.tickPixels / length))
    context.fillText(value, BAR.inset + BAR.width + 3, bottom - level * length);
}

function spinOn(button) {
  let frame = null;
  const spin = (last) => {
    frame = requestAnimationFrame((now) => {
      turnTo(state.angle + (now - (last ?? now)) * DEGREES_PER_MS);
      spin(now);
    });
  };
  button.onclick = () => {
    const wasSpinning = button.getAttribute("aria-pressed") === "true";
    button.setAttribute("aria-pressed", !wasSpinning);
    if (wasSpinning) cancelAnimationFrame(frame);
    else spin();
  };
}

export function showMip(tile) {
  const [axial] = views;
  const projections = {};
  let timer;
  const projectionOf = (layer) => {
    projections[layer] ??= new Projection(axial, layer);
    if (projections[layer].nudge !== state.nudges[layer]) {
      clearTimeout(timer);
      timer = setTimeout(() => {
        delete projections[layer];
        update();
      }, REST_MS);
    }
    return projections[layer];
  };
  const { columns, rows, columnMm } = projectionOf(projected());
  const pixelsPerMm = () => fit(tile) * state.mipZoom;
  const placement = () =>
    new DOMMatrix()
      .translate(tile.width / 2, tile.height / 2)
      .scale(pixelsPerMm())
      .translate(...state.mipPan)
      .scale(columnMm, -axial.direction * settings.mip.sliceMm)
      .translate(-columns / 2, -settings.middle[axial.axis] - 0.5);
  const slide = (from, to) => {
    const moved = [to.x - from.x, to.y - from.y].map((pixels, side) => {
      const limit = (tile.extent[side] / 2) * (1 - 1 / state.mipZoom);
      return clamp(state.mipPan[side] + pixels / pixelsPerMm(), -limit, limit);
    });
    update({ mipPan: moved });
  };
  let picture;

  function draw(context, layer) {
    const [projection, matrix] = [projectionOf(layer), placement()];
    projection.turnTo(state.angle);
    const window = inGrey((state.mode === "fused" ? asFused : state.windows)[layer]);
    picture = asCanvas(colourise(projection.codes, settings.scans[layer].step, window), [columns, rows], picture);
    // Where there is no data, black would pass for the hottest uptake.
    context.fillStyle = window.scale === "signed" ? "#000" : "#fff";
    context.fillRect(0, 0, tile.width, tile.height);
    place(context, picture, matrix);
    if (window.scale !== "signed") drawBar(context, tile, window);
    if (state.crosshair) {
      const column = projection.toColumn(state.angle).transformPoint(centreOf(state.voxel, axial)).x;
      const { x, y } = matrix.transformPoint({ x: column, y: state.voxel[axial.axis] + 0.5 });
      stroke(context, new Path2D(`M${x - 16} ${y}h9m14 0h9M${x} ${y - 16}v9m0 14v9`), ACCENT);
    }
  }

  onChange(() => {
    if (!tile.width) return;
    const context = blank(tile);
    eachPane(tile, context, (visit) => draw(context, visit?.layer ?? projected()));
    $(".name", tile.figure).textContent =
      projected() === state.other ? "MIP" : `${settings.scans[projected()].name} MIP`;
    tile.slider.value = Math.round(state.angle);
    $("output", tile.figure).textContent = `${tile.slider.value}°`;
    $(".letter.left", tile.figure).textContent = leftLetters(state.angle);
    $(".letter.right", tile.figure).textContent = leftLetters(state.angle + 180);
  });

  trackGestures(tile.canvas, {
    tap(pixel) {
      const { x, y } = placement().inverse().transformPoint(inPane(tile, pixel));
      const layer = state.mode === "visits" ? visits[+(pixel.x >= tile.width)] : projected();
      tapAt(projectionOf(layer).source(Math.floor(x), Math.floor(y)), tile, pixel);
    },
    drag(start, { button }) {
      if (button === 2 || state.tool === "window") return dragWindow("other", start);
      if (button === 1 || state.tool === "pan") return inSteps(start, slide);
      const { angle } = state;
      return ({ x }) => turnTo(angle + (start.x - x) * DEGREES_PER_PIXEL);
    },
    roll: turnBy,
    slide,
    zoom: (factor, { x, y }) =>
      zoomMip(
        factor,
        [x - tile.width / 2, y - tile.height / 2].map((pixels) => pixels / pixelsPerMm()),
      ),
  });
  tile.slider.oninput = () => turnTo(tile.slider.valueAsNumber);
  spinOn($("#spin"));
}
