// The groups that follow from the links, the threshold and a person's decisions.
// Each row has at most one link, to a row that was listed earlier. So no two decisions can contradict each other.
import { data } from "./elements.js";

export const rowCount = data.cells.length;
export const links = data.links.map(([row, parent, score, column, merged]) => ({ row, parent, score, column, merged }));
export const linkOf = new Map(links.map((link) => [link.row, link]));

/** `actions` holds all that was done, in order: ["same" or "different", row, parent], or ["keep", row]. */
export const state = { threshold: data.threshold, actions: [], verdicts: new Map(), groups: new Map(), removed: 0 };
const roots = new Int32Array(rowCount);

// Against another file, equal rows each have a link, and one verdict holds for them all.
const copies = data.other && Map.groupBy(linkOf.keys(), (row) => JSON.stringify(textsOf(row)));
const copiesOf = (row) => copies?.get(JSON.stringify(textsOf(row))) ?? [row];

export function isMerged(link) {
  const passes = state.threshold <= data.threshold || link.score >= state.threshold;
  return state.verdicts.get(link.row) ?? Boolean(link.merged && passes);
}

/** A row's group, as the row that stays and the others, or undefined. A row of the other file always stays. */
export function groupOf(row) {
  return state.groups.get(row < rowCount ? roots[row] : row);
}

export function stays(row) {
  return (groupOf(row)?.kept ?? row) === row;
}

export function regroup() {
  const decided = state.actions.filter(([kind, row, parent]) => kind !== "keep" && linkOf.get(row)?.parent === parent);
  state.verdicts = new Map(decided.flatMap(([kind, row]) => copiesOf(row).map((copy) => [copy, kind === "same"])));
  state.groups = new Map();
  state.removed = 0;
  for (let row = 0; row < rowCount; row++) roots[row] = row;
  for (const link of links.filter(isMerged)) {
    const root = link.parent < rowCount ? roots[link.parent] : link.parent;
    roots[link.row] = root;
    if (!state.groups.has(root)) state.groups.set(root, { kept: root, rows: [root] });
    state.groups.get(root).rows.push(link.row);
    state.removed++;
  }
  for (const [kind, row] of state.actions) {
    if (kind === "keep" && !data.other && groupOf(row)) groupOf(row).kept = row;
  }
}

export function textsOf(row) {
  return row < rowCount ? data.compared.map((place) => data.cells[row][place]) : data.other.rows[row].texts;
}

export function idOf(row) {
  return String(row < rowCount ? data.ids[row] : data.other.rows[row].id);
}

export function nameOf(row) {
  const name = (row < rowCount ? data : data.other).byNumber ? `row ${idOf(row)}` : idOf(row) || "no id";
  return row < rowCount ? name : `${name} of ${data.other.name}`;
}
