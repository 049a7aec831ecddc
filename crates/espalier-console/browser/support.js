// A scratch repository, the real binary (ESPALIER_BIN), and headless Chromium.

import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const ESPALIER = process.env.ESPALIER_BIN ?? "espalier";
/** Only so that a broken test does not hang. */
const PATIENCE_MS = 90_000;

export class World {
  root = mkdtempSync(join(tmpdir(), "espalier-browser-"));
  repo = join(this.root, "shop");
  /** Where agents leave traces, and wait for a word. Their script knows it as `$P`. */
  probe = join(this.root, "probe");
  env = {
    PATH: process.env.PATH,
    HOME: join(this.root, "home"),
    ESPALIER_HOME: join(this.root, "state"),
    GIT_CONFIG_NOSYSTEM: "1",
  };
  /** @type {import("node:child_process").ChildProcess[]} */
  children = [];

  /** @param {Record<string, string>} [files] */
  constructor(files = {}) {
    this.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
    this.write("probe/.keep", "");
    for (const [name, text] of Object.entries({ "README.md": "A scratch project.\n", ...files }))
      this.write(`shop/${name}`, text);
    this.git("init", "-q", "-b", "main");
    this.git("add", "-A");
    this.git("commit", "-qm", "Start");
  }

  /** @param {string} path from the root @param {string} text */
  write(path, text) {
    mkdirSync(dirname(join(this.root, path)), { recursive: true });
    writeFileSync(join(this.root, path), text);
  }

  /** @param {string} name */
  probed(name) {
    return existsSync(join(this.probe, name)) ? readFileSync(join(this.probe, name), "utf8") : "";
  }

  /** Lets every script go on that says `await_word NAME`. @param {string} name */
  say(name) {
    this.write(`probe/${name}`, "");
  }

  /** @param {string[]} args */
  git(...args) {
    return execFileSync("git", args, { cwd: this.repo, env: this.env, encoding: "utf8" }).trim();
  }

  /** The keys that give prompts to an agent that runs `script`. @param {string} script */
  agent(script) {
    const start = `P=${this.probe}\ncat > "$P/prompt"\nawait_word() { until [ -f "$P/$1" ]; do sleep 0.1; done; }\n`;
    this.write("agent.sh", start + script);
    return {
      agents: { scripted: { vendor: "acme", command: `sh ${this.root}/agent.sh` } },
      defaults: { agent: "scripted", sandbox: { write: [this.probe] } },
    };
  }

  /** Writes plan.yaml. @param {string} script @param {object} tasks @param {object} [more] other top-level keys */
  plan(script, tasks, more = {}) {
    this.write("shop/.git/info/exclude", "plan.yaml\n");
    this.write("shop/plan.yaml", JSON.stringify({ ...this.agent(script), tasks, ...more }));
  }

  /** Runs a command to its end. @param {string[]} args */
  espalier(...args) {
    const ended = spawnSync(ESPALIER, args, { cwd: this.repo, env: this.env, encoding: "utf8", maxBuffer: 1 << 28 });
    if (ended.status !== 0 && ended.status !== 1) throw new Error(`espalier ${args.join(" ")}: ${ended.stderr}`);
    return ended.stdout;
  }

  /** Starts a command, and leaves it running. @param {string[]} args */
  start(...args) {
    const child = spawn(ESPALIER, args, { cwd: this.repo, env: this.env, stdio: ["ignore", "pipe", "ignore"] });
    this.children.push(child);
    const lines = createInterface(child.stdout);
    /** @type {Promise<string>} */
    const url = new Promise((resolve) => lines.once("line", resolve).once("close", () => resolve("")));
    return { child, url, exit: once(child, "exit").then(([code]) => code) };
  }

  /** Starts a console of its own, and returns its link. */
  console() {
    return this.start("console", "--port", "0").url;
  }

  async end() {
    const alive = this.children.filter((child) => child.exitCode === null && child.signalCode === null);
    await Promise.all(alive.map((child) => child.kill() && once(child, "exit")));
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }
}

export function launch() {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const args = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ];
  return chromium.launch({ executablePath, args });
}

/**
 * Opens `url` as a new user. `faults` gathers script errors, breaches of the page's policy and requests to other places.
 * @param {import("playwright-core").Browser} browser @param {string} url @param {import("playwright-core").BrowserContextOptions} [options]
 */
export async function visit(browser, url, options = {}) {
  const context = await browser.newContext({
    viewport: { width: 1280, height: 800 },
    reducedMotion: "reduce",
    ...options,
  });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on(
    "console",
    (message) => /Content.Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => new URL(request.url()).hostname !== "127.0.0.1" && faults.push(request.url()));
  await page.goto(url);
  return { page, faults };
}

/** A task's place in the graph, once it shows `text`. @param {import("playwright-core").Page} page @param {string} id */
export function node(page, id, text = "") {
  return page.locator(`.node[data-id="${encodeURIComponent(id)}"]`, { hasText: text });
}
