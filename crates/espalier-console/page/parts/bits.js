// Small pieces that several views share.

import { now } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { link } from "../lib/route.js";
import { between, capital, duration, figure, spaced, uncoloured } from "../lib/text.js";
import { icon } from "./icons.js";

/** @param {Entry} entry */
export const isActive = (entry) => entry.state === "running" || entry.state === "draining";
/** Its agent in tmux waits for a person. @param {Entry} entry */
export const isAsking = (entry) => isActive(entry) && entry.reason === "needs_person";
/** @param {Entry} entry */
export const needsYou = (entry) => entry.state === "quarantined" || entry.state === "blocked" || isAsking(entry);
/** A message on a task that is running again is of its last attempt. @param {Entry} entry */
export const dating = (entry) => isActive(entry) && !isAsking(entry) && "Last time: ";

/** A task's state, with its rung or its reason. @param {Card} card */
export function standing(card) {
  if (isAsking(card)) return "Waits for you";
  const detail = isActive(card) ? card.rung : card.reason !== card.state && card.reason;
  return capital(card.state) + (detail ? ` · ${spaced(detail)}` : "");
}

/** @param {Climb} climb @returns {{icon: import("./icons.js").Icon, words: string}} */
export function verdictOf(climb) {
  if (!climb.ended) return { icon: "running", words: "Running" };
  if (climb.verified) return { icon: "verified", words: "Verified" };
  if (!climb.reason) return { icon: "cancelled", words: "Cut off" };
  if (climb.cause === "operator") return { icon: "cancelled", words: capital(spaced(climb.reason)) };
  if (climb.cause === "provider") return { icon: "paused", words: `Paused · ${spaced(climb.reason)}` };
  return { icon: climb.cause === "work" ? "quarantined" : "blocked", words: `Failed · ${spaced(climb.reason)}` };
}

/** @param {string} plan @param {string} task @param {Child} [label] */
export function taskLink(plan, task, label = task) {
  return h("a.task-link", { href: link("task", { plan, task }) }, label);
}

/** @param {string} since */
const runningFor = (since) => duration(Math.floor((now() - Date.parse(since)) / 1000) * 1000).replace(/^0ms/, "0s");

/** How long something took. With no end, it keeps counting. @param {string | null} started @param {string | null} ended */
export function elapsed(started, ended) {
  if (!started) return null;
  return h(
    "span.elapsed",
    { "data-since": !ended && started },
    ended ? duration(between(started, ended)) : runningFor(started),
  );
}

export function tickClocks() {
  for (const clock of document.querySelectorAll("[data-since]")) {
    clock.textContent = runningFor(clock.getAttribute("data-since") ?? "");
  }
}

/** A message of Espalier's, in which backquotes mark code. @param {string} message */
export function prose(message) {
  return uncoloured(message)
    .split(/`([^`\n]+)`/)
    .map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

/** Short facts on one line. @param {Child[]} facts */
export function meta(...facts) {
  return h(
    "p.meta",
    {},
    facts.filter(Boolean).map((fact) => h("span", {}, fact)),
  );
}

/** @param {import("./icons.js").Icon} name @param {string} label @param {(event: Event) => void} onclick */
export function iconButton(name, label, onclick) {
  return h("button.icon-button", { type: "button", "aria-label": label, title: label, onclick }, icon(name));
}

let copied = "";

/** A command to type, and a button that copies it. @param {string} text */
export function command(text) {
  /** @param {string} now */
  const show = (now) => {
    copied = now;
    redraw();
  };
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    show(text);
    setTimeout(() => show(""), 1500);
  };
  const button = copied === text ? iconButton("check", "Copied", copy) : iconButton("copy", "Copy the command", copy);
  return h("span.command", {}, h("code", {}, text), button);
}

/** @param {"bad" | "warn" | "plain"} tone @param {import("./icons.js").Icon} name @param {Child[]} children */
export function notice(tone, name, ...children) {
  return h("div.notice", { class: tone }, icon(name), h("div", {}, children));
}

/** @param {string} title @param {Child[]} children */
export function empty(title, ...children) {
  return h("div.empty", {}, h("h1", {}, title), children);
}

/** @param {{message: string, next?: string}} trouble */
export function problem({ message, next }) {
  return empty(
    "This cannot be shown",
    h("p", {}, prose(`${capital(message)}.`)),
    next && h("p", {}, prose(`Next: ${next}`)),
    h("a", { href: "#/" }, "Go to the tasks"),
  );
}

/** @param {string} title @param {Child} aside @param {Child[]} children */
export function panel(title, aside, ...children) {
  return h(
    "section.panel",
    { key: title, "aria-label": title },
    h("div.panel-head", {}, h("h2", {}, title), aside),
    children,
  );
}

/** A bar in proportional parts. Whoever draws it gives the figures as text too. @param {[kind: string, amount: number][]} parts */
export function meter(parts) {
  const shown = parts.filter(([, amount]) => amount > 0);
  return h(
    "div.meter",
    { "aria-hidden": true },
    shown.map(([kind, amount]) => h("span", { key: kind, class: `fill-${kind}`, style: { "flex-grow": amount } })),
  );
}

/** Each heading may name its column's class, as in `Cost.number`. @param {string[]} headings @param {Child} rows */
export function table(headings, rows) {
  const cells = headings
    .map((it) => it.split("."))
    .map(([name, ...classes]) => h("th", { class: classes.join(" "), scope: "col" }, name));
  return h("table", {}, h("thead", {}, h("tr", {}, cells)), h("tbody", {}, rows));
}

/** @type {Map<string, number>} */
const limits = new Map();
addEventListener("hashchange", () => limits.clear());

/**
 * The first `step` of a long list, and a button for more.
 * @template T @param {string} name @param {T[]} items @param {number} step @returns {[T[], Child]}
 */
export function some(name, items, step) {
  const limit = limits.get(name) ?? step;
  const onclick = () => {
    limits.set(name, limit * 3);
    redraw();
  };
  const left = items.length - limit;
  const label = `Show ${figure(Math.min(left, limit * 2))} more${left > limit * 2 ? ` of ${figure(left)}` : ""}`;
  return [items.slice(0, limit), left > 0 && h("button.more", { type: "button", onclick }, label)];
}
