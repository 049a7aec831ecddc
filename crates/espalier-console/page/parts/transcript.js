// Shows a transcript of any size by holding only a few of its pages, and follows one that grows.

import { get, Trouble } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { capital, figure, size, uncoloured } from "../lib/text.js";
import { iconButton } from "./bits.js";

const MOST_PAGES = 5;
const FOLLOW_MS = 300;
/** The next page is fetched when the reader is this near to it. */
const NEAR_PX = 1200;

/** @typedef {{plan: string, task: string, transcript: string}} Source */

/** @type {Reader | undefined} */
let current;

/** @param {Source} source @param {boolean} isLive */
export function transcript(source, isLive) {
  if (!current?.element.isConnected || JSON.stringify(current.source) !== JSON.stringify(source)) {
    current = new Reader(source, isLive);
  }
  current.isLive = isLive;
  return current.element;
}

class Reader {
  element = document.createElement("div");
  /** @type {TranscriptPage[]} In order, with no gap. */
  pages = [];
  /** @type {WeakMap<TranscriptPage, Child>} */
  shapes = new WeakMap();
  size = 0;
  isFollowing = true;
  trouble = "";
  /** @type {{text: string, hits: {page: number, count: number}[], total: number, at: number} | undefined} */
  search;
  /** One change to the pages at a time. @type {Promise<unknown>} */
  queue = Promise.resolve();

  /** @param {Source} source @param {boolean} isLive */
  constructor(source, isLive) {
    this.source = source;
    this.isLive = isLive;
    this.element.className = "transcript";
    this.draw();
    this.follow();
  }

  get frame() {
    return /** @type {HTMLElement} */ (this.element.querySelector(".log"));
  }

  /** @param {number} [page] the last, if none is given @returns {Promise<TranscriptPage>} */
  async fetch(page) {
    const fetched = await get("transcript", { ...this.source, page });
    this.size = fetched.size;
    return fetched;
  }

  /** @param {() => Promise<void>} change */
  next(change) {
    this.queue = this.queue.then(async () => {
      try {
        await change();
        this.trouble = "";
      } catch (error) {
        this.trouble = capital(Trouble.from(error).message);
      }
      this.draw();
    });
    return this.queue;
  }

  /** It reads once more after the attempt has ended, for its last words. */
  async follow() {
    for (let goesOn = true; goesOn; goesOn &&= this.element.isConnected) {
      goesOn = this.isLive;
      if (!document.hidden || !goesOn) await this.next(() => (this.isFollowing ? this.showEnd() : this.extend(true)));
      goesOn ||= this.trouble !== "";
      await new Promise((resolve) => setTimeout(resolve, FOLLOW_MS));
    }
  }

  async showEnd() {
    const last = await this.fetch();
    const held = (/** @type {number} */ number) => this.pages.find((page) => page.number === number);
    const earlier = held(last.number - 1);
    const before = last.number === 0 ? [] : [earlier?.is_full ? earlier : await this.fetch(last.number - 1)];
    // The reader may have scrolled away meanwhile.
    if (!this.isFollowing) return;
    const same = held(last.number);
    this.pages = [...before, same?.size === last.size ? same : last];
    this.draw();
    this.frame.scrollTop = this.frame.scrollHeight;
  }

  /** Fetches what lies just past the edge that the reader is near. @param {boolean} mayHaveGrown */
  async extend(mayHaveGrown) {
    const { frame, pages } = this;
    const [first, last] = [pages[0], pages[pages.length - 1]];
    if (!first) return;
    if (frame.scrollTop < NEAR_PX && first.number > 0) {
      this.hold([await this.fetch(first.number - 1), ...pages].slice(0, MOST_PAGES), first);
    } else if (frame.scrollHeight - frame.scrollTop - frame.clientHeight < NEAR_PX) {
      if (!hasEnd(last) && last.is_full)
        this.hold([...pages, await this.fetch(last.number + 1)].slice(-MOST_PAGES), last);
      else if (mayHaveGrown || !hasEnd(last)) await this.refresh(last);
    }
  }

  /** @param {TranscriptPage} last */
  async refresh(last) {
    const grown = await this.fetch(last.number);
    if (grown.size === last.size && hasEnd(grown)) return;
    const following = hasEnd(grown) ? [] : [await this.fetch(last.number + 1)];
    this.hold([...this.pages.slice(0, -1), grown, ...following].slice(-MOST_PAGES), last);
  }

  /** Changes the pages, keeping `anchor` where it is on the screen. @param {TranscriptPage[]} pages @param {TranscriptPage} anchor */
  hold(pages, anchor) {
    const top = () => this.frame.querySelector(`[data-page="${anchor.number}"]`)?.getBoundingClientRect().top ?? 0;
    const before = top();
    this.pages = pages;
    this.draw();
    this.frame.scrollTop += top() - before;
  }

