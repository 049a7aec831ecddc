// What was asked, what was run, and what was not checked.

import { h } from "../lib/dom.js";
import { capital, count, duration, moment, spaced, spent } from "../lib/text.js";
import { prose, table } from "./bits.js";

/** @type {Record<string, string | undefined>} */
const TREES = {
  baseline: "the base",
  proof: "the builder's own folder",
  work: "its starting point",
  old_tests: "the result with the base's tests",
  knockout: "the base with the new tests",
};

/** @param {Details} details */
export function receipt(details) {
  const { usage, commit, base } = details;
  const tokens = usage.input_tokens + usage.output_tokens;
  /** @param {string[]} names */
  const codes = (names) => names.length > 0 && names.map((name) => [h("code", {}, name), " "]);
  /** @type {[string, Child][]} */
  const facts = [
    [
      "Work",
      details.work
        ? h("div.prompt", { tabindex: 0 }, details.work.replaceAll("\r\n", "\n").trim())
        : "None of its own: it joins its needs.",
    ],
    ["Done when", details.done_when && prose(details.done_when)],
    ["Misfire", details.misfire],
    ["Claims", details.criteria.length > 0 && bullets(details.criteria)],
    ["Judges", codes(details.judges)],
    ["Wrote with", codes(details.tools_called)],
    ["Commit", commit && [h("code", {}, commit.slice(0, 12)), base && [" on ", h("code", {}, base.slice(0, 12))]]],
    ["Built by", details.built_by],
    [
      "Spent",
      tokens > 0
        ? `${count(tokens, "token")}, ${usage.cost_usd ? spent(usage) : "with no reported cost"}`
        : spent(usage),
    ],
    ["Verified", details.verified_at && `${moment(details.verified_at)}${details.flaky ? ", with a flaky gate" : ""}`],
  ];
  return h(
    "div.receipt",
    {},
    !details.verified_at && h("p.quiet", {}, "Only verified work has a receipt. This is what is known so far."),
    h(
      "dl.facts",
      {},
      facts.map(([label, value]) => value && [h("dt", {}, label), h("dd", {}, value)]),
    ),
    details.unchecked.length > 0 && h("section.unchecked", {}, h("h2", {}, "Not checked"), bullets(details.unchecked)),
    details.evidence.length > 0 && evidence(details),
    details.tried.length > 0 && h("section.tried", {}, h("h2", {}, "Tried, to break it"), bullets(details.tried)),
  );
}

/** @param {string[]} items */
function bullets(items) {
  return h(
    "ul.bullets",
    {},
    items.map((item) => h("li", {}, prose(item))),
  );
}

/** @param {Details} details */
function evidence({ evidence, tree }) {
  const rows = evidence.map((run) => {
    const on = TREES[run.gate] ?? (run.tree === tree ? "the result" : "an earlier tree");
    const conditions = [
      run.result,
      `on ${on} (${run.tree.slice(0, 8)})`,
      `${run.conditions.cache} cache`,
      run.conditions.stated,
    ];
    return h(
      "tr",
      {},
      h("td.gate", {}, capital(spaced(run.gate))),
      h("td", {}, h("code", {}, run.command), h("small", {}, conditions.filter(Boolean).join(" · "))),
      h("td.number", {}, run.exit_status ?? "killed"),
      h("td.number.optional", {}, duration(run.duration_ms)),
    );
  });
  const places = new Set(evidence.map(({ conditions }) => `${conditions.machine}, sandbox: ${conditions.sandbox}`));
  return h(
    "section.runs",
    {},
    h("h2", {}, "Evidence"),
    table(["Gate.gate", "Command", "Exit.number", "Time.number.optional"], rows),
    h("small", {}, `Run on ${[...places].join("; ")}.`),
  );
}
