// A task's latest work, file by file.

import { get, Trouble } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { files } from "../lib/patch.js";
import { capital, count, figure } from "../lib/text.js";
import { command, meta, notice, some } from "./bits.js";

/** Files are open at first until this many lines are. */
const OPEN_LINES = 1500;

/** @typedef {import("../lib/patch.js").File} File */
/** @type {{commit: string, files?: File[], isCut?: boolean, trouble?: Trouble, open: Set<File>} | undefined} */
let latest;

/** @param {string} plan @param {string} task @param {string} commit */
async function load(plan, task, commit) {
  /** @type {NonNullable<typeof latest>} */
  const loading = { commit, open: new Set() };
  latest = loading;
  try {
    /** @type {Diff} */
    const diff = await get("diff", { plan, task });
    Object.assign(loading, { files: files(diff.patch), isCut: diff.is_cut });
    let room = OPEN_LINES;
    for (const file of loading.files ?? []) {
      if (file.lines.length > room) continue;
      room -= file.lines.length;
      loading.open.add(file);
    }
  } catch (error) {
    loading.trouble = Trouble.from(error);
  }
  redraw();
}

/** @param {string} plan @param {Details} details */
export function changes(plan, { id, commit, base }) {
  if (!commit) return h("p.blank", {}, "There is no sealed work yet. Changes appear when an attempt's work ends.");
  if (latest?.commit !== commit) load(plan, id, commit);
  if (latest?.trouble) {
    const again = h("button.button", { type: "button", onclick: () => load(plan, id, commit) }, "Try again");
    return h("p.blank", {}, `${capital(latest.trouble.message)}. `, again);
  }
  if (!latest?.files) return h("p.loading", {}, "Loading…");
  const { files, open, isCut } = latest;
  if (!files.length) return h("p.blank", {}, "Its work changes no file.");
  const [shown, more] = some("files", files, 100);
  const sum = (/** @type {"added" | "removed"} */ kind) => files.reduce((sum, file) => sum + file[kind], 0);
  return h(
    "div.changes",
    {},
    meta(count(files.length, "file"), tally(sum("added"), sum("removed")), [
      "Latest work, ",
      h("code", {}, commit.slice(0, 12)),
    ]),
    isCut &&
      notice(
        "warn",
        "blocked",
        "This is only the first 4 MB. For all of it: ",
        command(`git diff ${base?.slice(0, 12)} ${commit.slice(0, 12)}`),
      ),
    shown.map((file) => section(file, open)),
    more,
  );
}

/** @param {number} added @param {number} removed */
function tally(added, removed) {
  return h(
    "span.tally",
    {},
    h("span.is-verified", {}, `+${figure(added)}`),
    " ",
    h("span.is-quarantined", {}, `−${figure(removed)}`),
  );
}

/** @param {File} file @param {Set<File>} open */
function section(file, open) {
  /** @param {{target: HTMLDetailsElement}} event */
  const ontoggle = ({ target }) => {
    if (target.open === open.has(file)) return;
    if (!open.delete(file)) open.add(file);
    redraw();
  };
  const [lines, more] = some(`lines of ${file.name}`, open.has(file) ? file.lines : [], OPEN_LINES);
  const rows = lines.map((line) =>
    h(
      "div.line",
      { class: line.kind, "data-old": line.old, "data-new": line.new },
      h({ added: "ins", removed: "del", same: "span", hunk: "span" }[line.kind], {}, line.text),
    ),
  );
  return h(
    "details.file",
    { key: file.name, open: open.has(file), ontoggle },
    h(
      "summary",
      {},
      h("span.path", {}, file.name),
      file.notes.map((note) => h("span.tag", {}, note)),
      tally(file.added, file.removed),
    ),
    rows,
    more,
  );
}
