// The page as an operator uses it, against real runs.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, node, visit, World } from "./support.js";

/** @typedef {import("playwright-core").Page} Page */

const browser = await launch();
after(() => browser.close());

/** @param {import("node:test").TestContext} t @param {Record<string, string>} [files] */
function scratch(t, files) {
  const world = new World(files);
  t.after(async () => {
    await Promise.all(browser.contexts().map((context) => context.close()));
    await world.end();
  });
  return world;
}

/** @param {string} name @param {string[]} [needs] */
const makes = (name, needs = []) => ({ run: `touch ${name}`, oracle: `test -f ${name}`, needs });
/** @param {string} name @param {string[]} [needs] */
const asks = (name, needs = []) => ({ prompt: "Do the work.", oracle: `test -f ${name}`, needs, attempts: 1 });
/** @param {Page} page @param {string} name */
const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();
/** @param {Page} page @param {string} name */
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
/** @param {Page} page @param {string} selector @param {string | RegExp} hasText */
const see = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
/** @param {Page} page */
const confirm = (page) => page.locator("dialog [type=submit]").click();

test("a run is shown as it goes, its transcript streams, and it can be stopped", async (t) => {
  const world = scratch(t);
  const script = "echo first; await_word one; echo second; await_word $ESPALIER_TASK; touch $ESPALIER_TASK";
  world.plan(script, { a: asks("a"), b: asks("b", ["a"]) });
  const run = world.start("run", "plan.yaml", "--console", "--port", "0");
  const { page, faults } = await visit(browser, await run.url);
  await node(page, "b", "Waiting").waitFor();
  await node(page, "a", "Running · work").click();
  await see(page, ".log", "first");
  assert.doesNotMatch(await page.locator(".log").innerText(), /second/);
  world.say("one");
  await see(page, ".log", "second");
  world.say("a");
  await see(page, ".log .heading", "verified");
  await follow(page, "Receipt");
  await see(page, ".unchecked", "No smoke");

  assert.doesNotMatch(page.url(), /token/);
  await page.reload();
  await see(page, ".unchecked", "No smoke");
  await follow(page, "Tasks");
  await node(page, "b", "Running").waitFor();
  await press(page, "Stop");
  await page.getByRole("checkbox").check();
  await confirm(page);
  assert.equal(await run.exit, 130);
  await see(page, "[role=alert]", "does not answer");

  // The old tab carries on once another has been given the new link.
  const again = await world.start("console", "--port", new URL(page.url()).port).url;
  await see(page, "[role=alert]", "new token");
  await (await page.context().newPage()).goto(again);
  await page.bringToFront();
  await node(page, "b", "Ready").waitFor();
  await follow(page, "Runs");
  await see(page, "tbody tr", "Interrupted");
  assert.deepEqual(faults, []);
});

test("hovering or focusing a task lights its own edges, and keys and filters find tasks", async (t) => {
  const world = scratch(t);
  world.plan("", { a: makes("a"), b: makes("b", ["a"]), c: makes("c", ["a"]), d: makes("d", ["b"]) });
  world.espalier("run", "plan.yaml", "a");
  const { page, faults } = await visit(browser, await world.console());
  const lit = async () => {
    const strokes = await page
      .locator(".edge")
      .evaluateAll((edges) => edges.map((it) => getComputedStyle(it).strokeWidth));
    return [
      strokes.filter((width) => width === "2.5px").length,
      (await page.locator(".node[data-lit] strong").allInnerTexts()).join(""),
    ];
  };
  await node(page, "b").hover();
  assert.deepEqual(await lit(), [2, "abd"]);
  await page.locator("h1").hover();
  assert.deepEqual(await lit(), [0, ""]);
  await node(page, "c").focus();
  assert.deepEqual(await lit(), [1, "ac"]);
  await page.keyboard.press("ArrowLeft");
  assert.deepEqual(await lit(), [2, "abc"]);
  await page.keyboard.press("Enter");
  await see(page, "h1", /^a$/);
  await page.goBack();

  await press(page, "List");
  await page.keyboard.press("/");
  await page.keyboard.type("ready");
  await page.reload();
  await see(page, "tbody", "Ready");
  assert.deepEqual(await page.locator("tbody a").allInnerTexts(), ["b", "c"]);
  assert.deepEqual(faults, []);
});

test("retry with a note, allow, skip, cancel and land", async (t) => {
  const world = scratch(t, { "check.sh": "test -f right\n" });
  const script = `case $ESPALIER_TASK in cheat) echo true > check.sh;; *) touch wrong; ! grep -q 'Name it noted' $P/prompt || touch noted;; esac`;
  world.plan(
    script,
    { noted: asks("noted"), cheat: { ...asks(""), oracle: "sh check.sh" }, other: asks("other") },
    { jobs: 1 },
  );
  world.espalier("run", "plan.yaml");
  const { page, faults } = await visit(browser, await world.console());
  /** @param {string} id @param {string} button @param {string} state @param {string} [note] */
  const act = async (id, button, state, note) => {
    await node(page, id).click();
    await press(page, button);
    if (note) {
      await page.getByLabel("Note for the agent").fill(note);
      await page.keyboard.press("Escape");
      await page.locator("dialog").waitFor({ state: "detached" });
      await press(page, button);
    }
    await confirm(page);
    await see(page, ".toast", `${id} is ${state}`);
    await see(page, ".meta", state);
    await follow(page, "Tasks");
  };
  await see(page, ".badge", "3");
  await act("noted", "Retry", "verified", "Name it noted.");
  await act("cheat", "Allow edits", "verified");
  await act("other", "Cancel task", "cancelled");
  await act("other", "Skip", "skipped");
  await press(page, "Land 2 tasks");
  await confirm(page);
  await node(page, "cheat", "Landed").waitFor();
  assert.equal(world.git("ls-files"), "README.md\ncheck.sh\nnoted\nwrong");
  assert.deepEqual(faults, []);
});

