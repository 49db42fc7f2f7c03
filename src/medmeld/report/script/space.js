// Points and matrices in three dimensions. A point is an array, and the world is in RAS millimetres.
import { settings } from "./page.js";

export const fromRows = (rows) => new DOMMatrix([0, 1, 2, 3].flatMap((column) => rows.map((row) => row[column])));
export const rowsOf = (matrix) => [1, 2, 3].map((row) => [1, 2, 3, 4].map((column) => matrix[`m${column}${row}`]));
export const plus = (point, step, times = 1) => point.map((at, axis) => at + times * step[axis]);

// With `w` at 0 it moves a direction instead.
export function apply(matrix, [x, y, z], w = 1) {
  const moved = matrix.transformPoint({ x, y, z, w });
  return [moved.x, moved.y, moved.z];
}

export const TO_LPS = new DOMMatrix().scale(-1, -1, 1);

// From the grid that is shown to the reference's world, and back.
export const toWorld = fromRows(settings.affine);
export const toGrid = toWorld.inverse();

// A nudge is six numbers: millimetres to the right, the front and the head, and then degrees about those axes.
// It turns a scan about the middle of the body, in that order, and then shifts it.
export const UNMOVED = [0, 0, 0, 0, 0, 0];
const pivot = apply(toWorld, settings.landmarks.centre);

export function movement(nudge = UNMOVED) {
  const turned = new DOMMatrix().translate(...plus(pivot, nudge)).rotate(...nudge.slice(3));
  return turned.translate(...pivot.map((at) => -at));
}

export function asNudge(matrix) {
  const { m11, m12, m13, m23, m33 } = matrix;
  const turns = [Math.atan2(m23, m33), Math.atan2(-m13, Math.hypot(m11, m12)), Math.atan2(m12, m11)];
  const numbers = [...plus(apply(matrix, pivot), pivot, -1), ...turns.map((radians) => (180 * radians) / Math.PI)];
  return numbers.map((number) => Math.round(100 * number) / 100 + 0);
}
