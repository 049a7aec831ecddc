// A plan's runs, latest first.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/route.js";
import { count, figure, moment, spent } from "../lib/text.js";
import { elapsed, table } from "../parts/bits.js";
import { icon } from "../parts/icons.js";

/** @param {Run} run @returns {{icon: import("../parts/icons.js").Icon, words: string}} */
export function outcomeOf(run) {
  if (run.running) return { icon: "running", words: "Running" };
  if (!run.ended) return { icon: "blocked", words: "Cut off" };
  if (run.interrupted) return { icon: "cancelled", words: "Interrupted" };
  return run.failed > 0
    ? { icon: "quarantined", words: `${count(run.failed, "task")} failed` }
    : { icon: "verified", words: "Finished" };
}

/** When it ended, or was last heard of. @param {Run} run */
export const endOf = (run) => (run.running ? null : (run.ended ?? run.last_heard));

/** @type {View<{runs: Run[], has_older: boolean}>} */
export const runs = {
  section: "runs",
  reads: ["before"],
  load: ({ plan, before }) => get("runs", { plan, run: before }),
  title: () => "Runs",
  draw({ runs, has_older }, { plan, before }) {
    const rows = runs.map((run) => {
      const outcome = outcomeOf(run);
      const name = h("a.task-link", { href: link("run", { plan, run: run.number }) }, `Run ${run.number}`);
      return h(
        "tr",
        { key: run.number },
        h("td.subject", {}, icon(outcome.icon), h("div", {}, name, h("small", {}, moment(run.started)))),
        h("td.standing", {}, outcome.words),
        h("td.number.optional", {}, figure(run.attempts)),
        h("td.number.optional", {}, figure(run.verified)),
        h("td.number", {}, elapsed(run.started, endOf(run))),
        h("td.number.optional", {}, spent(run.usage)),
      );
    });
    const headings = [
      "Run",
      "Outcome.standing",
      "Attempts.number.optional",
      "Verified.number.optional",
      "Time.number",
      "Cost.number.optional",
    ];
    return [
      h(
        "div.page-head",
        {},
        h("h1", {}, "Runs"),
        h("div.actions", {}, before && h("a.button", { href: link("runs", { plan }) }, "Latest")),
      ),
      h(
        "div.panel",
        {},
        runs.length ? table(headings, rows) : h("p.blank", {}, "No run has made an attempt yet."),
        has_older && h("a.more", { href: link("runs", { plan, before: runs.at(-1)?.number }) }, "Older runs"),
      ),
    ];
  },
};
