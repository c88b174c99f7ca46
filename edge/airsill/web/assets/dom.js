// Building elements. A string always becomes text, never markup.

export const $ = (id) => document.getElementById(id);

/** h("p.note", "text"), or h("a", {href}, child). Children that are false or null are left out. */
export const h = (name, ...parts) => build((tag) => document.createElement(tag), name, parts);
export const svg = (name, ...parts) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), name, parts);

function build(create, name, parts) {
  const [tag, ...classes] = name.split(".");
  const element = create(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const part of parts.flat(Infinity).filter(Boolean)) {
    if (typeof part === "string" || part instanceof Node) element.append(part);
    else for (const [key, value] of Object.entries(part)) set(element, key, value);
  }
  return element;
}

function set(element, key, value) {
  if (key === "style") Object.assign(element.style, value);
  else element.setAttribute(key, value);
}

/** Bring an element's content up to date, and keep its focus, selection and scroll position. */
export function fill(element, ...children) {
  patch(element, h("div", children));
}

function patch(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
  wanted.forEach((node, index) => {
    const there = old.childNodes[index];
    if (!there) old.append(node);
    else if (there.isEqualNode(node)) return;
    else if (there.nodeName !== node.nodeName || !node.attributes) there.replaceWith(node);
    else {
      copyAttributes(there, node);
      patch(there, node);
    }
  });
}

function copyAttributes(to, from) {
  // Whether a <details> is open is the visitor's choice.
  const gone = to.getAttributeNames().filter((name) => name !== "open" && !from.hasAttribute(name));
  for (const name of gone) to.removeAttribute(name);
  for (const { name, value } of from.attributes) {
    if (to.getAttribute(name) === value) continue;
    if (name === "style") to.style.cssText = value;
    else to.setAttribute(name, value);
    if (name === "value" && to.value !== value) to.value = value;
  }
}

// Each tone has a shape of its own, so that colour is never the only sign.
const RING = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13";
const TICK = `${RING}M5 8.3l2 2l4-4.4`;
const SHAPES = {
  critical: "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3zM8 4.6v4M8 11.3v.1",
  exceeded: "M8 1.8L14.8 14H1.2zM8 6.4v3M8 11.7v.1",
  attention: "M8 1l7 7l-7 7l-7-7zM8 5v3.4M8 10.9v.1",
  stale: `${RING}M3.5 12.5l9-9`,
  unknown: `${RING}M6.1 6.3a1.9 1.9 0 1 1 2.8 1.7Q8 8.4 8 9.2M8 11.5v.1`,
  off_duty: `${RING}M6.4 5.6v4.8M9.6 5.6v4.8`,
  on_track: TICK,
  within: TICK,
};

export const icon = (tone) =>
  tone in SHAPES &&
  svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: SHAPES[tone] }));
export const toneOf = ({ standing, critical }) => (critical ? "critical" : standing);
export const badge = (tone, text) => h(`span.badge.${tone}`, icon(tone), text);
export const card = (kind, title, ...body) => h(`section.card.${kind}`, h("h2", title), body);
export const heading = (text) => h("h1", { tabindex: -1 }, h("bdi", text));
/** One line of a list: a name, some small print and something at its end. */
export const line = (name, text, end) => h("li", h("div", h("b", name), h("small", text)), end);
