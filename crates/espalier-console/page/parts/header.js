// The bar above every view.

import { h } from "../lib/dom.js";
import { link } from "../lib/route.js";
import { capital } from "../lib/text.js";
import { SECTIONS, subjectsOf } from "../views/index.js";
import { iconButton, notice, prose } from "./bits.js";

/** @typedef {import("../lib/api.js").Trouble} Trouble */

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

/** Switching back to the system's own theme follows the system again. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("theme", root.dataset.theme);
}

/** @param {Pulse | undefined} pulse @param {Listing | undefined} plan @param {string | undefined} section @param {Trouble} [outage] */
export function header(pulse, plan, section, outage) {
  const hasEvals = section === "evals" || Boolean(pulse?.experiments.length);
  const tabs = Object.entries(SECTIONS).map(([name, label]) => {
    const href = link(name, { plan: subjectsOf(pulse, name).find((it) => it === plan)?.key });
    return (name !== "evals" || hasEvals) && h("a", { href, "aria-current": name === section ? "page" : null }, label);
  });
  return h(
    "header.top",
    {},
    h(
      "a.brand",
      { href: "#/" },
      h("img", { src: "/icon.svg", alt: "Espalier", width: 24, height: 24 }),
      h("span", {}, pulse?.repository),
    ),
    plan && planChooser(subjectsOf(pulse, section), plan, section ?? "tasks"),
    (plan || hasEvals) && h("nav.tabs", { "aria-label": "Sections" }, tabs),
    h("span.connection", { class: outage ? "lost" : "", role: "status" }, outage ? "Offline" : "Live"),
    iconButton("theme", "Switch between light and dark", switchTheme),
  );
}

/** @param {Listing[]} plans @param {Listing} plan @param {string} section */
function planChooser(plans, plan, section) {
  /** A long path keeps its end. @param {string} name */
  const brief = (name) => (name.length > 36 ? `…${name.slice(-35).replace(/^[^/]*(?=\/)/, "")}` : name);
  if (plans.length === 1) return h("span.plan-name", { title: plan.name }, brief(plan.name));
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({ target }) => location.assign(link(section, { plan: target.value }));
  const options = plans.map((it) =>
    h("option", { key: it.key, value: it.key }, brief(it.name), it.running && " (running)"),
  );
  return h("select.plan-name", { "aria-label": "Plan", value: plan.key, onchange }, options);
}

/** @param {Trouble} [outage] */
export function connectionNotice(outage) {
  if (!outage) return null;
  const words = {
    offline:
      "The console does not answer, so this may be out of date. Trying again. If it has ended, start it with `espalier console`.",
    locked: "The console has a new token. Open the link that it printed, and this page will carry on by itself.",
    refused: `${capital(outage.message)}. Next: ${outage.next}.`,
  };
  return h("div.outage", { role: "alert" }, notice("warn", "blocked", prose(words[outage.kind])));
}
