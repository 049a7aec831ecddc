// One experiment: each variant's pass rate with its interval, the comparisons, and every trial.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amend } from "../lib/route.js";
import { capital, compact, count, duration, figure, spaced, spent } from "../lib/text.js";
import { command, meta, notice, panel, prose, some, table } from "../parts/bits.js";
import { icon } from "../parts/icons.js";

/** @type {Record<Score, {icon: import("../parts/icons.js").Icon, words: string}>} */
const SCORES = {
  passed_first: { icon: "verified", words: "Passed" },
  passed_later: { icon: "verified", words: "Passed on a later attempt" },
  failed: { icon: "quarantined", words: "Failed" },
  withdrawn: { icon: "blocked", words: "Withdrawn" },
  open: { icon: "waiting", words: "No result yet" },
};

/** @param {number} share */
const percent = (share) => `${Math.round(share * 100)}%`;

/** @type {View<Evaluation>} */
export const evals = {
  section: "evals",
  reads: [],
  load: ({ plan }) => get("experiment", { plan }),
  title: () => "Eval",
  draw(it, params) {
    const facts = [count(it.cases, "case"), count(it.variants.length, "variant"), count(it.trials.length, "trial")];
    const names = it.variants.map((variant) => variant.name).join(" against ");
    return [
      h("div.page-head", {}, h("div", {}, h("h1", {}, names), meta(...facts))),
      notice("plain", it.winner ? "check" : "info", h("strong", {}, it.summary)),
      panel("Pass rate", h("span.legend", {}, "with its 95% interval"), chart(it)),
      panel("Figures", null, figures(it.variants)),
      it.open === 0 && it.comparisons.length > 0 && panel("Comparison", null, comparisons(it.comparisons)),
      it.left_out.length > 0 && panel("Left out", null, leftOut(it.left_out)),
      it.trials.length > 0 && trials(it, params),
    ];
  },
};

/** @param {Evaluation} it */
function chart(it) {
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((at) => h("span", { style: { left: percent(at) } }, percent(at)));
  const lanes = it.variants.map(({ name, passed, trials, interval: [low, high] }) => {
    const range = { left: `${low * 100}%`, width: `${(high - low) * 100}%` };
    return h(
      "div.rate",
      { key: name, class: name === it.winner ? "winner" : "" },
      h("div", {}, h("strong", {}, name), name === it.winner && h("small", {}, "Winner")),
      h(
        "div.scale",
        { "aria-hidden": true },
        trials > 0 && [
          h("span.range", { style: range }),
          h("span.point", { style: { left: `${(passed / trials) * 100}%` } }),
        ],
      ),
      h(
        "div.reading",
        {},
        h("strong", {}, trials > 0 ? percent(passed / trials) : "–"),
        trials > 0 && h("small", {}, `${percent(low)} to ${percent(high)}`),
      ),
    );
  });
  return h("div.rates", {}, lanes, h("div.rate.ticks", { "aria-hidden": true }, h("div"), h("div.scale", {}, ticks)));
}

/** @param {Figures} it */
function failures(it) {
  const causes = Object.entries(it.failures).map(([cause, reasons]) => {
    const counts = Object.entries(reasons).map(([reason, times]) => `${spaced(reason)} ${figure(times)}`);
    return `${cause === "work" ? "Attempts failed" : `Not counted (${cause})`}: ${counts.join(", ")}`;
  });
  if (it.withdrawn > 0) causes.push(`Withdrew from ${count(it.withdrawn, "trial")}`);
  return causes.map((words) => h("small", {}, words));
}

/** @param {Figures[]} variants */
function figures(variants) {
  const rows = variants.map((it) => {
    const tokens = it.tokens_per_verified ? `${compact(it.tokens_per_verified)} tokens` : "–";
    return h(
      "tr",
      { key: it.name },
      h("td", {}, h("strong", {}, it.name), failures(it)),
      h("td.number", {}, `${figure(it.passed)}/${figure(it.trials)}`),
      h("td.number.optional", {}, figure(it.first_attempt)),
      h("td.number", {}, spent({ cost_usd: it.cost_usd_per_verified, unpriced_tokens: 0 }) || tokens),
      h("td.number.optional", {}, it.seconds_per_verified === null ? "–" : duration(it.seconds_per_verified * 1000)),
    );
  });
  const headings = ["Passed.number", "First try.number.optional", "Cost/pass.number", "Time/pass.number.optional"];
  return table(["Variant", ...headings], rows);
}

