// A run's attempts against time, one lane for each task.

import { h } from "../lib/dom.js";
import { amend, link } from "../lib/route.js";
import { duration, moment, spaced } from "../lib/text.js";
import { elapsed, panel, some, taskLink, verdictOf } from "./bits.js";
import { icon } from "./icons.js";

const LANES = 40;
const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const TICKS = [
  ...[10, 25, 50, 100, 250, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((times) => times * unit)),
  ...[1, 2, 6, 12, 24, 48, 168, 720].map((hours) => hours * HOUR),
];

/** @param {number} part @param {number} whole */
const percent = (part, whole) => `${((100 * part) / whole).toFixed(3)}%`;

/** @param {RunReport} run @param {number} end @param {Params} params */
export function timeline(run, end, params) {
  const start = Date.parse(run.left_out ? run.lanes[0].climbs[0].started : run.started);
  const length = Math.max(1, end - start);
  /** @param {string} from @param {string | null} to */
  const span = (from, to) => {
    const [left, right] = [Math.max(start, Date.parse(from)), Math.min(end, to ? Date.parse(to) : end)];
    return { left: percent(left - start, length), width: percent(Math.max(0, right - left), length) };
  };
  const tick = TICKS.find((tick) => length / tick <= (innerWidth < 700 ? 3 : 8)) ?? length;
  const ticks = Array.from({ length: Math.ceil((0.93 * length) / tick) }, (_, at) =>
    h("span", { style: { left: percent(at * tick, length) } }, at ? duration(at * tick) : "0"),
  );

  /** @param {string} task @param {Climb} climb */
  const bar = (task, climb) => {
    const label = `${task}, attempt ${climb.number}: ${verdictOf(climb).words}`;
    const steps = climb.steps.map((step) => {
      const ms = step.ms ?? Math.max(0, end - Date.parse(step.started));
      return h("span", {
        class: `fill-${step.party}`,
        style: { "flex-grow": ms },
        title: `${label}\n${spaced(step.rung)}: ${duration(ms)}`,
      });
    });
    const href = link("task", { plan: params.plan, task, attempt: Date.parse(climb.started) });
    return h(
      "a.bar",
      {
        href,
        "aria-label": label,
        tabindex: -1,
        class: climb.reason ? "failed" : "",
        style: span(climb.started, climb.ended),
      },
      steps,
    );
  };
  /** @param {Lane} lane */
  const row = ({ id, climbs, is_critical }) => {
    const last = climbs[climbs.length - 1];
    return h(
      "li.lane",
      { key: id, class: is_critical ? "critical" : "" },
      h(
        "div.label",
        {},
        icon(verdictOf(last).icon, verdictOf(last).words),
        taskLink(params.plan, id),
        is_critical && icon("critical", "on the critical path"),
      ),
      h(
        "div.track",
        {},
        climbs.slice(-100).map((climb) => bar(id, climb)),
      ),
      elapsed(climbs[0].started, last.ended),
    );
  };

  const pauses = run.notes.filter((note) => note.event === "paused");
  const paused = [...new Set(pauses.map((pause) => pause.vendor))].map((vendor) => {
    const own = pauses.filter((pause) => pause.vendor === vendor);
    const bars = own.map((pause) =>
      h("span.bar.pause", { style: span(pause.time, pause.until), title: `Paused until ${moment(pause.until)}` }),
    );
    return h(
      "li.lane",
      {},
      h("div.label", {}, icon("paused"), h("span", {}, `${vendor} paused`)),
      h("div.track", {}, bars),
    );
  });
  const isNarrowed = params.only === "critical";
  const lanes = run.lanes.filter((lane) => lane.is_critical || !isNarrowed);
  // In a long run that is still going, the latest matter most.
  const [shown, more] = some("lanes", run.running && lanes.length > LANES ? lanes.reverse() : lanes, LANES);
  const onclick = () => amend({ ...params, only: isNarrowed ? null : "critical" });
  return panel(
    "Timeline",
    h(
      "div.legend",
      {},
      h("span", {}, h("span.swatch.failed"), "Did not pass"),
      h("button.chip", { type: "button", "aria-pressed": isNarrowed, onclick }, icon("critical"), "Critical path"),
    ),
    h(
      "div.timeline",
      { style: { "--tick": percent(tick, length) } },
      h("div.lane.axis", { "aria-hidden": true }, h("div"), h("div.track", {}, ticks)),
      h("ol", {}, paused, shown.map(row)),
    ),
    more,
  );
}
