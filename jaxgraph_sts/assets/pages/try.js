// The server's page, which scores and explains two texts.
import { byId, data, element } from "./elements.js";

const form = document.querySelector("form");
const frame = byId("explanation");
const CAUSES = {
  401: "This server needs its key. Enter it above.",
  429: "The server is busy. Try again in a moment.",
  500: "The server failed. Its log says why.",
  503: "The server is still starting. Try again in a moment.",
};
let latest = 0;

/** The server's message, with the texts called as this page calls them. */
function plainly(message) {
  const named = message
    .replace(/^(?:pairs\[0\]\[0\]|a): the text/, "Text A")
    .replace(/^(?:pairs\[0\]\[1\]|b): the text/, "Text B");
  return `${named[0].toUpperCase()}${named.slice(1)}.`;
}

async function post(route, body) {
  const key = byId("key").value;
  const headers = { "Content-Type": "application/json", ...(key ? { "X-Jaxgraph-Key": key } : {}) };
  const response = await fetch(route, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const answer = await response.json().catch(() => ({ error: `the server answered with status ${response.status}` }));
  if (!response.ok || answer.error) throw new Error(CAUSES[response.status] ?? plainly(answer.error));
  return answer;
}

function addScore(name, score, verdict) {
  const bar = element("span", ["conflict", "contradiction"].includes(name) ? "against" : "");
  bar.style.width = `${100 * score}%`;
  const cells = [score.toFixed(3), element("div", "bar", bar), verdict].map((content) => element("td", "", content));
  byId("scores").append(element("tr", "", element("th", "", name), ...cells));
}

function clear() {
  latest++;
  byId("message").textContent = "";
  byId("scores").replaceChildren();
  byId("working").hidden = true;
  frame.hidden = true;
}

async function fill(a, b, task, isLatest) {
  if (!(a.trim() && b.trim())) throw new Error("Enter both texts. An empty one matches nothing.");
  const answers = await Promise.all(data.tasks.map((task) => post("score", { pairs: [[a, b]], task })));
  if (!isLatest()) return;
  for (const [place, name] of data.tasks.entries()) {
    const [score] = answers[place].scores;
    if (Array.isArray(score)) {
      for (const [own, kind] of data.classes.entries())
        addScore(kind, score[own], score[own] === Math.max(...score) ? "likeliest" : "");
    } else {
      addScore(name, score, data.verdicts[name].findLast(([least]) => score >= least)[1]);
    }
  }
  const { html } = await post("explain", { a, b, task }).catch((error) => {
    throw new Error(`There is no explanation. ${error.message}`);
  });
  if (isLatest()) Object.assign(frame, { srcdoc: html, hidden: false });
}

async function compare(event) {
  event.preventDefault();
  clear();
  const turn = latest;
  const isLatest = () => turn === latest;
  byId("working").hidden = false;
  await fill(...["a", "b", "task"].map((id) => byId(id).value), isLatest).catch((error) => {
    if (isLatest()) byId("message").textContent = error.message;
  });
  if (isLatest()) byId("working").hidden = true;
}

function fitFrame() {
  frame.style.height = `${frame.contentDocument.documentElement.offsetHeight + 2}px`;
}

byId("task").append(...data.tasks.map((task) => new Option(task, task, false, task === data.task)));
byId("locked").hidden = !data.needsKey;
byId("task").onchange = () => form.requestSubmit();
byId("a").oninput = clear;
byId("b").oninput = clear;
form.onsubmit = compare;
form.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
};
frame.onload = fitFrame;
window.onresize = fitFrame;
