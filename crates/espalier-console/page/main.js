// Keeps the view that the link names up to date: it asks for the pulse, loads again if that has changed, and draws.

import { pulse, Trouble } from "./lib/api.js";
import { h, render } from "./lib/dom.js";
import { here } from "./lib/route.js";
import { plain } from "./lib/text.js";
import { overlays } from "./parts/actions.js";
import { command, empty, problem, tickClocks } from "./parts/bits.js";
import { connectionNotice, header } from "./parts/header.js";
import { subjectsOf, VIEWS } from "./views/index.js";

const BEAT_MS = 500;
const HIDDEN_BEAT_MS = 5000;

/** @type {Pulse | undefined} */
let latest;
/** @type {Trouble | undefined} Why there was no pulse. */
let outage;
/** @type {{place: string, revision: string, data?: unknown, trouble?: Trouble} | undefined} */
let loaded;
let wake = () => {};

/** What the link asks for. With no plan named, that is the one that is running, or else the latest. */
function wanted() {
  const { view: name, params: given } = here();
  const view = VIEWS.get(name);
  const plans = subjectsOf(latest, view?.section);
  const key = given.plan ?? (plans.find((plan) => plan.running) ?? plans[0])?.key ?? "";
  /** @type {Params} */
  const params = { ...given, plan: key };
  const place = JSON.stringify([name, key, view?.reads.map((read) => params[read])]);
  return { view, params, place, plan: plans.find((plan) => plan.key === key) };
}

async function refresh() {
  try {
    latest = await pulse();
    outage = undefined;
  } catch (error) {
    outage = Trouble.from(error);
    return;
  }
  const { view, params, place, plan } = wanted();
  const age = view?.staleAfterMs && plan?.running && Math.floor(Date.now() / view.staleAfterMs);
  const revision = JSON.stringify([
    plan?.revision,
    latest.actions.filter((it) => it.outcome).map((it) => it.number),
    age,
  ]);
  if (!view || !params.plan || (loaded?.place === place && loaded.revision === revision)) return;
  try {
    loaded = { place, revision, data: await view.load(params) };
  } catch (error) {
    const trouble = Trouble.from(error);
    if (trouble.kind === "refused") loaded = { place, revision: "", trouble };
    else outage = trouble;
  }
}

/** @returns {[title: string, content: Child]} */
function page() {
  const { view, params, place } = wanted();
  if (!view) return ["Not found", empty("There is no such page", h("a", { href: "#/" }, "Go to the tasks"))];
  if (latest && !params.plan && view.section === "evals") {
    const example = command("espalier eval plan.yaml --variant a.yaml b.yaml");
    return ["No evals", empty("Nothing has been compared here yet", example)];
  }
  if (latest && !params.plan) {
    const hint = h("p", {}, "Start a plan, and it will appear here by itself.");
    const title = latest.experiments.length ? "No plan has run here yet" : "Nothing has run here yet";
    return ["No plans", empty(title, hint, command("espalier run plan.yaml"))];
  }
  if (loaded?.place !== place) return ["Loading", !outage && h("p.loading", {}, "Loading…")];
  if (loaded.trouble) return ["Error", problem(loaded.trouble)];
  return [view.title(loaded.data, params), h("div.view", { key: place }, view.draw(loaded.data, params))];
}

function draw() {
  const { view, plan } = wanted();
  const [title, content] = page();
  document.title = plain([title, latest?.repository, "Espalier"].filter(Boolean).join(" · "));
  render(/** @type {Element} */ (document.getElementById("app")), [
    header(latest, plan, view?.section, outage),
    h("main", { tabindex: -1 }, connectionNotice(outage), content),
    overlays(latest?.actions ?? []),
  ]);
}

let lastPlace = "";
addEventListener("hashchange", () => {
  draw();
  if (wanted().place !== lastPlace) {
    scrollTo(0, 0);
    document.querySelector("main")?.focus({ preventScroll: true });
  }
  wake();
});
addEventListener("redraw", draw);
addEventListener("acted", () => wake());
document.addEventListener("visibilitychange", () => wake());
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  }
});
setInterval(() => outage || tickClocks(), 1000);

draw();
for (let shown = ""; ; ) {
  const woken = new Promise((resolve) => {
    wake = () => resolve(undefined);
  });
  const [began, before] = [performance.now(), loaded];
  await refresh();
  const showing = JSON.stringify([latest?.plans, latest?.experiments, latest?.actions, outage?.message]);
  if (loaded !== before || showing !== shown || (wanted().view?.grows && wanted().plan?.running)) draw();
  [shown, lastPlace] = [showing, wanted().place];
  // A very large plan is asked for less often, which leaves the machine to the work.
  const rest = document.hidden ? HIDDEN_BEAT_MS : Math.max(BEAT_MS, Math.min(5000, 4 * (performance.now() - began)));
  await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, rest))]);
}