  /** @param {number} number */
  async showPage(number) {
    this.isFollowing = false;
    if (!this.pages.some((page) => page.number === number && page.is_full)) this.pages = [await this.fetch(number)];
    this.draw();
  }

  toStart = () =>
    this.next(async () => {
      await this.showPage(0);
      this.frame.scrollTop = 0;
    });

  toEnd = () => {
    this.isFollowing = true;
    return this.next(() => this.showEnd());
  };

  /** Goes to the next match, or with `step` -1 to the one before. @param {number} step */
  find = (step) =>
    this.next(async () => {
      const text = this.element.querySelector("input")?.value ?? "";
      if (text !== this.search?.text) this.shapes = new WeakMap();
      if (!text) {
        this.search = undefined;
        return;
      }
      if (text !== this.search?.text || this.isLive) {
        /** @type {{page: number, count: number}[]} */
        const found = await get("find", { ...this.source, text });
        const at = text === this.search?.text ? this.search.at : step > 0 ? -1 : 0;
        this.search = { text, at, hits: found, total: found.reduce((sum, it) => sum + it.count, 0) };
      }
      const { search } = this;
      if (!search?.total) return;
      search.at = (search.at + step + search.total) % search.total;
      let nth = search.at;
      for (const hit of search.hits) {
        if (nth < hit.count) return this.showMatch(hit.page, nth);
        nth -= hit.count;
      }
    });

  /** @param {number} page @param {number} nth */
  async showMatch(page, nth) {
    await this.showPage(page);
    this.frame.querySelector("[data-current]")?.removeAttribute("data-current");
    const mark = this.frame.querySelectorAll(`[data-page="${page}"] mark`)[nth];
    if (!mark) return;
    mark.setAttribute("data-current", "");
    this.frame.scrollTop +=
      mark.getBoundingClientRect().top - this.frame.getBoundingClientRect().top - this.frame.clientHeight / 2;
    mark.scrollIntoView({ block: "nearest" });
  }

  onscroll = () => {
    const { frame, pages } = this;
    const isAtBottom = frame.scrollHeight - frame.scrollTop - frame.clientHeight < 4;
    this.isFollowing = isAtBottom && pages.length > 0 && hasEnd(pages[pages.length - 1]);
    if (!this.isFollowing) this.next(() => this.extend(false));
  };

  draw() {
    const { search } = this;
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      if (event.key === "Enter") this.find(event.shiftKey ? -1 : 1);
    };
    /** @param {{target: HTMLInputElement}} event */
    const oninput = ({ target }) => target.value || this.find(1);
    /** @param {KeyboardEvent} event */
    const jump = (event) => {
      if (event.key !== "Home" && event.key !== "End") return;
      event.preventDefault();
      (event.key === "Home" ? this.toStart : this.toEnd)();
    };
    const state = this.isLive ? (this.isFollowing ? "Following" : "Still growing") : "";
    const pages = this.pages.map((page) => {
      if (!this.shapes.has(page))
        this.shapes.set(page, h("div", { key: page.number, "data-page": page.number }, lines(page.text, search?.text)));
      return this.shapes.get(page);
    });
    render(this.element, [
      h(
        "div.toolbar",
        {},
        h("input", {
          type: "search",
          placeholder: "Find in the transcript",
          "aria-label": "Find in the transcript",
          onkeydown,
          oninput,
        }),
        h(
          "span.hits",
          { role: "status" },
          search && (search.total ? `${figure(search.at + 1)} of ${figure(search.total)}` : "No match"),
        ),
        Boolean(search?.total) &&
          h(
            "span.steps",
            {},
            iconButton("up", "Previous match", () => this.find(-1)),
            iconButton("down", "Next match", () => this.find(1)),
          ),
        h("small.extent", {}, this.trouble || [state, this.size > 0 && size(this.size)].filter(Boolean).join(" · ")),
        iconButton("top", "Go to the start", this.toStart),
        iconButton("bottom", "Go to the end", this.toEnd),
      ),
      h(
        "div.log",
        { tabindex: 0, role: "region", "aria-label": "Transcript", onscroll: this.onscroll, onkeydown: jump },
        pages,
      ),
    ]);
  }
}

/** Whether it was the last page when it was fetched. @param {TranscriptPage} page */
function hasEnd(page) {
  return page.number === page.pages - 1;
}

/** Espalier's headings and the agent's actions stand out from the rest. @param {string} text @param {string} [sought] */
function lines(text, sought) {
  const pattern = sought && new RegExp(`(${sought.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`, "i");
  /** @param {string} part */
  const marked = (part) =>
    pattern ? part.split(pattern).map((piece, at) => (at % 2 ? h("mark", {}, piece) : piece)) : part;
  return uncoloured(text)
    .split(/^((?:──|▸) .*\n?)/m)
    .map((part, at) =>
      at % 2 ? h(part.startsWith("▸") ? "div.deed" : "div.heading", {}, marked(part)) : marked(part),
    );
}
