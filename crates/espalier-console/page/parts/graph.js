// The plan as a graph that can be scrolled, dragged, zoomed and walked with the arrow keys.

import { h, redraw } from "../lib/dom.js";
import { layout, NODE } from "../lib/layout.js";
import { link } from "../lib/route.js";
import { headline } from "../lib/text.js";
import { elapsed, iconButton, isActive, isAsking, needsYou, standing } from "./bits.js";
import { icon } from "./icons.js";

const ZOOM = { least: 0.05, far: 0.35, readable: 0.75, most: 1.5, step: 1.25 };

/** What outlasts a drawing, so that coming back from a task finds the graph as it was left. */
let kept = fresh("");
/** @type {Element[]} */
let lit = [];

/** @param {string} plan */
function fresh(plan) {
  /** @type {{left: number, top: number} | undefined} */
  let scroll;
  return { plan, shape: "", laid: layout([], 0), zoom: 0, current: "", found: "", scroll };
}

const scroller = () => /** @type {HTMLElement} */ (document.querySelector(".graph"));
/** @param {string} id @returns {HTMLElement | null} */
const nodeOf = (id) => document.querySelector(`.node[data-id="${CSS.escape(encodeURIComponent(id))}"]`);
/** @param {EventTarget | null} target */
const idAt = (target) => {
  const id = target instanceof Element && target.closest(".node")?.getAttribute("data-id");
  return id ? decodeURIComponent(id) : undefined;
};

/** @param {string} plan @param {Card[]} cards @param {Card[]} matches the tasks that pass the filter */
export function graph(plan, cards, matches) {
  if (kept.plan !== plan) kept = fresh(plan);
  const room = (document.querySelector("main")?.clientWidth ?? 0) - 52;
  const shape = JSON.stringify([room, cards.map((card) => [card.id, card.needs])]);
  if (shape !== kept.shape) Object.assign(kept, { shape, laid: layout(cards, room) });
  const { laid } = kept;
  const zoom = kept.zoom || Math.max(ZOOM.readable, Math.min(1, room / laid.width));
  if (!laid.nodes.has(kept.current)) kept.current = (cards.find(needsYou) ?? cards.find(isActive) ?? cards[0]).id;
  const found = matches.length < cards.length ? (matches[0]?.id ?? "") : "";
  if (found && found !== kept.found) queueMicrotask(() => reveal(found));
  kept.found = found;

  const [matching, active] = [new Set(matches), new Set(cards.filter(isActive).map((card) => card.id))];
  const edges = laid.edges.map(({ to, path }) => h("path.edge", { d: path, class: active.has(to) ? "flowing" : "" }));
  const size = { width: laid.width, height: laid.height };
  return h(
    "div.graph-frame",
    {},
    h(
      "div.graph",
      { role: "group", "aria-label": "The plan as a graph. The arrow keys move between tasks.", ...HANDLERS },
      h(
        "div.extent",
        { style: { width: `${laid.width * zoom}px`, height: `${laid.height * zoom}px` } },
        h(
          "div.canvas",
          {
            class: zoom < ZOOM.far ? "far" : "",
            style: { scale: zoom, "--node-width": `${NODE.width}px`, "--node-height": `${NODE.height}px` },
          },
          h("svg.edges", { ...size, "aria-hidden": true }, edges),
          cards.map((card) => node(plan, card, matching.has(card))),
        ),
      ),
    ),
    h(
      "div.zoom",
      {},
      iconButton("minus", "Zoom out", () => zoomTo(zoom / ZOOM.step)),
      iconButton("plus", "Zoom in", () => zoomTo(zoom * ZOOM.step)),
      iconButton("fit", "Fit the whole plan", () =>
        zoomTo(Math.min(1, scroller().clientWidth / laid.width, scroller().clientHeight / laid.height)),
      ),
    ),
  );
}

/** @param {string} plan @param {Card} card @param {boolean} isMatch */
function node(plan, card, isMatch) {
  const place = kept.laid.nodes.get(card.id);
  return h(
    "a.node",
    {
      key: card.id,
      class: `state-${isAsking(card) ? "blocked" : card.state}${isMatch ? "" : " passed-over"}`,
      href: link("task", { plan, task: card.id }),
      "data-id": encodeURIComponent(card.id),
      title: [card.id, card.title, card.message && headline(card.message)].filter(Boolean).join("\n"),
      "aria-description": card.needs.length > 0 ? `Needs ${card.needs.slice(0, 10).join(", ")}` : null,
      tabindex: card.id === kept.current ? 0 : -1,
      draggable: "false",
      style: { left: `${place?.x}px`, top: `${place?.y}px` },
    },
    icon(card.state),
    h("strong", {}, card.id, card.title && h("span.quiet", {}, ` ${card.title}`)),
    h("small", {}, standing(card)),
    elapsed(card.started, card.ended),
  );
}

