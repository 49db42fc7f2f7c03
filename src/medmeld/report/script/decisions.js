// What the reader decided of each result. cohort/decisions.py reads the file that this saves.
// The browser's storage keeps each change at once, and the page holds what the last batch read.
import { download, settings } from "./page.js";

const [KEPT, SAVED] = ["medmeld-decision:", "medmeld-saved:"];
const read = new Map(settings.decisions.map((entry) => [entry.result, entry]));
const unstored = new Map(); // for a browser that gives this page no storage

function recall(key) {
  try {
    return unstored.get(key) ?? JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function keep(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
  } catch {
    unstored.set(key, value);
  }
}

export function decisionOn(result) {
  const [kept, known] = [recall(KEPT + result), read.get(result)];
  return kept && !(known?.time >= kept.time) ? kept : known;
}

export function decide({ id, result }, changes) {
  const earlier = decisionOn(result) ?? { id, result, decision: "", remark: "", time: 0 };
  // A change must count as the later one even if another reader's clock ran ahead.
  const time = new Date(Math.max(Date.now(), +new Date(earlier.time) + 1 || 0)).toISOString();
  keep(KEPT + result, { ...earlier, ...changes, time });
}

export function isUnsaved(result) {
  const entry = decisionOn(result);
  return entry !== read.get(result) && entry.time !== recall(SAVED + result);
}

export const wouldBeLost = () => [...unstored.keys()].some((key) => isUnsaved(key.split(":")[1]));

// The file also keeps the decisions that have lapsed, and those on cases that are no longer listed.
export function saveDecisions(results) {
  const decisions = [...new Set([...read.keys(), ...results])].map(decisionOn).filter(Boolean);
  download("decisions.json", JSON.stringify({ ...settings, decisions }, null, 2), "\n");
  for (const { result, time } of decisions) keep(SAVED + result, time);
}
