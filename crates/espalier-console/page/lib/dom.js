// Builds the page from plain descriptions, and changes only what differs, so focus, scrolling and selection last.
// Strings only ever become text nodes and attribute values.

import { plain } from "./text.js";

const SVG_TAGS = new Set(["svg", "g", "path", "circle", "rect", "line", "text"]);

/** @typedef {Record<string, any>} Props `key` names a child among its siblings, and `mount` gets the new element. */

export class Shape {
  /** @param {string} tag @param {Props} props @param {Child[]} children */
  constructor(tag, props, children) {
    this.tag = tag;
    this.props = props;
    this.children = children;
  }
}

/** @type {WeakMap<Node, Shape>} */
const drawn = new WeakMap();

/** @param {string} selector a tag with any classes, as in `div.card.wide` @param {Props} [props] @param {Child[]} children */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  if (props.class) classes.push(props.class);
  return new Shape(tag, classes.length ? { ...props, class: classes.join(" ") } : props, children);
}

/** Makes the children of `parent` match `children`. @param {Element} parent @param {Child} children */
export function render(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (let node = parent.lastChild; node; node = node.previousSibling) {
    const kind = node instanceof Text ? "text" : kindOf(drawn.get(node));
    const nodes = spare.get(kind) ?? [];
    spare.set(kind, nodes);
    nodes.push(node);
  }
  const wanted = flatten(children, []).map((child) => {
    if (child instanceof Element) return child;
    if (child instanceof Shape)
      return update(/** @type {Element | undefined} */ (spare.get(kindOf(child))?.pop()), child);
    const node = /** @type {Text} */ (spare.get("text")?.pop() ?? new Text());
    const text = plain(String(child));
    // Appending keeps what the reader has selected in a transcript that grows.
    if (!text.startsWith(node.data)) node.data = text;
    else if (text.length > node.length) node.appendData(text.slice(node.length));
    return node;
  });
  /** @type {Set<Node>} */
  const kept = new Set(wanted);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Shape | undefined} shape */
function kindOf(shape) {
  return shape ? `${shape.tag} ${shape.props.key ?? shape.props.class?.split(" ")[0]}` : "";
}

/** @param {Child} child @param {Child[]} into */
function flatten(child, into) {
  if (Array.isArray(child)) for (const inner of child) flatten(inner, into);
  else if (child || child === 0) into.push(child);
  return into;
}

/** @param {Element | undefined} existing @param {Shape} shape */
function update(existing, shape) {
  const element = existing ?? create(shape.tag);
  const before = drawn.get(element);
  if (before === shape) return element;
  drawn.set(element, shape);
  render(element, shape.children);
  for (const name in { ...before?.props, ...shape.props }) {
    if (shape.props[name] !== before?.props[name]) set(element, name, shape.props[name]);
  }
  if (!existing && shape.props.mount) queueMicrotask(() => shape.props.mount(element));
  return element;
}

/** @param {string} tag */
function create(tag) {
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

/** @param {any} element @param {string} name @param {any} value */
function set(element, name, value) {
  if (name === "key" || name === "mount") return;
  if (name === "style") {
    for (const property in value) element.style.setProperty(property, value[property]);
  } else if (name.startsWith("on") || name === "value") {
    if (element[name] !== value) element[name] = value ?? null;
  } else if (value === undefined || value === null || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : plain(String(value)));
  }
}

/** Asks for the page to be drawn again, after a change to something that a view remembers. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}
