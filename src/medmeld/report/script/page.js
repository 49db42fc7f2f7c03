// What every module needs of the page. report/settings.py writes the viewer's settings.
export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
export const settings = JSON.parse($("#settings").textContent);

export function download(name, ...parts) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
}
