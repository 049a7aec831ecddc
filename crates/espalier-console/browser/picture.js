// See scripts/console-picture.

import { join } from "node:path";
import { parseArgs } from "node:util";
import { showcase, tour, untilHeld } from "./showcase.js";
import { launch, visit } from "./support.js";

const { values, positionals } = parseArgs({ options: { gallery: { type: "boolean" } }, allowPositionals: true });
const [destination] = positionals;

/** @type {Record<string, import("playwright-core").BrowserContextOptions>} */
const GALLERY = {
  light: { colorScheme: "light" },
  dark: { colorScheme: "dark" },
  phone: { viewport: { width: 390, height: 800 }, hasTouch: true, isMobile: true },
};

const browser = await launch();
const { world, url } = showcase(values.gallery ? 1 : 3);
try {
  if (values.gallery) {
    for (const [style, options] of Object.entries(GALLERY)) {
      const { page } = await visit(browser, await url, options);
      await untilHeld(page);
      await tour(page, (view) => page.screenshot({ path: join(destination, `${view}-${style}.png`), fullPage: true }));
    }
  } else {
    const { page } = await visit(browser, await url, {
      viewport: { width: 1200, height: 600 },
      deviceScaleFactor: 1.5,
    });
    await untilHeld(page);
    await page.mouse.move(0, 0);
    await page.screenshot({ path: destination, fullPage: true });
  }
} finally {
  await browser.close();
  await world.end();
}
