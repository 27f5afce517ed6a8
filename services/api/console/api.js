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

const maxFollowed = 500;

// Log is the newest part of the event log. It asks by position, so nothing is
// missed or repeated over a lost connection.
export class Log {
  items = [];
  older = 0;
  end = 0;

  constructor(query) {
    this.query = query;
  }

  async refresh() {
    const page = await get("/console/api/log", { ...this.query, after: this.end });
    if (page.end < this.end) {
      this.end = 0; // The log was lost, and has started again.
      return this.refresh();
    }
    if (!this.end || page.older) [this.items, this.older] = [page.items, page.older];
    else this.items = [...page.items, ...this.items];
    this.end = page.end;
    if (this.items.length > maxFollowed) {
      this.items.length = maxFollowed;
      this.older = this.items.at(-1).position;
    }
  }

  get full() {
    return this.items.length >= maxFollowed;
  }

  async extend() {
    const before = this.older;
    const page = await get("/console/api/log", { ...this.query, before });
    if (before === this.older) [this.items, this.older] = [[...this.items, ...page.items], page.older];
  }
}
