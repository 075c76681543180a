// The review page's list and controls. Only one page of cards is ever in the document.
import { card, kindOf } from "./cards.js";
import { byId, count, data } from "./elements.js";
import { idOf, linkOf, links, nameOf, regroup, rowCount, state, stays, textsOf } from "./groups.js";
import { decisionsName, remember, restore, saveDecisions, saveRows } from "./saving.js";

const CARDS_A_PAGE = 20;
const KINDS = ["doubtful", "near", "sure"];
const urgency = (link) => 2 * KINDS.indexOf(kindOf(link)) + (link.merged ? link.score : 1 - link.score);
const ordered = links.toSorted((a, b) => urgency(a) - urgency(b));
const parents = new Set(links.map((link) => link.parent));
const slider = byId("threshold");
const searched = new Map();
let listed = [];
let current = 0;

function has(row, sought) {
  if (!searched.has(row)) searched.set(row, textsOf(row).join("\n").toLowerCase());
  return searched.get(row).includes(sought);
}

/** Lists the pairs that the controls ask for. Those of a row with that very id or number come first. */
function list() {
  const [sought, kind] = [byId("filter").value.trim().toLowerCase(), byId("shown").value];
  const isNamed = (row) => [sought, sought.replace(/^row /, "")].includes(idOf(row).toLowerCase());
  const isFound = (row) => has(row, sought) || (!data.byNumber && idOf(row).toLowerCase().includes(sought));
  const decided = (link) => (state.verdicts.has(link.row) ? "decided" : "undecided");
  listed = ordered.filter((link) => ["all", kindOf(link), decided(link)].includes(kind));
  const alone = [];
  if (sought) {
    const fits = (test) => listed.filter((link) => test(link.row) || test(link.parent));
    listed = [...new Set([...fits(isNamed), ...fits(isFound)])];
    const isAlone = (row) => !linkOf.has(row) && !parents.has(row);
    for (const test of [isNamed, isFound]) {
      for (let row = 0; row < rowCount && alone.length < 5; row++) {
        if (isAlone(row) && test(row) && !alone.includes(row)) alone.push(row);
      }
    }
  }
  byId("alone").textContent = alone.length
    ? `Also found, in no pair, and staying: ${alone.map(nameOf).join(", ")}`
    : "";
  move(0);
}

function move(place) {
  current = Math.max(0, Math.min(place, listed.length - 1));
  const start = current - (current % CARDS_A_PAGE);
  const cards = listed.slice(start, start + CARDS_A_PAGE).map((link) => card(link, (action) => act(action, link)));
  cards[current - start]?.setAttribute("aria-current", "true");
  byId("cards").replaceChildren(...cards);
  byId("place").textContent = cards.length
    ? `${start + 1} to ${start + cards.length} of ${count(listed.length, "pair")}`
    : "No pairs";
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + CARDS_A_PAGE >= listed.length;
  byId("undo").disabled = !state.actions.length;
  byId("summary").textContent =
    `${count(state.removed, "row")} of ${rowCount.toLocaleString("en")} will be removed. ` +
    `You have decided ${count(state.verdicts.size, "pair")}.`;
  byId("value").textContent = state.threshold.toFixed(3);
}

function show(place) {
  move(place);
  document.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
}

function changed() {
  regroup();
  byId("unsaved").hidden = remember();
}

function act(action, link) {
  state.actions.push(action);
  changed();
  move(listed.indexOf(link));
}

function undo() {
  if (!state.actions.length) return;
  const [, row] = state.actions.pop();
  const place = listed.indexOf(linkOf.get(row));
  changed();
  show(place < 0 ? current : place);
}

function decide(kind) {
  state.actions.push([kind, listed[current].row, listed[current].parent]);
  changed();
  show(current + 1);
}

const keep = (row) => stays(row) || data.other || act(["keep", row], listed[current]);
const KEYS = {
  y: () => decide("same"),
  n: () => decide("different"),
  1: () => keep(listed[current].parent),
  2: () => keep(listed[current].row),
  j: () => show(current + 1),
  k: () => show(current - 1),
};

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (event.target === byId("filter") && key === "enter") byId("filter").blur();
  if (event.target === byId("filter") || event.altKey) return;
  const isCommand = event.ctrlKey || event.metaKey;
  const action = key === (isCommand ? "z" : "u") ? undo : !isCommand && listed.length && KEYS[key];
  if (!action) return;
  event.preventDefault();
  if (!(event.repeat && "yn".includes(key))) action(); // A key that is held down must not decide unread pairs.
};

const pageStart = () => current - (current % CARDS_A_PAGE);
const output = data.name.replace(/^.*?((\.\w+)?(\.gz)?)$/, "cleaned$1");
document.title = data.other ? `Rows of ${data.name} that are in ${data.other.name}` : `Duplicates in ${data.name}`;
document.querySelector("h1").textContent = document.title;
byId("command").textContent =
  `jaxgraph-sts dedupe ${data.flags} --decisions '${decisionsName.replaceAll("'", "'\\''")}' --output ${output}`;
byId("keeping").hidden = Boolean(data.other);
restore();
Object.assign(slider, { min: data.threshold, max: 1, step: "any", value: state.threshold });
slider.oninput = () => {
  state.threshold = Math.max(data.threshold, Math.floor(slider.valueAsNumber * 1000 + 1e-6) / 1000);
  changed();
  move(current);
};
// Another tab's decisions would otherwise be overwritten by this one's next.
window.onstorage = () => {
  restore();
  regroup();
  slider.value = state.threshold;
  move(current);
};
byId("filter").oninput = list;
byId("shown").oninput = list;
byId("previous").onclick = () => show(pageStart() - CARDS_A_PAGE);
byId("next").onclick = () => show(pageStart() + CARDS_A_PAGE);
byId("undo").onclick = undo;
byId("save-rows").onclick = saveRows;
byId("save-decisions").onclick = saveDecisions;
regroup();
list();
