// Saving the views and the readout as a PNG, as they stand on the screen.
import { $, $$, element } from "./page.js";
import { pointAt } from "./readout.js";

const FOOT_PIXELS = 22;
const TEXTS = ".letter, .name, output, .label, .bar span, .readout .faint";

function paint() {
  const frames = [".views", ".readout"].map((selector) => $(selector).getBoundingClientRect());
  const [{ left, top }] = frames;
  const width = Math.max(...frames.map((frame) => frame.right)) - left;
  const height = Math.max(...frames.map((frame) => frame.bottom)) - top + FOOT_PIXELS;
  const canvas = element("canvas", { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.translate(-left, -top);
  context.textBaseline = "middle";
  for (const part of $$(`:is(.views, .readout) :is(canvas, ${TEXTS})`)) {
    const [box, style] = [part.getBoundingClientRect(), getComputedStyle(part)];
    if (!box.width) continue;
    Object.assign(context, {
      font: `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`,
      fillStyle: style.color,
    });
    if (part.matches("canvas")) context.drawImage(part, box.x, box.y, box.width, box.height);
    else context.fillText(part.textContent, box.x, box.y + box.height / 2, box.width);
  }
  Object.assign(context, { font: "11px system-ui, sans-serif", fillStyle: "#9aa4b2" });
  context.fillText(
    $$("#verdict, .use")
      .map(({ textContent }) => textContent)
      .join(". "),
    left + 8,
    top + height - FOOT_PIXELS / 2,
    width - 16,
  );
  return canvas;
}

export function saveSnapshot() {
  pointAt(null); // the picture will show the crosshair, but no cursor
  element("a", { href: paint().toDataURL("image/png"), download: "medmeld-view.png" }).click();
}