/** Lights a task, its edges and the tasks at their ends. This is too frequent to draw the page for. @param {string} [id] */
function light(id) {
  for (const element of lit) element.removeAttribute("data-lit");
  lit = [];
  if (id === undefined) return;
  const paths = scroller().querySelectorAll(".edge");
  kept.laid.edges.forEach(({ from, to }, at) => {
    if (from === id || to === id) lit.push(paths[at], nodeOf(from === id ? to : from) ?? paths[at]);
  });
  lit.push(nodeOf(id) ?? scroller());
  for (const element of lit) element.setAttribute("data-lit", "");
}

/** @param {string} id */
function reveal(id) {
  const [box, frame] = [nodeOf(id)?.getBoundingClientRect(), scroller().getBoundingClientRect()];
  if (!box) return;
  if (box.left < frame.left || box.right > frame.right)
    scroller().scrollLeft += box.left - frame.left - (frame.width - box.width) / 2;
  if (box.top < frame.top || box.bottom > frame.bottom) scroller().scrollTop += box.top - frame.top - frame.height / 2;
}

/** Keeps the middle of the frame where it is. @param {number} zoom */
function zoomTo(zoom) {
  const frame = scroller();
  const across = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
  const down = (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight;
  kept.zoom = Math.min(ZOOM.most, Math.max(ZOOM.least, zoom));
  redraw();
  frame.scrollTo(
    across * frame.scrollWidth - frame.clientWidth / 2,
    down * frame.scrollHeight - frame.clientHeight / 2,
  );
}

/** The nearest task in that direction. Sideways, one that shares an edge comes first. @param {string} id @param {number[]} way */
function neighbour(id, [right, down]) {
  const { nodes, edges } = kept.laid;
  const from = nodes.get(id) ?? { x: 0, y: 0 };
  const linked = new Set(
    edges.filter((edge) => edge.from === id || edge.to === id).flatMap((edge) => [edge.from, edge.to]),
  );
  let [best, least] = [id, Infinity];
  for (const [other, { x, y }] of nodes) {
    const isThatWay = right ? (x - from.x) * right > 0 : x === from.x && (y - from.y) * down > 0;
    const distance = Math.hypot(x - from.x, y - from.y) + (right && !linked.has(other) ? 1e9 : 0);
    if (isThatWay && distance < least) [best, least] = [other, distance];
  }
  return best;
}

/** @type {Record<string, number[] | undefined>} */
const WAYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const HANDLERS = {
  /** @param {HTMLElement} frame */
  mount(frame) {
    if (kept.scroll) frame.scrollTo(kept.scroll);
    else reveal(kept.current);
    frame.addEventListener("focusin", ({ target }) => {
      kept.current = idAt(target) ?? kept.current;
      light(idAt(target));
    });
    frame.addEventListener("focusout", () => light());
  },
  onscroll() {
    kept.scroll = { left: scroller().scrollLeft, top: scroller().scrollTop };
  },
  /** @param {PointerEvent} event */
  onpointerover: (event) => light(idAt(event.target) ?? idAt(document.activeElement)),
  onpointerleave: () => light(idAt(document.activeElement)),
  /** @param {PointerEvent} event */
  onpointerdown(event) {
    const isOnScrollbar =
      event.target === scroller() &&
      (event.offsetX >= scroller().clientWidth || event.offsetY >= scroller().clientHeight);
    if (event.pointerType === "mouse" && idAt(event.target) === undefined && !isOnScrollbar)
      scroller().setPointerCapture(event.pointerId);
  },
  /** @param {PointerEvent} event */
  onpointermove(event) {
    if (event.pointerType === "mouse" && scroller().hasPointerCapture(event.pointerId))
      scroller().scrollBy(-event.movementX, -event.movementY);
  },
  /** @param {KeyboardEvent} event */
  onkeydown(event) {
    const [way, id] = [WAYS[event.key], idAt(event.target)];
    if (!way || id === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    nodeOf(neighbour(id, way))?.focus();
    redraw();
  },
};

addEventListener("resize", redraw);
