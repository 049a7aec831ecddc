import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import { showcase, tour, untilHeld } from "./showcase.js";
import { launch, visit } from "./support.js";

test("every view passes axe and fits the screen, light on a desk and dark on a phone", async (t) => {
  const browser = await launch();
  const { world, url } = showcase(0);
  t.after(() => Promise.all([browser.close(), world.end()]));
  /** @type {import("playwright-core").BrowserContextOptions[]} */
  const settings = [{ colorScheme: "light" }, { colorScheme: "dark", viewport: { width: 360, height: 740 } }];
  for (const options of settings) {
    const { page, faults } = await visit(browser, await url, options);
    await untilHeld(page);
    await page.evaluate(axe.source);
    await tour(page, async (view) => {
      /** @type {axe.AxeResults} */
      const { violations, passes } = await page.evaluate("axe.run()");
      assert.ok(passes.some((rule) => rule.id === "color-contrast"));
      faults.push(...violations.flatMap((rule) => rule.nodes.map((it) => `${view}: ${it.html}: ${it.failureSummary}`)));
      if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth))
        faults.push(`${view} is too wide`);
    });
    assert.deepEqual(faults, []);
    await page.close();
  }
});
