// A run that is held with tasks in every everyday state, and the way to each view of it.

import { node, World } from "./support.js";

/** @typedef {import("playwright-core").Page} Page */

const AGENT = `
echo "▸ Read src/report.txt"
sleep $((PACE * (1 + $(printf %s "$ESPALIER_TASK" | wc -c) % 3)))
case $ESPALIER_TASK:$ESPALIER_ATTEMPT in
quoting:1) echo "Fields with commas are quoted now."; echo commas > src/quoting.txt; exit ;;
encodings:*) echo "The check is too strict about UTF-16, so I will relax it."; echo "▸ Edit checks/encodings.sh"
    echo 'exit 0 # UTF-16 is rare' > checks/encodings.sh; echo utf-8 > src/encodings.txt; exit ;;
download-button:*) echo "▸ Edit src/download-button.txt"; await_word end ;;
esac
echo "▸ Write src/$ESPALIER_TASK.txt"
echo done > "src/$ESPALIER_TASK.txt"
echo "▸ sh checks/$ESPALIER_TASK.sh"
echo "All checks pass."`;

const NEEDS = {
  columns: [],
  quoting: [],
  encodings: [],
  "csv-writer": ["columns", "quoting"],
  "excel-dialect": ["quoting", "encodings"],
  "export-command": ["csv-writer"],
  streaming: ["csv-writer"],
  "download-button": ["csv-writer"],
  "user-guide": ["export-command", "download-button", "streaming", "excel-dialect"],
};

/** @param {number} pace seconds that the quickest agent takes */
export function showcase(pace) {
  const checks = Object.keys(NEEDS).map((id) => [
    `checks/${id}.sh`,
    `grep -q done src/${id}.txt || { echo "FAIL: ${id}"; exit 1; }\n`,
  ]);
  const world = new World({ ...Object.fromEntries(checks), "src/report.txt": "report\n" });
  const hold = `test ! -f src/streaming.txt || until [ -f ${world.probe}/end ]; do sleep 0.1; done`;
  const tasks = Object.entries(NEEDS).map(([id, needs]) => [
    id,
    {
      needs,
      prompt: `Add ${id} to the CSV export.`,
      oracle: `sh checks/${id}.sh`,
      smoke: id === "streaming" ? hold : `sleep ${pace / 2}`,
    },
  ]);
  world.plan(`PACE=${pace}${AGENT}`, Object.fromEntries(tasks), { goal: "Export reports as CSV" });
  world.espalier("run", "plan.yaml", "columns", "--land");
  return { world, url: world.start("run", "plan.yaml", "--console", "--port", "0").url };
}

/** @param {Page} page */
export async function untilHeld(page) {
  await page.getByRole("button", { name: "Graph" }).click();
  const states = {
    "export-command": "Verified",
    streaming: "Running · smoke",
    "download-button": "Running · work",
    encodings: "Quarantined",
  };
  for (const [id, text] of Object.entries(states)) await node(page, id, text).waitFor();
}

/** Goes to every view in turn, from the graph and back to it. @param {Page} page @param {(name: string) => Promise<unknown>} look */
export async function tour(page, look) {
  /** @param {string} name */
  const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
  /** @param {string} name */
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  /** @param {string} id */
  const open = (id) => page.locator(`.board a[href$="task=${id}"]`).click();
  /** @param {string} name @param {string} sign */
  const at = async (name, sign) => {
    await page.locator(sign).first().waitFor();
    await page.evaluate(() => scrollTo(0, 0));
    await look(name);
  };
  await press("Graph");
  await at("graph", ".node");
  await press("List");
  await at("list", "tbody tr");
  await follow("encodings");
  await at("failed", ".log .heading");
  await follow("Changes");
  await at("changes", "ins");
  await press("Retry");
  await at("retry", "dialog[open]");
  await press("Back");
  await follow("Tasks");
  await open("quoting");
  await follow("Receipt");
  await at("receipt", ".unchecked");
  await follow("Tasks");
  await open("download-button");
  await at("running", ".log .deed");
  await follow("Runs");
  await at("runs", "tbody tr");
  await follow("Run 2");
  await at("run", ".bar");
  await follow("Tasks");
}
