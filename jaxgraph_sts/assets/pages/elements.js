// What both pages build their content with. Texts enter the document only as text nodes.
export const byId = (id) => document.getElementById(id);
export const data = JSON.parse(byId("data").textContent);

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function button(label, onclick, className = "") {
  return Object.assign(element("button", className, label), { onclick, type: "button" });
}

export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}
