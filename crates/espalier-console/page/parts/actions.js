// The operator's actions: their buttons, the dialog that confirms each, and the outcome.

import { act, Trouble } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { capital, count } from "../lib/text.js";
import { iconButton, isActive, needsYou, notice, prose } from "./bits.js";
import { icon } from "./icons.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} explanation
 * @property {string} confirm
 * @property {"primary" | "danger"} tone
 * @property {Child} [fields]
 * @property {(form: FormData) => ActionRequest} request
 */

const GOOD_NEWS_MS = 6000;

/** @type {(Question & {trouble?: Trouble, isSent?: boolean}) | undefined} */
let asking;
/** @type {Map<number, "shown" | "fading" | "gone">} The actions that this page began, or saw under way. */
const followed = new Map();
/** @type {Map<string, string>} Notes, kept so that leaving the dialog to read the changes loses none. */
const drafts = new Map();

/** @param {string} label @param {Question} question @param {string} [tone] */
function button(label, question, tone) {
  const onclick = () => {
    asking = question;
    redraw();
  };
  return h("button.button", { key: label, type: "button", class: tone, onclick }, label);
}

/** @param {string} label @param {string} hint @param {Child} control */
function field(label, hint, control) {
  return h("label.field", {}, h("strong", {}, label), control, h("small", {}, hint));
}

/** @param {FormData} form @param {string} name */
const typed = (form, name) => String(form.get(name) ?? "").trim() || undefined;

/** @param {string} plan @param {Card} card @param {string} target */
export function taskActions(plan, card, target) {
  const task = card.id;
  if (card.can_land) return land("Land", { plan, task }, `\`${task}\``, target);
  if (card.state === "verified" || card.state === "landed") return null;
  const canRetry = !isActive(card) && (card.state !== "waiting" || card.reason);
  return [
    card.state !== "cancelled" &&
      card.state !== "skipped" &&
      button("Cancel task", {
        title: `Cancel \`${task}\`?`,
        explanation: `${isActive(card) ? "Its attempt ends now. " : ""}Its work is kept, and tasks that need it go on waiting. You can retry it later.`,
        confirm: "Cancel the task",
        tone: "danger",
        request: () => ({ plan, action: "cancel", task }),
      }),
    card.state !== "skipped" &&
      button("Skip", {
        title: `Skip \`${task}\`?`,
        explanation:
          "This says that it was done elsewhere. Tasks that need it go ahead without its work, and their receipts say that nothing proved it.",
        confirm: "Skip",
        tone: "primary",
        request: () => ({ plan, action: "skip", task }),
      }),
    card.allow.length > 0 && allow(plan, card),
    canRetry && retry(plan, card),
  ];
}

/** @param {string} plan @param {Card} card */
function retry(plan, card) {
  const draft = `${plan} ${card.id}`;
  /** @param {HTMLTextAreaElement} note */
  const mount = (note) => note.setRangeText(drafts.get(draft) ?? "", 0, 0, "end");
  /** @param {{target: HTMLTextAreaElement}} event */
  const oninput = ({ target }) => drafts.set(draft, target.value);
  /** @type {Question} */
  const question = {
    title: `Retry \`${card.id}\``,
    explanation: "It gets fresh attempts and a fresh budget, and continues from its last work.",
    confirm: "Retry",
    tone: "primary",
    fields: [
      field(
        "Note for the agent",
        "Optional. It is added to the prompt.",
        h("textarea", { name: "note", rows: 4, mount, oninput }),
      ),
      field(
        "Or a fix made by hand",
        "A branch or commit, judged at once with no agent.",
        h("input", { name: "from", spellcheck: "false" }),
      ),
    ],
    request: (form) => ({ plan, action: "retry", task: card.id, note: typed(form, "note"), from: typed(form, "from") }),
  };
  return button("Retry", question, needsYou(card) ? "primary" : "");
}

/** @param {string} plan @param {Card} card */
function allow(plan, card) {
  return button("Allow edits", {
    title: `Allow the edits that \`${card.id}\` made?`,
    explanation:
      "The task was not meant to change these files, so read the changes first. Its work is then judged again with no agent, and the receipt records what you allowed.",
    confirm: "Allow and judge again",
    tone: "danger",
    fields: h(
      "ul.paths",
      {},
      card.allow.map((path) => h("li", {}, h("code", {}, path))),
    ),
    request: () => ({ plan, action: "retry", task: card.id, allow: card.allow }),
  });
}

