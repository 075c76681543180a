"use strict";
// Only one page of groups is ever in the document, and texts enter it only as text nodes.
const GROUPS_A_PAGE = 50, ROWS_AT_FIRST = 8, ROWS_AT_A_CLICK = 200, BINS = 50, STEPS = 10000;
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const groups = data.groups.map(([number, kept, text, members]) => (
  { number, kept, text, members: members.map(([row, score, text]) => ({ row, score, text })) }
));
const scores = Float64Array.from(groups.flatMap(group => group.members.map(member => member.score))).sort();
const slider = byId("threshold"), lowest = Math.min(Math.floor(data.threshold * STEPS + 1e-6), STEPS - 1) / STEPS;
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
let page = 0;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** The text with its words marked that lie outside the longest subsequence that it shares with the kept text. */
function marked(kept, text) {
  const split = whole => whole.match(/\s*(?:[\p{L}\p{N}\p{M}]+|\S)|\s+$/gu) ?? [];
  const [a, b] = [split(kept), split(text)];
  const [x, y] = [a, b].map(words => words.map(word => word.trim().toLowerCase()));
  const shared = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      shared[i][j] = x[i] === y[j] ? shared[i + 1][j + 1] + 1 : Math.max(shared[i + 1][j], shared[i][j + 1]);
    }
  }
  const runs = [];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    const isShared = i < a.length && x[i] === y[j];
    const isDropped = !isShared && (j === b.length || (i < a.length && shared[i + 1][j] >= shared[i][j + 1]));
    const [tag, word] = isShared ? ["span", b[j]] : isDropped ? ["del", a[i]] : ["mark", b[j]];
    if (runs.at(-1)?.tag === tag) runs.at(-1).text += word; else runs.push({ tag, text: word });
    if (tag !== "mark") i++;
    if (tag !== "del") j++;
  }
  return runs.flatMap(({ tag, text }) => {
    const [, space, words] = text.match(/^(\s*)(.*)$/su);
    return [space, element(tag, "", words)];
  });
}

function line(className, row, score, ...text) {
  const cells = [element("th", "soft", `row ${row}`), element("td", "score", score), element("td", "text", ...text)];
  return element("tr", className, ...cells);
}

function section(group, members) {
  const table = element("table", "", line("kept", group.kept, "kept", group.text)), more = element("button", "");
  let shown = 0;
  const show = number => {
    for (const member of members.slice(shown, shown += number)) {
      const { row, score } = member, words = member.words ??= marked(group.text, member.text);
      const figure = (Math.floor(score * STEPS + 1e-6) / STEPS).toFixed(4);
      table.append(line(score < slider.valueAsNumber ? "apart" : "merged", row, figure, ...words));
    }
    more.textContent = `${count(members.length - shown, "more row")}`;
    more.hidden = shown >= members.length;
  };
  more.onclick = () => show(ROWS_AT_A_CLICK);
  show(ROWS_AT_FIRST);
  return element("section", "", element("h2", "soft", `Group ${group.number}, ${count(group.members.length + 1, "row")}`), table, more);
}

/** The groups that the controls ask for, each with its rows that they ask for, weakest first. */
function chosen() {
  const sought = byId("filter").value.toLowerCase(), kind = byId("shown").value, threshold = slider.valueAsNumber;
  const has = ({ text }) => !sought || text.toLowerCase().includes(sought);
  const fits = ({ score }) => kind === "all" || (score < threshold) === (kind === "apart");
  return groups
    .map(group => [group, group.members.filter(member => fits(member) && (has(member) || has(group)))])
    .filter(([, members]) => members.length)
    .sort(([, first], [, second]) => first[0].score - second[0].score);
}

function render() {
  const threshold = slider.valueAsNumber, listed = chosen(), start = page * GROUPS_A_PAGE;
  const apart = scores.findLastIndex(score => score < threshold) + 1, removed = scores.length - apart;
  byId("summary").textContent = `At a threshold of ${threshold.toFixed(4)}, ${count(removed, "row")} of ` +
    `${data.rows.toLocaleString("en")} would be removed` + (apart ? `, and ${count(apart, "row")} would stay apart.` : ".");
  byId("flag").textContent = `--threshold ${threshold.toFixed(4)}`;
  bars.forEach((bar, bin) => bar.classList.toggle("under", edge(bin + 0.5) < threshold));
  const own = listed.slice(start, start + GROUPS_A_PAGE);
  byId("groups").replaceChildren(...own.map(([group, members]) => section(group, members)));
  byId("place").textContent = own.length ? `${start + 1} to ${start + own.length} of ${count(listed.length, "group")}` : "No groups";
  byId("previous").disabled = page === 0;
  byId("next").disabled = start + GROUPS_A_PAGE >= listed.length;
}

const edge = bin => lowest + (1 - lowest) * bin / BINS, counts = new Array(BINS).fill(0);
for (const score of scores) counts[Math.max(0, Math.min(BINS - 1, Math.floor(BINS * (score - lowest) / (1 - lowest))))]++;
const bars = counts.map((own, bin) => {
  const bar = element("div", "");
  bar.style.height = `${100 * Math.log1p(own) / Math.log1p(Math.max(1, ...counts))}%`;
  bar.title = `${count(own, "row")} from ${edge(bin).toFixed(4)}`;
  return bar;
});
byId("histogram").append(...bars);
document.title = document.querySelector("h1").textContent = `Duplicates in ${data.name === "-" ? "the input" : data.name}`;
byId("lowest").textContent = lowest.toFixed(4);
Object.assign(slider, { min: lowest, max: 1, step: 1 / STEPS, value: lowest });
for (const control of [slider, byId("filter"), byId("shown")]) control.oninput = () => { page = 0; render(); };
byId("previous").onclick = () => { page--; render(); };
byId("next").onclick = () => { page++; render(); };
render();
document.querySelector("main").hidden = !groups.length;
