// Names are users' text. They reach the page only as text nodes and attribute values.
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== null));
  return node;
}
const html = (tag, attributes = {}, ...children) =>
    filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
    filled(document.createElementNS($("#mark").namespaceURI, tag), attributes, children);

const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const greatest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const middle = (values) => [...values].sort((a, b) => a - b)[values.length >> 1];
const logScale = (low, high, from, to) => (value) =>
    from + ((to - from) * Math.log(value / low)) / Math.log(high / low);

const decimals = (value) => (value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
const digits = (value) => (value === Infinity ? "∞" : value.toFixed(decimals(value)));
const share = (value) => `${(100 * value).toFixed(value >= 0.0995 ? 0 : 1)}%`;
const signed = (value) => (value < 0 ? "−" : "+") + share(Math.abs(value));
function time(ns) {
  const units = ["ns", "µs", "ms", "s"];
  for (; ns >= 999.5 && units.length > 1; units.shift()) ns /= 1000;
  return `${digits(ns)} ${units[0]}`;
}

// In the order in which they matter.
const findings = {
  new_failure: ["bad", data.base ? "new failure" : "failure"],
  still_failing: ["bad", "still failing"],
  slower: ["bad", "slower"],
  faster: ["good", "faster"],
  fixed: ["good", "fixed"],
  appeared: ["ours", "appeared"],
  vanished: ["doubt", "vanished"],
  ambiguous: ["quiet", "within noise"],
  same: ["quiet", "same"],
  passed: ["quiet", "passed"],
  unsupported: ["quiet", "unsupported"],
};
const urgency = (row) => Object.keys(findings).indexOf(row.finding);
const pill = (finding) =>
    html("span", {class: `pill ${findings[finding][0]}`}, findings[finding][1]);
const withFinding = (...wanted) => data.changes.filter((row) => wanted.includes(row.finding));

const varies = (field) => new Set(data.changes.map((row) => row[field])).size > 1;
const namesSuite = varies("suite");
const namesImplementation = varies("implementation");
const caseName = (row) => (namesSuite ? `${row.suite}: ${row.case}` : row.case);
const fullName = (row) => caseName(row) + (namesImplementation ? ` · ${row.implementation}` : "");

/** Cases' names tend to differ at the end, so one that does not fit loses its middle. */
function nameBox(text) {
  const letters = [...text];
  const end = letters.splice(Math.max(0, letters.length - 18)).join("");
  return html("div", {class: "split", title: text}, html("span", {class: "name"}, letters.join("")),
              html("span", {}, end));
}

/**
 * Fills `holder` with the first items, and offers the rest with a button at the end of `section`.
 */
function showSome(section, holder, items, count, draw) {
  section.querySelector(".more")?.remove();
  holder.replaceChildren();
  for (const item of items.slice(0, count)) holder.append(draw(item));
  if (items.length <= count) return;
  const more = html("button", {class: "more", type: "button"}, `Show all ${items.length}`);
  more.onclick = () => showSome(section, holder, items, items.length, draw);
  section.append(more);
}

/** The reader's own setting, unless the address ends in #light or #dark. */
function offerThemes() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const use = (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    $("#theme").textContent = dark ? "Light" : "Dark";
  };
  use(location.hash === "#dark" || (location.hash !== "#light" && system.matches));
  system.onchange = () => use(system.matches);
  $("#theme").onclick = () => use(root.dataset.theme !== "dark");
}
