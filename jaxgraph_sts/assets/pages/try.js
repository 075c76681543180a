"use strict";
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent), form = document.querySelector("form"), frame = byId("explanation");
let latest = 0;

async function post(route, body) {
  const key = byId("key").value, headers = { "Content-Type": "application/json" };
  if (key) headers["X-Jaxgraph-Key"] = key;
  const response = await fetch(route, { method: "POST", headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function addScore(name, score) {
  const row = byId("scores").insertRow();
  row.append(Object.assign(document.createElement("th"), { textContent: name }));
  row.insertCell().textContent = score.toFixed(3);
  row.insertCell().append(Object.assign(document.createElement("meter"), { value: score, ariaLabel: name }));
  row.insertCell().textContent = name !== data.verdictTask ? "" : score >= data.threshold ? "yes" : "no";
}

async function compare() {
  const [a, b, task] = ["a", "b", "task"].map(id => byId(id).value), turn = ++latest;
  byId("message").textContent = "";
  byId("scores").replaceChildren();
  frame.hidden = true;
  try {
    const answers = await Promise.all(data.tasks.map(task => post("score", { pairs: [[a, b]], task })));
    if (turn !== latest) return;
    answers.forEach(({ scores: [score] }, place) => {
      if (Array.isArray(score)) data.classes.forEach((name, own) => addScore(name, score[own]));
      else addScore(data.tasks[place], score);
    });
    const { html } = await post("explain", { a, b, task });
    if (turn === latest) Object.assign(frame, { srcdoc: html, hidden: false });
  } catch (error) {
    if (turn === latest) byId("message").textContent = error.message;
  }
}

function fitFrame() {
  frame.style.height = `${frame.contentDocument.documentElement.offsetHeight + 2}px`;
}

byId("task").append(...data.tasks.map(task => new Option(task, task, false, task === data.verdictTask)));
byId("locked").hidden = !data.needsKey;
byId("task").onchange = () => form.requestSubmit();
form.onsubmit = event => { event.preventDefault(); compare(); };
form.onkeydown = event => { if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit(); };
frame.onload = window.onresize = fitFrame;
