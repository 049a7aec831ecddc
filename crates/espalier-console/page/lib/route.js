// Links have the form `#/view?plan=…`, and hold all that is needed to show the same thing again.

import { query } from "./api.js";
import { redraw } from "./dom.js";

/** @typedef {Parameters<typeof query>[0]} Query */

export function here() {
  const [, view, rest] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { view: view || "tasks", params: Object.fromEntries(new URLSearchParams(rest)) };
}

/** @param {string} view @param {Query} params */
export function link(view, params) {
  return `#/${view}?${query(params)}`;
}

/** Changes the parameters of this view without adding to the browser's history. @param {Query} params */
export function amend(params) {
  history.replaceState(null, "", link(here().view, params));
  redraw();
}
