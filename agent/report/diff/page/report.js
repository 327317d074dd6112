"use strict";

const ENTRIES_AT_ONCE = 100;
const FAMILIES_AT_ONCE = 30;
const [WIDTH, HEIGHT, COLUMN, ROW, TOP] = [214, 34, 261, 40, 22];
const HEADINGS = ["Broker", "Instance", "Binding", "Secret"];

const byId = (id) => document.getElementById(id);
const articles = [...document.querySelectorAll(".report article")];
const { nodes, links } = JSON.parse(byId("graph").dataset.graph);

for (const node of nodes) Object.assign(node, { above: [], below: [], article: byId(node.key) });
for (const [upper, lower] of links) {
  nodes[upper].below.push(nodes[lower]);
  nodes[lower].above.push(nodes[upper]);
}

// A family is an instance with all that hangs from it, or a changed broker on its own.
const headOf = (node) => (node.column === 2 ? node.above : [node]);
let families = [];
let drawn = FAMILIES_AT_ONCE;

function filter() {
  const [namespace, action, name] = ["namespace", "action", "name"].map((id) => byId(id).value);
  for (const article of articles) {
    article.hidden = !(
      (!namespace || article.dataset.namespace === namespace) &&
      (!action || article.dataset.action === action) &&
      article.id.toLowerCase().includes(name.toLowerCase())
    );
  }
  for (const section of document.querySelectorAll(".entries")) {
    list(section, section.matches(".destructive") ? Infinity : ENTRIES_AT_ONCE);
  }
  const shown = nodes.filter((node) => node.article && !node.article.hidden);
  const unseen = document.querySelectorAll(".destructive article[hidden]").length;
  byId("shown").textContent =
    `${shown.length} of ${articles.length} match` + (unseen ? `, ${unseen} destructive hidden` : "");
  families = [...new Set(shown.flatMap(headOf))];
  drawn = FAMILIES_AT_ONCE;
  draw();
}

function list(section, most) {
  const matching = section.querySelectorAll("article:not([hidden])");
  matching.forEach((article, place) => article.classList.toggle("listed", place < most));
  section.hidden = matching.length === 0;
  Object.assign(section.querySelector("button"), {
    hidden: matching.length <= most,
    textContent: `List more (${matching.length - most} left)`,
    onclick: () => list(section, most * 4),
  });
}

// Gives each node a row, level with the first of those that hang from it.
function layOut(heads) {
  const rows = new Map();
  const free = [0, 0, 0, 0];
  const place = (node, lowest) => {
    if (rows.has(node)) return;
    const row = Math.max(lowest, free[node.column]);
    rows.set(node, row);
    free[node.column] = row + 1;
    if (node.column > 0) node.below.forEach((lower) => place(lower, row));
  };
  for (const head of heads) {
    const row = Math.max(...free.slice(1));
    head.above.forEach((broker) => place(broker, row));
    place(head, row);
  }
  return [rows, Math.max(...free)];
}

function shape(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const pair of Object.entries(attributes)) element.setAttribute(...pair);
  element.append(...children);
  return element;
}

function box(node, [x, y]) {
  const name = node.name.length > 30 ? `${node.name.slice(0, 12)}…${node.name.slice(-17)}` : node.name;
  const group = shape(
    "g",
    { class: `node ${node.tone ?? ""}`, transform: `translate(${x} ${y})` },
    shape("title", {}, node.key),
    shape("rect", { width: WIDTH, height: HEIGHT, rx: 5 }),
    shape("text", { x: 8, y: 14 }, name),
    shape("text", { x: 8, y: 28, class: "label" }, node.label ?? "unchanged"),
  );
  return node.article ? shape("a", { href: `#${encodeURIComponent(node.key)}` }, group) : group;
}

function curve([x1, y1], [x2, y2], tone) {
  const [from, middle, level] = [x1 + WIDTH, (x1 + WIDTH + x2) / 2, HEIGHT / 2];
  const d = `M${from} ${y1 + level} C${middle} ${y1 + level} ${middle} ${y2 + level} ${x2} ${y2 + level}`;
  return shape("path", { d, class: tone ?? "" });
}

function draw() {
  const [rows, height] = layOut(families.slice(0, drawn));
  const at = (node) => [1 + node.column * COLUMN, TOP + rows.get(node) * ROW];
  const graph = byId("graph");
  graph.setAttribute("viewBox", `0 0 1000 ${TOP + height * ROW}`);
  graph.replaceChildren(
    ...HEADINGS.map((text, column) => shape("text", { x: 1 + column * COLUMN, y: 12, class: "heading" }, text)),
  );
  for (const node of rows.keys()) {
    const uppers = node.above.filter((upper) => rows.has(upper));
    graph.append(...uppers.map((upper) => curve(at(upper), at(node), node.tone)), box(node, at(node)));
  }
  byId("picture").hidden = families.length === 0;
  byId("more").hidden = families.length <= drawn;
  byId("more").textContent = `Draw more (${families.length - drawn} left)`;
}

byId("filters").hidden = false;
byId("filters").addEventListener("input", filter);
byId("more").addEventListener("click", () => {
  drawn *= 2;
  draw();
});
filter();
