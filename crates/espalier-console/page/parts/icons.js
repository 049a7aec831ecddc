// Every state has a shape of its own, so none is told by colour alone.

import { h } from "../lib/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";
const DISC = "M8 1a7 7 0 1 0 0 14a7 7 0 1 0 0-14";

/** Each is a stroke, and then the solid shape that it is cut out of, if any. */
const PATHS = {
  waiting: [RING],
  ready: [`${RING}M8 4.75V8l2 1.5`],
  running: ["M8 1.75a6.25 6.25 0 1 1-6.25 6.25M8 7.25a.75 .75 0 1 0 0 1.5a.75 .75 0 1 0 0-1.5"],
  draining: [`${RING}M8 5v6M5.5 8.5 8 11l2.5-2.5`],
  verified: ["m5 8.25 2.1 2.1L11 6", DISC],
  landed: [
    "M8 4v5M5.75 7 8 9.25 10.25 7M5 11.75h6",
    "M4 1h8a3 3 0 0 1 3 3v8a3 3 0 0 1-3 3H4a3 3 0 0 1-3-3V4a3 3 0 0 1 3-3",
  ],
  quarantined: ["m5.6 5.6 4.8 4.8m0-4.8-4.8 4.8", DISC],
  blocked: ["M8 4.5v4M8 11.25v.1", "M5.1 1h5.8L15 5.1v5.8L10.9 15H5.1L1 10.9V5.1z"],
  skipped: [`${RING}M5 8h6M8.75 5.75 11 8l-2.25 2.25`],
  cancelled: [`${RING}M3.75 12.25l8.5-8.5`],
  paused: [`${RING}M6.5 5.75v4.5M9.5 5.75v4.5`],
  info: [`${RING}M8 7.5V11M8 5v.1`],
  check: ["m3.5 8.5 3 3 6-7"],
  close: ["m4 4 8 8m0-8-8 8"],
  copy: ["M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1"],
  plus: ["M8 3v10M3 8h10"],
  minus: ["M3 8h10"],
  fit: ["M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10"],
  up: ["m4 10 4-4 4 4"],
  down: ["m4 6 4 4 4-4"],
  top: ["M3.5 2.5h9M8 13.5V6M4.75 9 8 5.75 11.25 9"],
  bottom: ["M3.5 13.5h9M8 2.5V10M4.75 7 8 10.25 11.25 7"],
  theme: [`${RING}M8 2v12M8 5h4.5M8 8h6M8 11h4.5`],
  critical: ["M8 3.5 12.5 8 8 12.5 3.5 8zM8 6l2 2-2 2-2-2zM8 8v.1"],
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name @param {string} [label] for an icon that no text beside it explains */
export function icon(name, label) {
  const [stroke, solid] = PATHS[name];
  const role = label ? { role: "img", "aria-label": label } : { "aria-hidden": true };
  return h(
    "svg.icon",
    { class: `is-${name}`, viewBox: "0 0 16 16", ...role },
    solid && h("path.solid", { d: solid }),
    h("path", { d: stroke }),
  );
}
