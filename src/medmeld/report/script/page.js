// What every module needs of the page. report/settings.py writes the viewer's settings.
export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
export const settings = JSON.parse($("#settings").textContent);
// A page holds no path, so a command names each scan by a word to be replaced.
export const placeholder = (name) => name.replace(/\W+/g, "_").toUpperCase();

// A line breaks only between the parts.
export function showCommand(code, parts) {
  if (code.textContent.trim() === parts.join(" ")) return;
  code.replaceChildren(...parts.flatMap((textContent) => [element("span", { textContent }), " "]));
}

const NOTE_MS = 4000;
let timer;
export function say(text) {
  $("#note").textContent = text;
  clearTimeout(timer);
  timer = setTimeout(() => $("#note").replaceChildren(), NOTE_MS);
}

export function download(name, ...parts) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
}
