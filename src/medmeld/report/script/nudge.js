// Moving the layer above against the rest by hand, and saving where it then lies as one of ITK's transforms.
import { $, $$, clamp, download, placeholder, settings, showCommand } from "./page.js";
import { apply, asNudge, fromRows, movement, plus, rowsOf, TO_LPS, toWorld, UNMOVED } from "./space.js";
import { crosshair, onChange, state, update, visits } from "./state.js";
import { centreOf, pixelsPerMm, placement } from "./views.js";
import { fields } from "./volumes.js";

const FILE = "nudged.tfm";
// Millimetres right and down, and degrees clockwise.
export const NUDGE_KEYS = {
  ArrowLeft: [-1, 0, 0],
  ArrowRight: [1, 0, 0],
  ArrowUp: [0, -1, 0],
  ArrowDown: [0, 1, 0],
  "[": [0, 0, -1],
  "]": [0, 0, 1],
  "{": [0, 0, -1],
  "}": [0, 0, 1],
};
const FINE = 0.1; // of a key's step, with Shift
const MOST = 1000; // millimetres or degrees

export const isNudge = (nudge) =>
  Array.isArray(nudge) && nudge.length === 6 && nudge.every((each) => Number.isFinite(each) && Math.abs(each) <= MOST);

function setNudge(nudge) {
  if (!(settings.scans[state.other].isMovable && isNudge(nudge))) return update();
  update({ nudges: { ...state.nudges, [state.other]: nudge.some(Boolean) ? nudge : undefined } });
}

// The screen's right and down, as directions in the world.
function screenAxes({ toScreen: [[a, c], [b, d]], planeAxes }) {
  const toPlane = new DOMMatrix([a, b, c, d, 0, 0]).inverse();
  const inWorld = (x, y) => apply(toWorld, [0, 0, 0].with(planeAxes[0], x).with(planeAxes[1], y), 0);
  return [inWorld(toPlane.a, toPlane.b), inWorld(toPlane.c, toPlane.d)];
}

// A move on the screen, after `nudge`. It turns about the crosshair, so a point that has been lined up stays so.
function moveBy(view, nudge, [right, down, degrees]) {
  const [[u, v], centre] = [screenAxes(view), apply(toWorld, crosshair())];
  const away = [0, 1, 2].map((i) => u[(i + 1) % 3] * v[(i + 2) % 3] - u[(i + 2) % 3] * v[(i + 1) % 3]);
  const step = new DOMMatrix()
    .translate(...plus(plus(centre, u, right), v, down))
    .rotateAxisAngle(...away, degrees)
    .translate(...centre.map((at) => -at));
  setNudge(asNudge(step.multiply(movement(nudge))));
}

export function nudgeByKey(view, key, isFine) {
  moveBy(
    view,
    state.nudges[state.other],
    NUDGE_KEYS[key].map((step) => step * (isFine ? FINE : 1)),
  );
}

export function dragNudge(view, start, { shiftKey }) {
  const [nudge, centre] = [state.nudges[state.other], placement(view).transformPoint(centreOf(crosshair(), view))];
  const bearing = ({ x, y }) => (Math.atan2(y - centre.y, x - centre.x) * 180) / Math.PI;
  if (shiftKey !== (state.nudging === "rotate"))
    return (at) => moveBy(view, nudge, [0, 0, bearing(at) - bearing(start)]);
  return ({ x, y }) => moveBy(view, nudge, [(x - start.x) / pixelsPerMm(view), (y - start.y) / pixelsPerMm(view), 0]);
}

const entry = (kind, parameters, fixed) =>
  `Transform: ${kind}Transform_double_3_3\nParameters: ${parameters.join(" ")}\nFixedParameters: ${fixed.join(" ")}\n`;

function affineEntry(matrix) {
  const rows = rowsOf(TO_LPS.multiply(matrix).multiply(TO_LPS));
  return entry("Affine", [...rows.flatMap((row) => row.slice(0, 3)), ...rows.map((row) => row[3])], [0, 0, 0]);
}

