// Mice, fingers and wheels as taps, drags, pinches and rolls, at pixels of one canvas.
// `drag` returns the function that follows the pointer from there on.
import { clamp } from "./page.js";

const SLOP_PIXELS = { mouse: 3, pen: 6, touch: 10 }; // a press that moves less is a tap
const ROLL_PIXELS = 30; // a wheel's notch is one step, and a touchpad's many small ones add up to one
const PIXELS_PER_LINE = 40;
const PIXELS_PER_DOUBLING = 50;

const middle = ([a, b]) => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
const distance = ([a, b]) => Math.hypot(a.x - b.x, a.y - b.y);

// A drag that is told of each small move.
export function inSteps(start, move) {
  let last = start;
  return (pixel) => {
    move(last, pixel);
    last = pixel;
  };
}

export function trackGestures(canvas, { tap, drag, roll, hover, zoom, slide }) {
  const pointers = new Map();
  let press = null;
  let rolled = 0;
  const pixelOf = (event) => {
    const box = canvas.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  };

  function continuePress(pixel) {
    const { start, event } = press;
    if (!press.follow && distance([start, pixel]) < (SLOP_PIXELS[event.pointerType] ?? SLOP_PIXELS.mouse)) return;
    const mayScrollPage = event.pointerType === "touch" && getComputedStyle(canvas).touchAction !== "none";
    if (!press.follow && mayScrollPage && Math.abs(pixel.y - start.y) > Math.abs(pixel.x - start.x)) press = null;
    else {
      press.follow ??= drag(start, event);
      press.follow(pixel);
    }
  }

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pixelOf(event));
    press = pointers.size === 1 ? { start: pixelOf(event), event } : null;
  };
  canvas.onpointermove = (event) => {
    const pixel = pixelOf(event);
    if (event.pointerType !== "touch") hover?.(pixel);
    if (!pointers.has(event.pointerId)) return;
    const before = [...pointers.values()];
    const after = [...pointers.set(event.pointerId, pixel).values()];
    if (press) continuePress(pixel);
    else if (pointers.size === 2 && distance(before)) {
      slide?.(middle(before), middle(after));
      zoom?.(distance(after) / distance(before), middle(after));
    }
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (event.type === "pointerup" && press && !press.follow && event.button === 0) tap(press.start);
    pointers.delete(event.pointerId);
    press = null;
  };
  canvas.onpointerleave = () => hover?.(null);
  canvas.oncontextmenu = (event) => event.preventDefault();
  // Two fingers would otherwise scroll the page, and a quick drag would end in a fling that swallows the next tap.
  const keepFromBrowser = (event) => (pointers.size > 1 || press?.follow) && event.cancelable && event.preventDefault();
  canvas.addEventListener("touchmove", keepFromBrowser, { passive: false });

  function onWheel(event) {
    const pixels = event.deltaY * (event.deltaMode ? PIXELS_PER_LINE : 1);
    if (!event.ctrlKey && !roll) return;
    event.preventDefault();
    if (event.ctrlKey) return zoom?.(2 ** clamp(-pixels / PIXELS_PER_DOUBLING, -0.5, 0.5), pixelOf(event));
    rolled += pixels;
    if (Math.abs(rolled) < ROLL_PIXELS) return;
    roll(-Math.sign(rolled));
    rolled = 0;
  }
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
