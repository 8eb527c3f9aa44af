"use strict";

// Elements are built from nodes and text, never from markup, so a name cannot become anything but text.

const SETTINGS = JSON.parse(document.getElementById("settings").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const muted = (...children) => h("p", { class: "muted" }, children);

const figure = (value, digits = 2) => (value == null ? "–" : value.toFixed(digits));

const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

function select(label, options, chosen, choose) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  const onchange = (event) => choose(options[event.target.selectedIndex][0]);
  return h("label", { class: "field" }, h("span", {}, label), h("select", { onchange, "data-focus": label }, items));
}

function scrollingTable(label, kind, head, rows) {
  const table = h("table", { class: kind }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows));
  return h("div", { class: "scroll", role: "region", "aria-label": label, tabindex: 0 }, table);
}

// Replaces a node's content, leaving the keyboard's focus and the sideways scrolling where they were.
function redraw(node, ...children) {
  const focus = node.contains(document.activeElement) && document.activeElement.dataset.focus;
  const scrolled = [...node.querySelectorAll(".scroll")].map((region) => region.scrollLeft);
  node.replaceChildren();
  fill(node, {}, children);
  node.querySelectorAll(".scroll").forEach((region, index) => (region.scrollLeft = scrolled[index] ?? 0));
  if (focus) node.querySelector(`[data-focus="${CSS.escape(focus)}"]`)?.focus({ preventScroll: true });
}
