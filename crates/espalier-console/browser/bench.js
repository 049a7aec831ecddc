// See scripts/console-bench.

import { execFileSync } from "node:child_process";
import { appendFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { launch, node, visit, World } from "./support.js";

const [TASKS, COLUMN, ATTEMPTS, LOG_BYTES, ROUNDS] = [1000, 40, 100_000, 50e6, 5];

/** A real run of a layered plan, whose attempts are then copied and whose first transcript is lengthened. @param {World} world */
function prepare(world) {
  const tasks = Array.from({ length: TASKS }, (_, at) => {
    const needs = at < COLUMN ? [] : [at - COLUMN, at - (at % COLUMN) - COLUMN + ((at + 1) % COLUMN)];
    return [`t${at}`, { run: `touch f${at}`, oracle: `test -f f${at}`, needs: needs.map((need) => `t${need}`) }];
  });
  world.plan("", Object.fromEntries(tasks));
  world.espalier("run", "plan.yaml");
  const own = join(world.repo, ".git/espalier");
  const copies = `INSERT INTO attempts SELECT attempts.* FROM generate_series(2, ${ATTEMPTS / TASKS}) CROSS JOIN attempts;
    UPDATE runs SET run = json_set(run, '$.attempts', ${ATTEMPTS})`;
  execFileSync("sqlite3", [join(own, "ledger.sqlite"), copies]);
  const log = readdirSync(join(own, "logs"), { recursive: true, encoding: "utf8" }).find((it) =>
    /\/t0-.*log$/.test(it),
  );
  const line = "test reports::export::quotes_fields_that_hold_commas ... ok\n";
  appendFileSync(join(own, "logs", log ?? ""), `${line.repeat(LOG_BYTES / line.length)}the needle\n`);
}

/** @param {string} what @param {() => Promise<unknown>} act @param {() => Promise<unknown>} [reset] */
async function time(what, act, reset) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    await reset?.();
    const began = performance.now();
    await act();
    times.push(performance.now() - began);
  }
  console.log(
    `${times
      .sort((a, b) => a - b)
      [ROUNDS >> 1].toFixed(0)
      .padStart(6)} ms  ${what}`,
  );
}

/** @param {string} what @param {import("playwright-core").Page} page @param {string} selector @param {number[]} by */
async function scroll(what, page, selector, by) {
  const gaps = await page.locator(selector).evaluate(async (frame, [right, down]) => {
    /** @type {number[]} */
    const times = [];
    while (times.length <= 200) {
      times.push(await new Promise(requestAnimationFrame));
      frame.scrollBy(right, down);
    }
    return times.slice(1).map((time, at) => time - times[at]);
  }, by);
  console.log(
    `${gaps
      .sort((a, b) => a - b)[190]
      .toFixed(0)
      .padStart(6)} ms  ${what}, 95th percentile of frames`,
  );
}

const [world, browser] = [new World(), await launch()];
try {
  prepare(world);
  const url = await world.console();
  const { page, faults } = await visit(browser, url);
  /** Waits until it has been painted. @param {string} selector */
  const see = async (selector) => {
    await page.waitForFunction((selector) => document.querySelector(selector), selector);
    await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
  };
  /** @param {string} hash @param {string} selector */
  const go = (hash, selector) => async () => {
    await page.evaluate((hash) => location.assign(hash), hash);
    await see(selector);
  };
  const away = go("#/nowhere", ".empty");
  const afresh = () =>
    page
      .goto(new URL("/#/runs", url).href)
      .then(() => page.reload())
      .then(() => see("tbody"));

  await time(
    "the first page, of 1,000 tasks",
    () => page.goto(url).then(() => see("tbody")),
    () => page.goto("about:blank"),
  );
  await time(
    "filter the list",
    () =>
      page
        .getByRole("searchbox")
        .fill("t99")
        .then(() => see("tbody")),
    () => page.getByRole("searchbox").fill(""),
  );
  await time("open the graph", go("#/tasks?as=graph", ".node"), afresh);
  await time(
    "light a task's edges",
    () =>
      node(page, "t41")
        .dispatchEvent("pointerover")
        .then(() => see("[data-lit]")),
    () => node(page, "t5").dispatchEvent("pointerover"),
  );
  await time("draw the graph again", () =>
    page.evaluate(() => dispatchEvent(new Event("redraw"))).then(() => see(".node")),
  );
  await scroll("scroll the graph", page, ".graph", [25, 8]);
  await time("open a run", go("#/run?run=1", ".bar"), afresh);
  await time("open a task, at the end of its transcript", go("#/task?task=t0&attempt=1", "[data-page]"), afresh);
  await scroll("scroll the transcript", page, ".log", [0, -300]);
  const search = async () => {
    await page.getByRole("searchbox").fill("needle");
    await page.keyboard.press("Enter");
    await see("mark[data-current]");
  };
  await time("search the transcript", search, () => away().then(go("#/task?task=t0&attempt=1", "[data-page]")));
  const few = Array.from({ length: 10 }, (_, at) => [`s${at}`, { run: `touch s${at}`, oracle: `test -f s${at}` }]);
  world.write("small.yaml", JSON.stringify({ tasks: Object.fromEntries(few) }));
  world.espalier("run", "../small.yaml");
  await time(
    "the first page, of 10 tasks",
    () => page.goto(url).then(() => see(".node")),
    () => page.goto("about:blank"),
  );
  if (faults.length) throw new Error(faults.join("\n"));
} finally {
  await browser.close();
  await world.end();
}
