// One task: why it stands as it does, what to do next, and all that its attempts left.

import { get, now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/route.js";
import { capital, count, duration, moment, spaced, spent, uncoloured } from "../lib/text.js";
import { taskActions } from "../parts/actions.js";
import {
  command,
  dating,
  elapsed,
  isActive,
  isAsking,
  meta,
  panel,
  prose,
  some,
  standing,
  taskLink,
  verdictOf,
} from "../parts/bits.js";
import { changes } from "../parts/changes.js";
import { icon } from "../parts/icons.js";
import { receipt } from "../parts/receipt.js";
import { transcript } from "../parts/transcript.js";

/** @type {Record<Cause, string>} */
const BLAME = {
  work: "What was built did not pass.",
  plan: "The task cannot be done or judged as it is written. No attempt was spent.",
  provider: "The agent's service was not available. No attempt was spent.",
  system: "Something went wrong on this machine. No attempt was spent.",
  operator: "A person decided this.",
};

/** @type {View<Story>} */
export const task = {
  section: "tasks",
  reads: ["task"],
  grows: true,
  load: ({ plan, task }) => get("task", { plan, task }),
  title: ({ card }) => `${card.id} is ${card.state}`,
  draw(story, params) {
    const { card, details, climbs } = story;
    const climb = climbs.find((it) => !it.ended || Date.parse(it.ended) > Number(params.attempt)) ?? climbs.at(-1);
    return [
      h(
        "div.page-head",
        {},
        h(
          "div",
          {},
          h("h1", {}, icon(card.state), h("span", {}, card.id, card.title && h("span.quiet", {}, ` ${card.title}`))),
          meta(
            h("strong", { class: `is-${card.state}` }, standing(card)),
            card.attempts > 0 && count(card.attempts, "attempt"),
            spent(card),
            card.branch && h("code", {}, card.branch),
            /^https?:\/\//.test(card.pull_request ?? "") &&
              h("a", { href: card.pull_request, rel: "noreferrer" }, "Pull request"),
          ),
        ),
        h("div.actions", {}, taskActions(params.plan, card, story.target)),
      ),
      explanation(story, params),
      h(
        "div.columns",
        {},
        h(
          "div.side",
          {},
          climb && attempts(climbs, climb, params),
          neighbours("Needs", story.needs, params.plan),
          neighbours("Needed by", story.needed_by, params.plan),
        ),
        evidence(details, climb, params),
      ),
    ];
  },
};

/** A link names an attempt by a moment before its end, as several may share a number. @param {Climb} climb */
const attemptKey = (climb) => Date.parse(climb.started);

/** @param {Story} story @returns {string} */
function summary({ card, details, target }) {
  if (card.state === "landed") return `Its work passed every gate, and is on \`${target}\`.`;
  if (card.state === "verified") return `Its work passed every gate${details.flaky ? ", though one was flaky" : ""}.`;
  if (card.state === "draining")
    return "Its item has changed or gone. The attempt may finish its turn, but will publish nothing.";
  return card.state === "ready"
    ? "Nothing that it needs is missing, so it starts when a job is free."
    : "It waits for its needs.";
}

/** @param {Story} story @param {Params} params */
function explanation(story, params) {
  const { card, details } = story;
  if (card.state === "running" && !card.message) return null;
  const message = card.state === "draining" ? null : card.message;
  const [first, ...rest] = uncoloured(message ?? summary(story))
    .trim()
    .split("\n");
  const detail = rest.join("\n").replace(/^\n+/, "");
  const gaps = details.unchecked.length;
  return h(
    "section.explanation",
    { class: `state-${isAsking(card) ? "blocked" : card.state}`, "aria-label": "Why" },
    h("p.lead", {}, message && dating(card), prose(first)),
    detail && !isActive(card) && particulars(card, detail),
    h(
      "dl.facts",
      {},
      card.cause &&
        !isAsking(card) && [
          h("dt", {}, "Cause"),
          h(
            "dd",
            {},
            h("strong", {}, `The ${card.cause}. `),
            card.reason === "held" || card.reason === "gone" ? "The source says so." : BLAME[card.cause],
          ),
        ],
      gaps > 0 && [
        h("dt", {}, "Still open"),
        h(
          "dd",
          {},
          h("a", { href: link("task", { ...params, tab: "receipt" }) }, `${count(gaps, "thing")} that nothing checked`),
        ),
      ],
      nextStep(card),
    ),
  );
}

/** What follows a message's first line: advice, a patch, or output whose end matters most. @param {Card} card @param {string} text */
function particulars({ cause, reason }, text) {
  if (cause !== "work" && reason !== "setup" && text.split("\n").length <= 3) return h("p.advice", {}, prose(text));
  const mount = (/** @type {Element} */ box) => /^@@ /m.test(text) || box.scrollTo(0, box.scrollHeight);
  return h("pre", { key: text, tabindex: 0, mount }, text);
}

/** Whoever reads this has already taken the steps `show` and `log`. @param {Card} card */
function nextStep(card) {
  const isQueued = card.next === "espalier status";
  if (!card.next || (isActive(card) && !isAsking(card)) || (isQueued && card.cause !== "provider")) return null;
  /** @type {Child} */
  let step = isQueued ? "It starts again by itself when the pause ends. Retry tries it at once." : command(card.next);
  if (card.allow.length > 0)
    step = ["Read the changes. Allow them if they are right, or else retry with a note. ", step];
  else if (card.next.startsWith("espalier show") && card.state === "quarantined")
    step = "Read the transcript, then retry with a note or with a fix of your own.";
  else if (card.next.startsWith("espalier show") && card.state === "blocked")
    step = "Edit the task in the plan, then run the plan again.";
  return [h("dt", {}, "Next"), h("dd", {}, step)];
}

/** @param {Climb[]} climbs @param {Climb} chosen @param {Params} params */
function attempts(climbs, chosen, params) {
  const rows = [...climbs].reverse().map((climb) => {
    const verdict = verdictOf(climb);
    const href = link("task", { ...params, tab: "transcript", attempt: attemptKey(climb) });
    return h(
      "li",
      { key: climb.transcript ?? climb.started },
      h(
        "a.attempt",
        { href, "aria-current": climb === chosen ? "true" : null, title: `Began ${moment(climb.started)}` },
        icon(verdict.icon),
        h("strong", {}, `Attempt ${climb.number}`),
        elapsed(climb.started, climb.ended),
        h("small", {}, [verdict.words, climb.agent, spent(climb.usage)].filter(Boolean).join(" · ")),
      ),
      climb === chosen && ladder(climb),
    );
  });
  const [shown, more] = some("attempts", rows, Math.max(8, climbs.length - climbs.indexOf(chosen)));
  return panel("Attempts", null, h("ol.attempts", {}, shown), more);
}

/** @param {Climb} climb */
function ladder(climb) {
  /** @param {Step} step */
  const length = (step) => step.ms ?? Math.max(0, now() - Date.parse(step.started));
  const longest = Math.max(1, ...climb.steps.map(length));
  const mark = () => icon(verdictOf(climb).icon, "ended here");
  const rows = climb.steps.map((step) =>
    h(
      "li",
      {},
      step.failed ? mark() : step.ms === null ? icon("running", "running") : icon("check", "done"),
      capital(spaced(step.rung)),
      h(
        "span.share",
        {},
        h("span", { class: `fill-${step.party}`, style: { width: `${(100 * length(step)) / longest}%` } }),
      ),
      step.ms === null ? elapsed(step.started, null) : h("span.elapsed", {}, duration(step.ms)),
    ),
  );
  const isOffLadder = climb.reason && !climb.steps.some((step) => step.failed);
  return h(
    "ol.ladder",
    { "aria-label": "Ladder" },
    rows,
    isOffLadder && h("li", {}, mark(), capital(spaced(climb.reason ?? ""))),
  );
}

/** @param {string} title @param {Entry[]} entries @param {string} plan */
function neighbours(title, entries, plan) {
  const [shown, more] = some(title, entries, 8);
  const rows = shown.map((entry) =>
    h("li", { key: entry.id }, icon(entry.state), taskLink(plan, entry.id), h("small", {}, entry.state)),
  );
  return entries.length > 0 && panel(title, null, h("ul.neighbours", {}, rows), more);
}

/** @param {Details} details @param {Climb | undefined} climb @param {Params} params */
function evidence(details, climb, params) {
  const { plan, task = "" } = params;
  /** @type {Record<string, () => Child>} */
  const contents = {
    transcript: () =>
      climb?.transcript
        ? transcript({ plan, task, transcript: climb.transcript }, !climb.ended)
        : h("p.blank", {}, climb ? "This attempt has no transcript. It may have been cleaned." : "It has not run yet."),
    changes: () => changes(plan, details),
    receipt: () => receipt(details),
  };
  const names = Object.keys(contents);
  const tab = names.find((name) => name === params.tab) ?? (climb?.transcript ? "transcript" : "receipt");
  const tabs = names.map((name) =>
    h(
      "a",
      { href: link("task", { ...params, tab: name }), "aria-current": name === tab ? "page" : null },
      capital(name),
    ),
  );
  return h("div.panel.evidence", {}, h("nav.tabs", { "aria-label": "About this task" }, tabs), contents[tab]());
}
