// One pair of rows as a card.
import { compared } from "./difference.js";
import { button, count, data, element } from "./elements.js";
import { groupOf, isMerged, nameOf, rowCount, state, stays, textsOf } from "./groups.js";

const ROWS_AT_A_CLICK = 50;
const LONGEST_DETAIL = 80;
const shortened = (text) => (text.length > LONGEST_DETAIL ? `${text.slice(0, LONGEST_DETAIL)}…` : text);

/** The row's other cells, which help to choose the one that stays. */
function details(row) {
  const cells = row < rowCount ? data.cells[row] : [];
  const isShown = (cell, place) => cell && !data.compared.includes(place) && place !== data.idPlace;
  const shown = cells.flatMap((cell, place) =>
    isShown(cell, place) ? [`${data.names[place]}: ${shortened(cell)}`] : [],
  );
  return element("div", "soft details", shown.join(" · "));
}

function side(row, texts, act) {
  const fate = element("span", stays(row) ? "stays" : "goes", stays(row) ? "stays" : "is removed");
  const keep = stays(row) || data.other ? [] : [button("Keep this one", () => act(["keep", row]), "keep")];
  const cells = texts.map((nodes, place) => {
    const title = texts.length > 1 ? [element("div", "soft", data.names[data.compared[place]])] : [];
    return element("div", "", ...title, element("div", "text", ...nodes));
  });
  const head = element("div", "head", element("strong", "name", nameOf(row)), fate, ...keep);
  return element("div", "side", head, ...cells, details(row));
}

/** The group's further rows, some at a time. */
function others(link, act) {
  const rows = isMerged(link) ? groupOf(link.row).rows.filter((row) => row !== link.row && row !== link.parent) : [];
  const list = element("div", "others");
  const more = button(`${count(rows.length, "more row")} in this group`, () => {
    const next = rows.splice(0, ROWS_AT_A_CLICK);
    more.before(...next.map((row) => side(row, pairOf(link.parent, row)[1], act)));
    more.textContent = `${count(rows.length, "more row")} in this group`;
    more.hidden = !rows.length;
  });
  more.hidden = !rows.length;
  list.append(more);
  return list;
}

/** For both rows, the nodes of each compared column. */
function pairOf(first, second) {
  const columns = textsOf(first).map((text, place) => compared(text, textsOf(second)[place]));
  return [0, 1].map((which) => columns.map((both) => both[which]));
}

export function kindOf(link) {
  if (!link.merged) return "near";
  return link.score < data.sure ? "doubtful" : "sure";
}

export function card(link, act) {
  const verdict = state.verdicts.get(link.row);
  const choices = [true, false].map((same) => {
    const action = [same ? "same" : "different", link.row, link.parent];
    const choice = button(same ? "Same" : "Different", () => act(action), "choice");
    choice.setAttribute("aria-pressed", verdict === same);
    return choice;
  });
  const kind = { near: "Near miss", doubtful: "Doubtful merge", sure: "Merge" }[kindOf(link)];
  const figure = (Math.floor(link.score * 1000 + 1e-6) / 1000).toFixed(3);
  const status = `${kind}, ${figure}: ${isMerged(link) ? "merged" : "apart"}${verdict === undefined ? "" : " by you"}`;
  const [first, second] = pairOf(link.parent, link.row);
  const pair = element("div", "pair", side(link.parent, first, act), side(link.row, second, act));
  const head = element("div", "head", element("span", "status", status), ...choices);
  return element("section", isMerged(link) ? "merged" : "apart", head, pair, others(link, act));
}
