// Small pieces that several pages share.

import { h } from "./dom.js";
import { go, taskLink } from "./nav.js";
import { worded } from "./words.js";

export const number = (n) => n.toLocaleString("en");

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function age(time) {
  const seconds = Math.max(0, (Date.now() - new Date(time)) / 1000);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return Math.floor(seconds / size) + unit;
}

const stamp = (time, text) => h("time", { datetime: time, title: new Date(time).toString() }, text);

export const ago = (time) => stamp(time, `${age(time)} ago`);

export function clock(time) {
  const [date, now] = [new Date(time), new Date()];
  const day = date.toDateString() === now.toDateString() ? {} : { month: "short", day: "numeric", year: date.getFullYear() === now.getFullYear() ? undefined : "numeric" };
  return stamp(time, date.toLocaleString(undefined, { ...day, hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23", timeZoneName: "short" }));
}

/**
 * Returns the name of the reader's time zone at a date, as clock prints it.
 * @param {Date} date
 * @returns {string}
 */
export const zone = (date) => new Intl.DateTimeFormat(undefined, { timeZoneName: "short" }).formatToParts(date).find(({ type }) => type === "timeZoneName").value;

export const fullName = (ref) => (ref.namespace ? `${ref.namespace}/${ref.name}` : ref.name);

export const describe = (ref) => `${ref.kind || ref.resource} ${fullName(ref)}`;

export const object = (ref) => h("span.object", h("span.muted", ref.kind || ref.resource), " ", h("bdi", fullName(ref)));

const tones = {
  done: "good", pending: "busy", waiting: "busy", retrying: "warn", stuck: "warn", held: "hold", dead: "bad",
  forced: "bad", unconfirmed: "warn", paused: "hold", breaker: "bad", away: "bad", removed: "warn",
  ok: "good", failing: "bad", stale: "warn", warning: "warn", refused: "bad", deleting: "hold",
};

export const toneOf = (word) => (Object.hasOwn(tones, word) ? tones[word] : "plain");

export const badge = (word, tone = toneOf(word)) => h("span.badge", { "data-tone": tone }, word);

export const stateOf = (task) => (task.stuck ? "stuck" : task.state);

export const ended = (task) => task.state === "done" || task.state === "skipped";

export const button = (label, onclick, style = "") => h(`button${style}`, { type: "button", onclick }, label);

export const card = (title, aside, ...body) =>
  h("section.card", { "data-key": title, "aria-label": title }, h("header", h("h2", title), aside && h("div.aside", aside)), body);

export const empty = (title, ...advice) => h("div.empty", h("h3", title), h("p", advice));

export const heading = (title, note, ...actions) =>
  h("div.heading", h("div", h("h1", title), note && h("p.muted", note)), h("div.actions", actions));

export const more = (shown, total) => total > shown && h("li.muted", `and ${number(total - shown)} more`);

export const receipt = (r) =>
  h("li.receipt",
    h("code", r.action),
    h("span", object(r.target), r.detail && h("span.muted", ` · ${r.detail}`), r.forced && [" ", badge("forced")], r.unconfirmed && [" ", badge("unconfirmed")]),
    r.time && h("span.muted.when", r.where, " · ", clock(r.time)));

export const plan = (task) => h("ul.lines", (task.plan ?? []).map(receipt), more(task.plan?.length ?? 0, task.planCount));

/**
 * Makes a task's row in a list. The note is a line that says why the task is listed.
 * @param {object} task
 * @param {Node | string | Array} [note]
 * @returns {HTMLElement}
 */
export const taskRow = (task, note) =>
  h("li", { "data-key": task.id },
    h("a.row.task", { href: taskLink(task.id) },
      h("span.state", badge(stateOf(task))),
      h("span.what", h("span.title", object(task.owner), task.dryRun && [" ", badge("dry run")]), h("span.message", worded(task.message) || "not tried yet")),
      h("span.where.muted", `${task.hub} · ${task.rule}`),
      h("span.when.muted", ago(task.createdAt)),
      note && h("span.found", note)));

/**
 * Makes the position and the links above or below a list. A link that leads nowhere stays, so that it keeps the focus.
 * @param {"header" | "footer"} place
 * @param {Node | string | Array} position
 * @param {{newest?: string | false, newer?: string | false, older?: string | false}} to
 * @returns {HTMLElement}
 */
export function pager(place, position, { newest, newer, older }) {
  const turn = (label, href) => h("a.button.small", { href: href || false, role: "link", tabindex: 0, "aria-disabled": !href && "true", "data-turn": label }, label);
  return h(`${place}.pager`, { "data-key": place }, h("span.muted", position), h("span.turns", turn("Newest", newest), turn("Newer", newer), turn("Older", older)));
}

/**
 * Says how far a search of the log has come.
 * @param {import("./api.js").Log} log
 * @returns {HTMLElement}
 */
export function searchProgress({ started, first, last, older, newer, reached }) {
  const total = Math.max(last + 1 - first, 0);
  const left = Math.min(Math.max(newer ? last - newer : older - first, 0), total);
  return h("div.searching", { "data-key": "searching" },
    h("progress", { max: total || 1, value: started && total - left, "aria-label": "Search of the log" }),
    h("span", "Still searching the log", started ? [`. Looked at ${number(total - left)} of ${count(total, "event")}`, reached && [newer ? ", up to " : ", back to ", clock(reached)], "."] : "…"));
}

/** The search field, which is the same on every list. Its name is part of addresses that people have saved. */
export const searchField = { name: "name", label: "Search", placeholder: "Owner, dependent or task ID", maxlength: 600 };

// filters makes a form whose fields are the page's query. A field with options is a
// menu; an option is a value, or a value and its label.
export function filters(query, pageLink, fields) {
  const apply = ({ target }) => go(pageLink(Object.fromEntries(new FormData(target.form))), { replace: true, typed: true });
  const control = ({ name, options, any, ...attributes }) => {
    const value = query[name] ?? "";
    if (!options) return h("input", { name, value, type: "search", autocomplete: "off", spellcheck: "false", oninput: apply, ...attributes });
    const pairs = [["", any], ...options.map((option) => (Array.isArray(option) ? option : [option, option]))];
    if (!pairs.some(([known]) => known === value)) pairs.push([value, value]);
    return h("select", { name, onchange: apply }, pairs.map(([option, label]) => h("option", { value: option, selected: option === value }, label)));
  };
  return h("form.filters", { "data-key": "filters", role: "search", onsubmit: (event) => event.preventDefault() },
    fields.map(({ label, ...field }) => h("label", h("span", label), control(field))));
}
