// Numbers and foreign text, in the forms that the terminal uses too.

// biome-ignore-start lint/suspicious/noControlCharactersInRegex: finding them is the point
const COLOURS = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)/g;
const STEERING = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: finding them is the point

/** Shows as an escape each character that is invisible or could reorder its neighbours. @param {string} text */
export function plain(text) {
  return text.replace(STEERING, (found) => `\\u{${found.charCodeAt(0).toString(16)}}`);
}

/** A program's output without its colours, and with each redrawn line on a line of its own. @param {string} text */
export function uncoloured(text) {
  return text.replace(COLOURS, "").replace(/\r+\n?/g, "\n");
}

/** @param {string} text */
export function headline(text) {
  return uncoloured(text).trim().split("\n", 1)[0];
}

/** A path or a name at the start stays as it is. @param {string} word */
export function capital(word) {
  return word.replace(/^[a-z](?=[a-z']*(\s|$))/, (first) => first.toUpperCase());
}

/** A stable word such as `old_tests`, for reading. @param {string} word */
export function spaced(word) {
  return word.replaceAll("_", " ");
}

/** @param {number} number */
export function figure(number) {
  return number.toLocaleString("en");
}

/** @param {number} number @param {string} noun */
export function count(number, noun) {
  return `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  /** @param {number} large @param {number} small @param {string} units */
  const pair = (large, small, units) => `${large}${units[0]}${small ? ` ${small}${units[1]}` : ""}`;
  if (ms < 1000) return `${Math.max(0, Math.floor(ms))}ms`;
  if (ms < 10_000) return `${Math.floor(ms / 100) / 10}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return pair(Math.floor(seconds / 60), seconds % 60, "ms");
  if (seconds < 86_400) return pair(Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, "hm");
  return pair(Math.floor(seconds / 86_400), Math.floor(seconds / 3600) % 24, "dh");
}

/** What was spent, or nothing if no agent reported anything. @param {{cost_usd: number | null, unpriced_tokens: number}} usage */
export function spent({ cost_usd, unpriced_tokens }) {
  const dollars = cost_usd ? `$${cost_usd.toFixed(cost_usd < 0.1 ? 3 : 2)}` : "";
  return [dollars, unpriced_tokens ? `${compact(unpriced_tokens)} tokens` : ""].filter(Boolean).join(" + ");
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });
const MOMENT = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

/** @param {number} number */
export function compact(number) {
  return COMPACT.format(number);
}

/** @param {number} bytes */
export function size(bytes) {
  return bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** In the reader's time zone. @param {string} time */
export function moment(time) {
  return MOMENT.format(new Date(time));
}

/** @param {string} from @param {string} to */
export function between(from, to) {
  return Date.parse(to) - Date.parse(from);
}