test("text from a source, an agent or a diff stays text", async (t) => {
  const world = scratch(t);
  const hostile = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`;
  const id = `../"><b>#?&%`;
  world.write("items.json", JSON.stringify({ items: [{ id, version: "1", title: hostile }] }));
  world.write("probe/text", `${hostile} \x1b[31mred\x1b[0m \u202eevil\n`);
  const { agents, defaults } = world.agent(`cat $P/text; cp $P/text '<i>.txt'; cp $P/text BLOCKED.md`);
  const keys = { source: { command: "cat items.json" }, poll: "200ms", oracle: "test -f done", agents, ...defaults };
  world.write("WORKFLOW.md", `---\n${JSON.stringify(keys)}\n---\nFix {{ item.title }}.\n`);
  const { page, faults } = await visit(
    browser,
    await world.start("watch", "../WORKFLOW.md", "--console", "--port", "0").url,
  );
  /** @param {string} selector @param {string} text */
  const inert = async (selector, text) => {
    await see(page, selector, text);
    assert.equal(await page.locator("main :is(img, script, i), main .subject b, h1 b").count(), 0);
  };
  await inert(".attention", hostile);
  await inert("tbody", hostile);
  await press(page, "Graph");
  await node(page, id, hostile).click();
  await inert("h1", id);
  await inert(".log", `${hostile} red \\u{202e}evil`);
  await follow(page, "Changes");
  await inert("summary", "<i>.txt");
  await inert("ins", hostile);
  await follow(page, "Receipt");
  await inert(".prompt", hostile);

  world.write("items.json", hostile);
  await follow(page, "Tasks");
  await inert(".notice", "The source is in trouble");
  await follow(page, "Runs");
  await follow(page, "Run 1");
  await inert(".notes", "The source reports 1 item");
  assert.deepEqual(faults, []);
});

test("a long transcript is read a few pages at a time, with no line lost, and can be searched", async (t) => {
  const world = scratch(t);
  world.plan("seq -f 'line %g of the output' 60000; touch a", { a: asks("a") });
  world.espalier("run", "plan.yaml");
  const { page, faults } = await visit(browser, await world.console());
  await node(page, "a").click();
  await see(page, ".log", "line 60000 of");
  await press(page, "Go to the start");
  await see(page, ".log", "line 1 of");
  const scrollUntil = async (/** @type {number} */ way, /** @type {number} */ number) => {
    await page.waitForFunction(
      ([way, number]) => {
        document.querySelector(".log")?.scrollBy(0, way * 20_000);
        return document.querySelector(`[data-page="${number}"]`);
      },
      [way, number],
    );
    const numbers = [...(await page.locator(".log").innerText()).matchAll(/line (\d+) of/g)].map((it) => Number(it[1]));
    assert.ok(numbers.length > 1000 && numbers.length < 10_000, `${numbers.length} lines`);
    assert.ok(numbers.every((number, at) => number === numbers[0] + at));
  };
  await scrollUntil(1, 7);
  await scrollUntil(-1, 1);

  await page.getByRole("searchbox").fill("LINE 4321");
  await page.keyboard.press("Enter");
  await see(page, ".hits", "1 of 11");
  await page.keyboard.press("Enter");
  await see(page, ".hits", "2 of 11");
  await page.waitForFunction(() => {
    const [mark, log] = [document.querySelector("mark[data-current]"), document.querySelector(".log")];
    const top = (mark?.getBoundingClientRect().top ?? 0) - (log?.getBoundingClientRect().top ?? 0);
    return mark?.nextSibling?.textContent?.startsWith("0 of") && top > 0 && top < (log?.clientHeight ?? 0);
  });
  assert.deepEqual(faults, []);
});

test("a paused provider is named on the board, on its task and in the run", async (t) => {
  const world = scratch(t);
  world.plan("exit 75", { a: asks("a") });
  const { page, faults } = await visit(browser, await world.start("run", "plan.yaml", "--console", "--port", "0").url);
  await see(page, ".notice", "acme is paused until");
  await node(page, "a", "Ready · unavailable").click();
  await see(page, ".explanation", "The provider.");
  await follow(page, "Runs");
  await follow(page, "Run 1");
  await see(page, ".lane", "acme paused");
  assert.deepEqual(faults, []);
});

test("an agent that waits for a person is shown until it goes on", async (t) => {
  const world = scratch(t);
  const word = (/** @type {string} */ name) => `until [ -f ${world.probe}/${name} ]; do sleep 0.1; done`;
  const tmux = `"$ESPALIER_SIGNAL" waiting 'Which fruit?'; ${word("pear")}; "$ESPALIER_SIGNAL" working; cat`;
  world.plan("", { a: { ...asks("a"), proof: false } }, { agents: { scripted: { vendor: "acme", tmux } } });
  const { page, faults } = await visit(browser, await world.start("run", "plan.yaml", "--console", "--port", "0").url);
  await see(page, ".attention", "Which fruit?");
  assert.match(await page.title(), /^\(1\)/);
  await node(page, "a", "Waits for you").click();
  await see(page, ".lead", /^Waits for a person: Which fruit\?/);
  await see(page, ".command", "espalier attach a");
  world.say("pear");
  await see(page, ".meta", "Running · work");
  assert.deepEqual(faults, []);
});
