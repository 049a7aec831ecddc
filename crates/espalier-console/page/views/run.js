// One run: what set its length, and where its time and money went.

import { get, now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { between, compact, count, duration, figure, moment, spaced, spent } from "../lib/text.js";
import { stop } from "../parts/actions.js";
import { elapsed, meta, meter, notice, panel, prose, some, table, taskLink } from "../parts/bits.js";
import { icon } from "../parts/icons.js";
import { timeline } from "../parts/timeline.js";
import { endOf, outcomeOf } from "./runs.js";

/** @type {[Party, string][]} */
const PARTIES = [
  ["agent", "Agents"],
  ["gates", "Gates"],
  ["espalier", "Espalier"],
];

/** @type {View<RunReport>} */
export const run = {
  section: "runs",
  reads: ["run"],
  staleAfterMs: 2000,
  grows: true,
  load: ({ plan, run }) => get("run", { plan, run }),
  title: (run) => `Run ${run.number}`,
  draw(run, params) {
    const [outcome, end] = [outcomeOf(run), endOf(run)];
    return [
      h(
        "div.page-head",
        {},
        h(
          "div",
          {},
          h("h1", {}, icon(outcome.icon), `Run ${run.number}`),
          meta(
            h("strong", { class: `is-${outcome.icon}` }, outcome.words),
            `Began ${moment(run.started)}`,
            `${count(run.jobs, "job")} at a time`,
          ),
        ),
        h("div.actions", {}, run.running && stop(params.plan)),
      ),
      run.left_out > 0 &&
        notice(
          "plain",
          "info",
          `The critical path, the time split and all below cover the latest ${count(run.attempts - run.left_out, "attempt")}.`,
        ),
      h(
        "dl.panel.figures",
        {},
        stat("Time", elapsed(run.started, end), `${duration(run.critical_ms)} on the critical path`),
        stat("Verified", figure(run.verified), `in ${count(run.attempts, "attempt")}`),
        stat("Cost", spent(run.usage) || "–", tokensOf(run.usage) ? `${tokensOf(run.usage)} tokens` : "none reported"),
        split(run.split),
      ),
      run.lanes.length > 0 && timeline(run, end ? Date.parse(end) : now(), params),
      h(
        "div.pair",
        {},
        costs("Cost by task", "Task", run.by_task, (name) => taskLink(params.plan, name)),
        h(
          "div.side",
          {},
          costs("Cost by agent", "Agent", run.by_agent, (name) => name),
          health(run.notes),
        ),
      ),
    ];
  },
};

/** @param {Usage} usage */
const tokensOf = ({ input_tokens, output_tokens }) =>
  input_tokens + output_tokens ? compact(input_tokens + output_tokens) : "";

/** @param {string} label @param {Child} value @param {string} detail */
function stat(label, value, detail) {
  return h("div.stat", {}, h("dt", {}, label), h("dd", {}, h("strong", {}, value), h("small", {}, detail)));
}

/** @param {RunReport["split"]} split */
function split(split) {
  const total = split.agent + split.gates + split.espalier || 1;
  const keys = PARTIES.map(([party, label]) =>
    h(
      "span",
      {},
      h("span.swatch", { class: `fill-${party}` }),
      `${label} `,
      h("b", {}, duration(split[party])),
      ` ${Math.round((100 * split[party]) / total)}%`,
    ),
  );
  return h(
    "div.split",
    {},
    h("dt", {}, "Time in attempts"),
    h("dd", {}, meter(PARTIES.map(([party]) => [party, split[party]])), h("div.legend", {}, keys)),
  );
}

/** @param {string} title @param {string} noun @param {Cost[]} costs @param {(name: string) => Child} label */
function costs(title, noun, costs, label) {
  const [shown, more] = some(title, costs, 10);
  const rows = shown.map((cost) =>
    h(
      "tr",
      { key: cost.name },
      h("td", {}, label(cost.name)),
      h("td.number.optional", {}, figure(cost.attempts)),
      h("td.number", {}, duration(cost.ms)),
      h("td.number.optional", {}, tokensOf(cost.usage) || "–"),
      h("td.number", {}, spent({ ...cost.usage, unpriced_tokens: 0 }) || "–"),
    ),
  );
  const headings = [noun, "Attempts.number.optional", "Time.number", "Tokens.number.optional", "Cost.number"];
  return costs.length > 0 && panel(title, null, table(headings, rows), more);
}

/** @param {Note} note @returns {[import("../parts/icons.js").Icon, string]} */
function reading(note) {
  switch (note.event) {
    case "paused":
      return [
        "paused",
        `${note.vendor} was paused for ${duration(Math.round(between(note.time, note.until) / 1000) * 1000)} (${spaced(note.reason)}). ${note.message}`,
      ];
    case "observed":
      return note.trouble
        ? ["blocked", note.trouble]
        : ["verified", `The source reports ${count(note.items, "item")}.`];
    default:
      return [note.event === "warning" ? "blocked" : "info", note.message];
  }
}

/** @param {Note[]} notes */
function health(notes) {
  const [shown, more] = some("notes", notes, 6);
  const rows = shown.map((note) => {
    const [name, words] = reading(note);
    return h(
      "li",
      {},
      icon(name),
      h("div", {}, note.task && `${note.task}: `, prose(words)),
      h("small", {}, moment(note.time)),
    );
  });
  const body = notes.length
    ? h("ul.notes", {}, rows)
    : h("p.blank", {}, "No provider was paused, and nothing else went wrong around the work.");
  return panel("Providers and source", null, body, more);
}