/** @param {string} label @param {{plan: string, task?: string}} which @param {string} what @param {string} target */
function land(label, which, what, target) {
  /** @type {Question} */
  const question = {
    title: `Land ${what} on \`${target}\`?`,
    explanation: `${which.task ? "Any needs that have not landed go with it. " : ""}Each task becomes one commit. Their checks run again on the result before the branch moves.`,
    confirm: "Land",
    tone: "primary",
    request: () => ({ ...which, action: "land" }),
  };
  return button(label, question, "primary");
}

/** @param {string} plan @param {Board} board */
export function planActions(plan, board) {
  const ready = board.cards.filter((card) => card.can_land).length;
  return [
    board.running && stop(plan),
    ready > 0 && land(`Land ${count(ready, "task")}`, { plan }, count(ready, "verified task"), board.target),
  ];
}

/** @param {string} plan */
export function stop(plan) {
  return button("Stop", {
    title: "Stop this run?",
    explanation: "Nothing more will start. The next run continues from here.",
    confirm: "Stop",
    tone: "danger",
    fields: h(
      "label.choice",
      {},
      h("input", { type: "checkbox", name: "now" }),
      "Do not wait for running tasks: keep their work so far, and end now",
    ),
    request: (form) => ({ plan, action: "stop", now: form.has("now") }),
  });
}

/** @param {NonNullable<typeof asking>} question */
function dialog(question) {
  const close = () => document.querySelector("dialog")?.close();
  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (question.isSent) return;
    question.isSent = true;
    try {
      followed.set((await act(question.request(new FormData(event.target)))).number, "shown");
      close();
      dispatchEvent(new Event("acted"));
    } catch (error) {
      asking = { ...question, isSent: false, trouble: Trouble.from(error) };
      redraw();
    }
  };
  /** @param {KeyboardEvent & {currentTarget: HTMLFormElement}} event */
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
  };
  const onclose = () => {
    asking = undefined;
    redraw();
  };
  return h(
    "dialog",
    { "aria-labelledby": "question", onclose, mount: (/** @type {HTMLDialogElement} */ it) => it.showModal() },
    h(
      "form",
      { onsubmit, onkeydown },
      h("h2", { id: "question" }, prose(question.title)),
      h("p", {}, question.explanation),
      question.fields,
      question.trouble && h("div", { role: "alert" }, notice("bad", "blocked", troubleText(question.trouble))),
      h(
        "div.actions",
        {},
        h("button.button", { type: "button", onclick: close }, "Back"),
        h("button.button", { type: "submit", class: question.tone }, question.confirm),
      ),
    ),
  );
}

/** @param {{message: string, next?: string | null}} trouble */
function troubleText({ message, next }) {
  return [h("p", {}, prose(capital(message))), next && h("p.quiet", {}, prose(`Next: ${next}`))];
}

/** @param {ActionStatus} action */
function toast({ number, action, task, outcome }) {
  const dismiss = () => {
    followed.set(number, "gone");
    redraw();
  };
  if (outcome?.is_good && followed.get(number) === "shown") {
    followed.set(number, "fading");
    setTimeout(dismiss, GOOD_NEWS_MS);
  }
  const doing = { retry: "Retrying", skip: "Skipping", cancel: "Cancelling", stop: "Stopping", land: "Landing" }[
    action
  ];
  return h(
    "div.toast",
    { key: number },
    icon(outcome ? (outcome.is_good ? "verified" : "quarantined") : "running"),
    h("div", {}, troubleText(outcome ?? { message: `${doing}${task ? ` \`${task}\`` : ""}…` })),
    iconButton("close", "Dismiss", dismiss),
  );
}

/** @param {ActionStatus[]} actions */
export function overlays(actions) {
  for (const { number, outcome } of actions) if (!outcome && !followed.has(number)) followed.set(number, "shown");
  const shown = actions.filter(({ number }) => (followed.get(number) ?? "gone") !== "gone");
  return [asking && dialog(asking), h("div.toasts", { role: "status", "aria-atomic": false }, shown.map(toast))];
}
