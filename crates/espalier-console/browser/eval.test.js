import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import axe from "axe-core";
import { launch, visit, World } from "./support.js";

/** Set it to a folder to keep a picture of each theme. */
const PICTURES = process.env.PICTURES;
const ODD = "<b>v1.2";

test("an experiment is drawn as it goes, with its intervals to scale", async (t) => {
  const [browser, world] = [await launch(), new World()];
  t.after(() => Promise.all([browser.close(), world.end()]));
  const script = `[ $ESPALIER_TASK = h ] && await_word go
    if grep -q please $P/prompt || [ $ESPALIER_TASK = a ]; then touch done; else touch other; fi`;
  const task = { prompt: "Do the work.", oracle: "test -f done", attempts: 1 };
  world.plan(script, Object.fromEntries([..."abcdefgh"].map((id) => [id, task])), { jobs: 1 });
  world.write("nice.yaml", "after: please");
  world.write(`${ODD}.yaml`, "");
  const running = world.start("eval", "plan.yaml", "--trials", "1", "--variant", "../nice.yaml", `../${ODD}.yaml`);

  const { page, faults } = await visit(browser, await world.console());
  await page.getByRole("link", { name: "Evals" }).click();
  await page.getByText("No conclusion yet: 2 trials to go.").waitFor();
  world.say("go");
  await page.getByText(`nice is better than ${ODD}.`).waitFor();
  assert.equal(await running.exit, 0);

  // Wilson's interval for 1 of 8.
  const lane = page.locator(".rate", { hasText: ODD });
  assert.match(await lane.innerText(), /13%\s+2% to 47%/);
  const [scale, range] = await Promise.all([".scale", ".range"].map((part) => lane.locator(part).boundingBox()));
  assert.ok(scale && range);
  const drawn = [range.x, range.x + range.width].map((x) => Math.round(((x - scale.x) / scale.width) * 100));
  assert.deepEqual(drawn, [2, 47]);
  assert.match(await page.locator(".rate.winner").innerText(), /^nice/);

  await page.getByRole("button", { name: /^b\/<b>v1.2\/1@.*: Failed/ }).click();
  assert.match(await page.locator(".chosen").innerText(), /The oracle fails.*espalier log -- 'b\/<b>v1.2\/1@\w+'/s);

  await page.evaluate(axe.source);
  for (const [colorScheme, width] of /** @type {const} */ ([
    ["light", 1280],
    ["dark", 1280],
    ["dark", 360],
  ])) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    if (PICTURES) await page.screenshot({ path: join(PICTURES, `eval-${colorScheme}-${width}.png`), fullPage: true });
    /** @type {axe.AxeResults} */
    const { violations } = await page.evaluate("axe.run()");
    faults.push(...violations.flatMap((rule) => rule.nodes.map((it) => `${it.html}: ${it.failureSummary}`)));
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page is too wide");
  }

  await page.getByRole("link", { name: "Tasks" }).click();
  await page.getByText("No plan has run here yet").waitFor();
  assert.deepEqual(faults, []);
});
