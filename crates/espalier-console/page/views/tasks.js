// One plan at a glance: what needs you, then every task, as a graph or a list.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amend, link } from "../lib/route.js";
import { capital, count, figure, headline, moment, spaced, spent } from "../lib/text.js";
import { planActions } from "../parts/actions.js";
import {
  command,
  dating,
  elapsed,
  isAsking,
  meta,
  meter,
  needsYou,
  notice,
  panel,
  prose,
  some,
  standing,
  table,
  taskLink,
} from "../parts/bits.js";
import { graph } from "../parts/graph.js";
import { icon } from "../parts/icons.js";

/** @type {State[]} As a list is sorted. */
const URGENCY = [
  "quarantined",
  "blocked",
  "running",
  "draining",
  "verified",
  "ready",
  "waiting",
  "cancelled",
  "skipped",
  "landed",
];
/** @type {State[]} As a progress bar fills. */
const PROGRESS = [
  "landed",
  "verified",
  "skipped",
  "quarantined",
  "blocked",
  "cancelled",
  "running",
  "draining",
  "ready",
  "waiting",
];
/** Larger plans open as a list, and the largest are only ever one. */
const GRAPH = { usual: 200, most: 3000 };

/** @type {View<Board>} */
export const tasks = {
  section: "tasks",
  reads: [],
  load: ({ plan }) => get("board", { plan }),
  title(board) {
    const waiting = board.cards.filter(needsYou).length;
    return `${waiting ? `(${waiting}) ` : ""}${board.plan}`;
  },
  draw: (board, params) => [
    h(
      "div.page-head",
      {},
      h(
        "div",
        {},
        h("h1", {}, headline(board.goal || board.plan)),
        meta(
          board.running ? [icon("running"), board.is_workflow ? "Watching" : "Running"] : "Not running",
          count(board.cards.length, board.is_workflow ? "item" : "task"),
          ["Builds on ", h("code", {}, board.target)],
          spent(board.usage) && `${spent(board.usage)} spent`,
        ),
      ),
      h("div.actions", {}, planActions(params.plan, board)),
    ),
    holdUps(board),
    attention(params.plan, board.cards.filter(needsYou)),
    board.cards.length ? everyTask(board, params) : h("p.panel.blank", {}, "The source reports no items."),
  ],
};

/** @param {Board} board */
function holdUps(board) {
  const resume = !board.running && board.cards.find((card) => card.state === "ready")?.next;
  return [
    board.trouble &&
      notice(
        "bad",
        "blocked",
        h("strong", {}, "The source is in trouble, so these are its last known items. "),
        prose(board.trouble),
      ),
    Object.entries(board.paused)
      .sort()
      .map(([vendor, until]) =>
        notice(
          "warn",
          "paused",
          h("strong", {}, `${vendor} is paused until ${moment(until)}. `),
          "Its tasks wait, and spend no attempts. Retry one to try at once.",
        ),
      ),
    resume && notice("plain", "info", "Some tasks are ready, but nothing is running. To continue: ", command(resume)),
  ];
}

/** @param {string} plan @param {Card[]} cards */
function attention(plan, cards) {
  if (!cards.length) return null;
  const [shown, more] = some("attention", cards, 3);
  const rows = shown.map((card) =>
    h(
      "li",
      { key: card.id },
      h(
        "a",
        { href: link("task", { plan, task: card.id }) },
        icon(card.state, capital(card.state)),
        h("strong", {}, card.id),
        h("span.why", {}, prose(headline(card.message ?? ""))),
        h("span.tag", {}, isAsking(card) ? card.next : `${spaced(card.reason ?? "")}, caused by the ${card.cause}`),
      ),
    ),
  );
  return panel("Needs you", h("span.badge", {}, figure(cards.length)), h("ul.attention", {}, rows), more);
}

/** @param {Board} board @param {Params} params */
function everyTask({ cards, is_workflow }, params) {
  const canDraw = cards.length <= GRAPH.most;
  const prefersList = is_workflow || cards.length > GRAPH.usual || innerWidth <= 700;
  const form = canDraw ? (params.as ?? (prefersList ? "list" : "graph")) : "list";
  const words = (params.find ?? "").toLowerCase().split(/\s+/);
  const matches = cards.filter((card) => {
    const text = [card.id, card.title, standing(card)].join(" ").toLowerCase();
    return (!params.state || card.state === params.state) && words.every((word) => text.includes(word));
  });
  /** @type {[State, number][]} */
  const counts = PROGRESS.map((state) => [state, cards.filter((card) => card.state === state).length]);
  const chips = counts
    .filter(([state, number]) => number > 0 || state === params.state)
    .map(([state, number]) => {
      const isOn = params.state === state;
      const onclick = () => amend({ ...params, state: isOn ? null : state });
      return h(
        "button.chip",
        { key: state, type: "button", "aria-pressed": isOn, onclick },
        icon(state),
        h("strong", {}, figure(number)),
        ` ${state}`,
      );
    });
  const forms = ["graph", "list"].map((as) =>
    h("button", { type: "button", "aria-pressed": as === form, onclick: () => amend({ ...params, as }) }, capital(as)),
  );
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) => amend({ ...params, find: target.value });
  return h(
    "section.panel.board",
    { "aria-label": "Tasks" },
    h(
      "div.toolbar",
      {},
      h("div.chips", { role: "group", "aria-label": "Filter by state" }, chips),
      h("input", {
        type: "search",
        placeholder: "Filter tasks",
        "aria-label": "Filter tasks",
        value: params.find ?? "",
        oninput,
      }),
      canDraw && h("div.segments", { role: "group", "aria-label": "Show as" }, forms),
    ),
    meter(counts),
    form === "graph" ? graph(params.plan, cards, matches) : list(params.plan, matches),
  );
}

/** @param {string} plan @param {Card[]} cards */
function list(plan, cards) {
  if (!cards.length) return h("p.blank", {}, "No task passes this filter.");
  const sorted = [...cards].sort((a, b) => URGENCY.indexOf(a.state) - URGENCY.indexOf(b.state));
  const [shown, more] = some("tasks", sorted, 100);
  const rows = shown.map((card) =>
    h(
      "tr",
      { key: card.id },
      h(
        "td.subject",
        {},
        icon(card.state),
        h(
          "div",
          {},
          taskLink(plan, card.id),
          card.title && ` ${card.title}`,
          card.message && h("small", {}, dating(card), prose(headline(card.message))),
        ),
      ),
      h("td.standing", {}, standing(card)),
      h("td.number.optional", {}, card.attempts || ""),
      h("td.number.optional", {}, elapsed(card.started, card.ended)),
      h("td.number.optional", {}, spent(card)),
    ),
  );
  return [
    table(["Task", "State.standing", "Attempts.number.optional", "Time.number.optional", "Cost.number.optional"], rows),
    more,
  ];
}