// The nodes that hold the whole reference once it is moved back by the nudge. Any that are new shift as the nearest.
function fieldEntry(layer) {
  const { size, affine } = settings.scans[layer].field;
  const toNodes = fromRows(affine).inverse().multiply(movement(state.nudges[layer]).inverse()).multiply(toWorld);
  const corner = (n) => settings.shape.map((count, axis) => (n & (1 << axis) ? count - 0.5 : -0.5));
  const corners = Array.from({ length: 8 }, (_, n) => apply(toNodes, corner(n)));
  const first = size.map((_, axis) => Math.floor(Math.min(...corners.map((at) => at[axis]))));
  const counts = size.map((_, axis) => Math.ceil(Math.max(...corners.map((at) => at[axis]))) - first[axis] + 1);
  const [xs, ys, zs] = counts.map((length, axis) =>
    Array.from({ length }, (_, n) => clamp(first[axis] + n, 0, size[axis] - 1)),
  );
  const nodes = zs.flatMap((z) => ys.flatMap((y) => xs.map((x) => (z * size[1] + y) * size[0] + x)));
  const [right, front, up] = fields[layer].map(({ values }) => values);
  const shifts = nodes.map((i) => [-right[i], -front[i], up[i]].map((mm) => +mm.toFixed(3)).join(" "));

  const rows = rowsOf(TO_LPS.multiply(fromRows(affine)).translate(...first));
  const spacing = [0, 1, 2].map((axis) => Math.hypot(...rows.map((row) => row[axis])));
  const directions = rows.flatMap((row) => spacing.map((mm, axis) => row[axis] / mm));
  return entry("DisplacementField", shifts, [...counts, ...rows.map((row) => row[3]), ...spacing, ...directions]);
}

// As space/itk.py writes one: from the reference to the scan. A composite applies its last part first.
function asItkText(layer) {
  const { matrix, worlds } = settings.scans[layer];
  const [fixed, moving] = worlds.ends.map(fromRows);
  const [first, last] = [fixed.multiply(movement(state.nudges[layer])).inverse(), moving.multiply(fromRows(matrix))];
  const entries = fields[layer]
    ? ["Transform: CompositeTransform_double_3_3\n", affineEntry(last), fieldEntry(layer), affineEntry(first)]
    : [affineEntry(last.multiply(first))];
  return `#Insight Transform File V1.0\n${entries.map((text, n) => `#Transform ${n}\n${text}`).join("")}${worlds.comment}`;
}

export function bindNudge() {
  if (!$("#nudge")) return;
  const boxes = $$("#nudge input");
  boxes.forEach((box, index) => {
    box.onchange = () => {
      setNudge((state.nudges[state.other] ?? UNMOVED).with(index, box.valueAsNumber));
      box.value = state.nudges[state.other]?.[index] ?? 0;
    };
  });
  $("#unnudge").onclick = () => setNudge(UNMOVED);
  $("#save-nudge").onclick = () => download(FILE, asItkText(state.other));
  onChange(() => {
    const [{ name, isMovable }, nudge] = [settings.scans[state.other], state.nudges[state.other]];
    $("#nudge").hidden = !nudge && state.tool !== "nudge";
    $("#nudge h2").textContent = isMovable ? `Nudge the ${name}` : "To nudge, put another scan above";
    $("#nudge fieldset").hidden = !isMovable;
    $("#unnudge").disabled = !nudge;
    const scans = [settings.reference, state.other].map((layer) => placeholder(settings.scans[layer].name));
    const on = settings.reference === visits[0] ? [] : [`--on ${scans[0]}`];
    const command =
      state.other === visits[1]
        ? ["medmeld compare BEFORE AFTER", ...on, `--transform ${FILE}`]
        : ["medmeld fuse", ...scans, `--transform ${FILE}`, "-o aligned.nii.gz"];
    showCommand($("#nudge .command"), command);
    boxes.forEach((box, index) => {
      if (box !== document.activeElement) box.value = nudge?.[index] ?? 0;
    });
  });
}
