// Talks to the console. The token comes in the first link, and stays in this port's storage.

const linked = new URLSearchParams(location.search).get("token");
if (linked) {
  localStorage.setItem("token", linked);
  history.replaceState(null, "", `/${location.hash}`);
}

const PATIENCE_MS = 60_000;
/** How far the console's clock is ahead of this one, as it may be on another machine. */
let skew = 0;

export class Trouble extends Error {
  /** @param {"offline" | "locked" | "refused"} kind @param {string} message @param {string} [next] */
  constructor(kind, message, next) {
    super(message);
    this.kind = kind;
    this.next = next;
  }

  /** @param {unknown} error */
  static from(error) {
    return error instanceof Trouble ? error : new Trouble("refused", String(error), "reload the page");
  }
}

/** @param {string} path @param {RequestInit} [init] */
async function call(path, init) {
  // Read each time: another tab may have been given a newer link.
  const headers = { authorization: `Bearer ${localStorage.getItem("token")}`, "content-type": "application/json" };
  let response;
  let text;
  try {
    response = await fetch(`/api/${path}`, { ...init, headers, signal: AbortSignal.timeout(PATIENCE_MS) });
    text = await response.text();
  } catch {
    throw new Trouble("offline", "the console does not answer", "start it again with `espalier console`");
  }
  if (response.status === 401) throw new Trouble("locked", "the token is out of date", "open the console's new link");
  if (!response.headers.get("content-type")?.includes("json")) throw new Trouble("refused", text, "check the link");
  const body = JSON.parse(text);
  if (!response.ok) throw new Trouble("refused", body.error, body.next);
  return body;
}

/** The parameters that have a value. @param {Record<string, string | number | null | undefined>} params */
export function query(params) {
  const given = Object.entries(params).filter(([, value]) => value || value === 0);
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/** @param {string} report @param {Parameters<typeof query>[0]} params @returns {Promise<any>} */
export function get(report, params) {
  return call(`${report}?${query(params)}`);
}

/** @returns {Promise<Pulse>} */
export async function pulse() {
  const pulse = await call("pulse");
  const measured = Date.parse(pulse.now) - Date.now();
  skew = Math.abs(measured) > 2000 ? measured : 0;
  return pulse;
}

/** @param {ActionRequest} request @returns {Promise<{number: number}>} */
export function act(request) {
  return call("actions", { method: "POST", body: JSON.stringify(request) });
}

/** The time on the console's clock. */
export function now() {
  return Date.now() + skew;
}
