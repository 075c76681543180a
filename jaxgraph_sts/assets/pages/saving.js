// What leaves the page: the decisions in the browser's storage, and the two files.
import { data, element } from "./elements.js";
import { linkOf, links, rowCount, state, stays, textsOf } from "./groups.js";

const STORED = `jaxgraph-sts ${JSON.stringify([data.name, data.other?.name, data.decisions.task, data.compared])}`;
const stem = data.name.replace(/(\.\w+)?(\.gz)?$/, "");
export const decisionsName = `${stem}-decisions.json`;

// Rows are stored by their content, so that a review goes on in the page of a file that has grown.
const keyOf = (row) => data.keys[row] ?? textsOf(row).join("\n");
const rowOf = new Map(links.flatMap(({ row, parent }) => [row, parent]).map((row) => [keyOf(row), row]));
const isHere = ([, ...keys]) => keys.every((key) => rowOf.has(key));
let elsewhere = [];

/** Takes up what was done on this page, or on another of the same file. */
export function restore() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORED));
    elsewhere = stored.actions.filter((action) => !isHere(action));
    state.actions = stored.actions
      .filter(isHere)
      .map(([kind, ...keys]) => [kind, ...keys.map((key) => rowOf.get(key))]);
    state.threshold = stored.start === data.threshold ? stored.threshold : data.threshold;
  } catch {
    state.actions = [];
  }
}

/** It returns whether the browser allowed it. */
export function remember() {
  try {
    const actions = [...elsewhere, ...state.actions.map(([kind, ...rows]) => [kind, ...rows.map(keyOf)])];
    localStorage.setItem(STORED, JSON.stringify({ actions, threshold: state.threshold, start: data.threshold }));
    return true;
  } catch {
    return false;
  }
}

function download(name, type, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  Object.assign(element("a", ""), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function saveDecisions() {
  const groups = [...state.groups.values()].map(({ kept, rows }) => ({
    kept: data.keys[kept] ?? null,
    removed: rows.filter((row) => row !== kept).map((row) => data.keys[row]),
  }));
  const labels = [...state.verdicts].map(([row, label]) => {
    const { parent, column } = linkOf.get(row);
    return { a: textsOf(parent)[column], b: textsOf(row)[column], label };
  });
  const content = { ...data.decisions, threshold: state.threshold, groups, labels };
  download(decisionsName, "application/json", [JSON.stringify(content, null, 1)]);
}

export function saveRows() {
  const formulas = new Set(data.csv.formulas);
  const quoted = (cell) => (/[",;|\t\r\n\ufeff]|^\s|\s$/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const line = (cells) => `${cells.map(quoted).join(data.csv.separator)}\r\n`;
  const lines = data.csv.header ? [line(data.csv.header)] : [];
  for (let row = 0; row < rowCount; row++) {
    if (!stays(row)) continue;
    lines.push(line(data.cells[row].map((cell, place) => (formulas.has(`${row},${place}`) ? `'${cell}` : cell))));
  }
  const text = lines.join("");
  // Without its byte-order mark, a spreadsheet would misread the file.
  download(`${stem}-cleaned.csv`, "text/csv", [/^\p{ASCII}*$/u.test(text) ? "" : "\ufeff", text]);
}
