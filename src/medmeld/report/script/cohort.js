// A cohort's index: it opens each case's report over the list, steps through them, and takes the reader's decisions.
import { decide, decisionOn, isUnsaved, saveDecisions, wouldBeLost } from "./decisions.js";
import { $, $$, element } from "./page.js";

const PREFIX = "#case=";
const TONES = { accepted: "good", rejected: "bad" };

const cards = $$("[data-result]");
const [review, remark] = [$("#review"), $("#remark")];
let current = null;

function show() {
  const choices = cards.map((card) => {
    const { decision, remark } = decisionOn(card.dataset.result) ?? {};
    const earlier = decision === undefined ? card.dataset.earlier : "";
    const text = earlier || [decision, remark].filter(Boolean).join(": ");
    Object.assign($(".decision", card), { textContent: text, className: `decision ${TONES[decision] ?? "doubt"}` });
    card.setAttribute("aria-current", card === current);
    return decision;
  });
  const count = (choice) => choices.filter((each) => (each || "") === choice).length;
  const tally = `${count("accepted")} accepted, ${count("rejected")} rejected, ${count("")} to do`;
  const unsaved = cards.some((card) => isUnsaved(card.dataset.result)) ? "; not yet saved" : "";
  for (const output of $$(".tally")) output.textContent = tally + unsaved;
  const entry = current && decisionOn(current.dataset.result);
  for (const button of $$("[data-decide]"))
    button.setAttribute("aria-pressed", button.dataset.decide === entry?.decision);
  if (remark.value !== (entry?.remark ?? "")) remark.value = entry?.remark ?? "";
}

// The address names the open case, so that a reload and the browser's Back both keep the reader's place.
function follow() {
  const card = cards.find(({ dataset }) => location.hash === PREFIX + encodeURIComponent(dataset.id));
  current = card ?? current;
  // A new frame each time adds nothing to the browser's history.
  const { href, dataset } = card ? $("a", card) : {};
  const picture = () => element(dataset.kind, { src: href, title: "The case", allow: "clipboard-write" });
  $("#case").replaceChildren(...(card ? [picture()] : []));
  if (card) {
    $("h2", review).textContent = card.dataset.id;
    $("#count").textContent = `${cards.indexOf(card) + 1} of ${cards.length}`;
    if (!review.open) review.showModal();
    $("#case > *").onload = ({ target }) => document.activeElement !== remark && target.focus();
  } else if (review.open) {
    review.close();
    $("a", current).focus();
    // On Back, the browser first restores its own idea of the place.
    requestAnimationFrame(() => current.scrollIntoView({ block: "center" }));
  }
  show();
}

function go(card) {
  const address = card ? PREFIX + encodeURIComponent(card.dataset.id) : "#";
  history[review.open ? "replaceState" : "pushState"](null, "", address);
  follow();
}

// Past either end is the list.
const step = (count) => go(cards[cards.indexOf(current) + count]);

function press(key) {
  const button = $$("[data-key]").find(({ dataset }) => dataset.key === key.toUpperCase());
  if (button && review.open) button.click();
  else if (button?.dataset.step) go(current ?? cards.find((card) => !decisionOn(card.dataset.result)?.decision));
  return button;
}

for (const card of cards) {
  for (const link of $$("a", card)) {
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      go(card);
    };
  }
}
for (const button of $$("[data-step]")) button.onclick = () => step(Number(button.dataset.step));
for (const button of $$("[data-decide]")) {
  button.onclick = () => {
    const isTakenBack = button.getAttribute("aria-pressed") === "true";
    decide(current.dataset, { decision: isTakenBack ? "" : button.dataset.decide });
    show();
  };
}
for (const button of $$(".save")) {
  button.onclick = () => {
    saveDecisions(cards.map((card) => card.dataset.result));
    show();
  };
}
$("#close").onclick = () => go(null);
review.oncancel = (event) => {
  event.preventDefault();
  go(null);
};
$("[for=remark]").onclick = () => remark.focus();
remark.oninput = () => {
  decide(current.dataset, { remark: remark.value });
  show();
};
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const isDone = event.target === remark && ["Enter", "Escape"].includes(event.key);
  if (isDone) $("#case > *").focus();
  if (isDone) remark.blur();
  if (isDone || (event.target !== remark && press(event.key))) event.preventDefault();
});
addEventListener("message", ({ source, data }) => source === $("iframe")?.contentWindow && press(`${data.medmeldKey}`));
addEventListener("popstate", follow);
addEventListener("storage", show);
addEventListener("beforeunload", (event) => wouldBeLost() && event.preventDefault());
follow();
