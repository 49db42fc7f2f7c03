// Tables as text for a spreadsheet. As in system/spreadsheet.py, no text can become a formula.
import { $, $$, element } from "./page.js";

const NOTE_MS = 1500;

function asCell(value, separator) {
  const text = typeof value === "string" && /^\s*[=+\-@]/.test(value) ? `'${value}` : `${value ?? ""}`;
  return /["\r\n]/.test(text) || text.includes(separator) ? `"${text.replaceAll('"', '""')}"` : text;
}

export const asText = (rows, separator) =>
  rows.map((row) => `${row.map((value) => asCell(value, separator)).join(separator)}\r\n`).join("");

// A heading's remark gets a column of its own, at the end.
function cellsOf(row) {
  const remark = $("th p", row)?.textContent ?? "";
  const cells = [...row.cells].map((cell) => {
    const text = $("input", cell)?.value ?? cell.textContent.replace(remark, "").trim().replace(/\s+/g, " ");
    if (!cell.matches("td.number")) return text;
    return text === "-" ? "" : /^[-+][\d.e+-]+%?$/.test(text) ? { toString: () => text } : text;
  });
  return remark ? [...cells, remark.replace(/\s+/g, " ")] : cells;
}

// The older command also works in a frame and over plain HTTP, where the clipboard's own interface is missing.
function copy(text, button) {
  const write = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", write);
  button.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
  document.removeEventListener("copy", write);
  setTimeout(() => button.replaceChildren("Copy table"), NOTE_MS);
}

export function offerCopies() {
  for (const table of $$("table")) {
    const button = element("button", { textContent: "Copy table", className: "copy" });
    button.onclick = () => copy(asText([...table.rows].map(cellsOf), "\t"), button);
    (table.closest(".scrolls") ?? table).after(button);
  }
}
