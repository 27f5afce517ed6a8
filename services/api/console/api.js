// Requests to the server.

const patience = 20_000;

// A Problem with status 0 is no answer at all.
export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export function withQuery(path, query = {}) {
  const encoded = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return encoded ? `${path}?${encoded.replaceAll("%2C", ",")}` : path;
}

export async function call(method, url, options) {
  let response, answer;
  try {
    response = await fetch(url, { method, signal: AbortSignal.timeout(patience), ...options });
    answer = await response.json();
  } catch {
    if (!response || response.ok) throw new Problem(0, "the server does not answer");
  }
  if (!response.ok) throw new Problem(response.status, answer?.detail ?? `the server answered ${response.status}`);
  return answer;
}

export const get = (path, query) => call("GET", withQuery(path, query));

export const post = (path, body = {}) =>
  call("POST", path, { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export const taskPath = (id) => `/v1/tasks/${encodeURIComponent(id)}`;

// Outdated says that the rows which a page keeps are of another log, or were read with other rights.
export class Outdated extends Problem {
  constructor() {
    super(409, "the log or your rights have changed");
  }
}

const maxFollowed = 500;
// maxCatchUp bounds the requests that close a gap. After that, starting again from the newest is quicker.
const maxCatchUp = 5;

export const pageSize = 50;

// Log is a stretch of the event log, newest first. It asks by position, so nothing is
// missed or repeated over a lost connection. The stretch grows back from the log's end or
// from the query's before, or else forwards from the query's after.
export class Log {
  /** @param {Record<string, string | number | boolean | undefined>} query */
  constructor({ after, ...query }) {
    [this.query, this.after] = [query, after];
    this.#forget();
  }

  #forget() {
    // older and newer are 0 where the search has come to an end. first and last bound the query's period.
    Object.assign(this, { items: [], older: 0, newer: 0, end: 0, first: 0, last: 0, scope: undefined, endTime: undefined, reached: undefined });
  }

  async #read(query) {
    const { scope, end, endTime } = this;
    const page = await get("/console/api/log", { ...this.query, ...query });
    const rewritten = page.end < end || (query.after === end && page.afterTime && page.afterTime !== endTime);
    if (scope !== this.scope && scope) throw new Outdated();
    if (this.scope && (page.scope !== this.scope || rewritten)) {
      this.#forget();
      throw new Outdated();
    }
    return page;
  }

  get started() {
    return Boolean(this.scope);
  }

  /** Reads the first page, and from then on what has come since. */
  async refresh() {
    const { started, end } = this;
    const forwards = Boolean(this.after);
    const page = await this.#read(started ? { after: end, before: forwards ? 1 : this.query.before } : { after: this.after, oldest: forwards });
    // A page may end early among other hubs' events, which is no reason to drop the rows.
    for (let round = 0; started && page.older && page.items.length < pageSize && round < maxCatchUp; round++) {
      const more = await this.#read({ after: end, before: page.older });
      Object.assign(page, { items: [...page.items, ...more.items], older: more.older, reached: more.reached });
    }
    if (started !== this.started || end !== this.end) return; // Another call came first.
    if (!started || page.older) Object.assign(this, { items: page.items, older: page.older ?? 0, newer: page.newer ?? 0, reached: page.reached });
    else this.items = [...page.items, ...this.items];
    Object.assign(this, { end: page.end, endTime: page.endTime, first: page.first, last: page.last, scope: page.scope });
    this.items = this.items.filter(({ position }) => position >= page.first);
    this.#keep(maxFollowed);
  }

  /** Cuts the stretch down at the end where it grows. */
  #keep(size) {
    if (this.items.length <= size) return;
    this.items = this.after ? this.items.slice(-size) : this.items.slice(0, size);
    if (this.after) this.newer = this.items[0].position;
    else this.older = this.items.at(-1).position;
  }

  get full() {
    return this.items.length >= maxFollowed;
  }

  /** Reads the next page at the end where the stretch grows. */
  async extend() {
    const { older, newer } = this;
    const page = await this.#read(this.after ? { after: newer, oldest: true } : { before: older });
    if (older !== this.older || newer !== this.newer) return;
    this.items = this.after ? [...page.items, ...this.items] : [...this.items, ...page.items];
    Object.assign(this, { older: page.older ?? 0, newer: page.newer ?? 0, reached: page.reached });
  }

  /** Whether the rows are fewer than a page only because the search has not finished. */
  get searching() {
    return this.items.length < pageSize && (this.older > 0 || this.newer > 0);
  }

  /** Takes a search one step further towards a whole page. */
  async fill() {
    await this.extend();
    this.#keep(pageSize);
  }
}