/** @param {Comparison} it */
function conclusion(it) {
  if (it.conclusion === "better") return h("strong.is-verified", {}, `${it.ahead} is better`);
  const why =
    it.conclusion === "cannot_tell"
      ? `About ${count(it.more_cases, "more case")} would find a gap of ${Math.round(it.gap * 100)} points`
      : `${it.ahead} leads only if its withdrawn trials are not failures`;
  return ["Cannot tell yet", h("small", {}, why)];
}

/** @param {Comparison[]} pairs */
function comparisons(pairs) {
  const rows = pairs.map((it) =>
    h(
      "tr",
      {},
      h(
        "td",
        {},
        `${it.ahead} against ${it.behind}`,
        h("small", {}, `Won ${it.won}, lost ${it.lost}, tied ${it.tied}`),
      ),
      h("td", {}, conclusion(it)),
      h("td.number", {}, `+${Math.round(it.difference * 100)}`),
      h("td.number.optional", {}, it.p < 0.001 ? "< 0.001" : it.p.toFixed(3)),
    ),
  );
  return table(["Pair", "Conclusion", "Points.number", "p.number.optional"], rows);
}

/** @param {Evaluation["left_out"]} cases */
function leftOut(cases) {
  const [shown, more] = some("left out", cases, 10);
  const rows = shown.map((it) => h("tr", { key: it.case }, h("td", {}, it.case), h("td", {}, prose(it.why))));
  return [table(["Task.standing", "Why"], rows), more];
}

/** @param {Evaluation} it @param {Params} params */
function trials(it, params) {
  /** @type {Map<string, Trial[]>} */
  const byCase = new Map();
  for (const trial of it.trials) byCase.set(trial.case, [...(byCase.get(trial.case) ?? []), trial]);
  /** @param {Trial} trial */
  const button = (trial) => {
    const [label, isChosen] = [`${trial.id}: ${SCORES[trial.score].words}`, trial.id === params.trial];
    const onclick = () => amend({ ...params, trial: isChosen ? null : trial.id });
    const props = { key: trial.id, type: "button", title: label, "aria-label": label, "aria-pressed": isChosen };
    return h("button.icon-button", { ...props, onclick }, icon(SCORES[trial.score].icon));
  };
  const [shown, more] = some("cases", [...byCase], 50);
  const rows = shown.map(([name, tried]) => {
    const cells = it.variants.map((variant) => tried.filter((trial) => trial.variant === variant.name).map(button));
    const chosen = tried.find((trial) => trial.id === params.trial);
    return [
      h(
        "tr",
        { key: name },
        h("td", {}, name),
        cells.map((cell) => h("td", {}, cell)),
      ),
      chosen && h("tr.chosen", {}, h("td", { colspan: cells.length + 1 }, about(chosen))),
    ];
  });
  const heads = ["Case", ...it.variants.map((variant) => variant.name)].map((name) => h("th", { scope: "col" }, name));
  return panel("Trials", null, h("table.trials", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, rows)), more);
}

/** @param {Trial} trial */
function about(trial) {
  const isPlain = /^[\w./][\w./@-]*$/.test(trial.id);
  return [
    meta(
      h("strong", {}, SCORES[trial.score].words),
      count(trial.attempts, "attempt"),
      trial.reason && capital(spaced(trial.reason)),
    ),
    trial.message && h("p", {}, prose(trial.message)),
    trial.writes?.map((write) => h("p", {}, h("code", {}, write))),
    command(`espalier log ${isPlain ? trial.id : `-- '${trial.id.replaceAll("'", "'\\''")}'`}`),
  ];
}
