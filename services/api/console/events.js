// The event log, newest first. Its first page follows the log as it grows.

import { Log } from "./api.js";
import { h } from "./dom.js";
import { link, taskLink } from "./nav.js";
import { badge, clock, count, describe, empty, filters, heading, number, object, pager, searchField, searchProgress, toneOf, zone } from "./parts.js";
import { worded } from "./words.js";

const types = [
  "object", "object.deleting", "object.deleted", "maintenance", "maintenance.changed", "maintenance.requested",
  "task", ...["pending", "waiting", "retrying", "held", "done", "skipped", "dead", "stuck", "receipts"].map((word) => `task.${word}`),
  "operator", ...["approve", "retry", "run-now", "skip", "release", "pause", "resume", "replay", "scan", "rebind", "undo"].map((word) => `operator.${word}`),
].map((type) => [type, type.includes(".") ? type : `${type}.*`]);

const spans = [["15m", "15 minutes ago"], ["1h", "An hour ago"], ["24h", "A day ago"], ["168h", "A week ago"]];

export function eventTone({ type, task, forcedCount }) {
  const [noun, verb] = type.split(".");
  if (noun === "operator") return "hold";
  return forcedCount ? "bad" : toneOf(verb === "waiting" && task?.stuck ? "stuck" : verb);
}

// summary says in one line what an event adds to its type.
export function summary(event) {
  const { type, task, receipts, receiptCount, forcedCount, maintenance, actor, detail } = event;
  if (receipts) {
    const what = receiptCount === 1 ? describe(receipts[0].target) : count(receiptCount, "object");
    const verbs = [...new Set(receipts.map((receipt) => receipt.action))].join(", ");
    return `${task?.dryRun ? "would " : ""}${verbs} ${what}${forcedCount ? ` (${forcedCount} forced)` : ""}`;
  }
  const said = maintenance ? `${maintenance.previous || "none"} → ${maintenance.state || "none"}` : detail;
  if (actor && !type.startsWith("task.")) return `by ${actor}${said ? `: ${said}` : ""}`;
  if (type === "object.deleting") return "its deletion was asked for";
  if (type === "object.deleted") return event.inferred ? "it was found to be gone" : "it is gone";
  if (task?.stuck) return `stuck: ${worded(task.message)}`;
  return worded(task?.message) || said || task?.reason;
}

/**
 * Names the receipts that a search found in an event.
 * @param {{task?: {dryRun?: boolean}, receipts: {action: string, target: object, forced?: boolean, unconfirmed?: boolean}[], matchCount: number}} event
 * @returns {HTMLElement[]}
 */
export function matches({ task, receipts, matchCount }) {
  const shown = receipts.slice(0, 3);
  return [
    ...shown.map(({ action, target, forced, unconfirmed }) =>
      h("span", task?.dryRun && "would ", h("code", action), " ", h("mark", h("bdi", describe(target))), forced && [" ", badge("forced")], unconfirmed && [" ", badge("unconfirmed")])),
    matchCount > shown.length && h("span.muted", `and ${number(matchCount - shown.length)} more that match`),
  ];
}

/**
 * Returns where an event leads: to its task, or to the tasks of that very owner and not of one with its name.
 * An event of a hub that the user may not see leads nowhere.
 * @param {{hub: string, taskIDs?: string[], task?: {rule: string}, object?: {uid: string}}} event
 * @returns {string | false}
 */
function destination({ hub, taskIDs, task, object }) {
  if (taskIDs?.length === 1) return taskLink(taskIDs[0]);
  return (!object || Boolean(object.uid)) && link("tasks", { hub, rule: task?.rule, uid: object?.uid });
}

function row(event) {
  const { task, hub, matchCount } = event;
  const href = destination(event);
  const said = matchCount ? matchCount < event.receiptCount && `among ${count(event.receiptCount, "change")}` : summary(event);
  return h("li", { "data-key": event.position },
    h(href ? "a.row.event" : "div.row.event", { href },
      h("span.when.muted", clock(event.time)),
      h("span.state", badge(event.type, eventTone(event))),
      h("span.what", event.object && h("span.title", object(event.object)), h("span.message", said)),
      h("span.where.muted", task?.rule ? `${hub} · ${task.rule}` : hub),
      matchCount > 0 && h("span.found", matches(event))));
}

// The address holds UTC, so that a link means the same to everyone; the field, local time.
const toField = (date) => new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

const fromField = (local) => local && new Date(local).toISOString();

/** The field names a minute, and means all of it. */
const endOfMinute = (date) => `${date.toISOString().slice(0, 17)}59.999999999Z`;

export function eventsPage(query) {
  const { hub, type, name, since, before, after } = query;
  const until = /^\d{4}-/.test(query.until) && !isNaN(new Date(query.until)) ? new Date(query.until) : undefined;
  const filter = { hub, type, name, since, until: until?.toISOString() };
  const log = new Log({ hub, type, find: name?.trim(), since, until: until && endOfMinute(until), before, after });
  const pageLink = (position) => link("events", { ...filter, ...position });
  const turned = Boolean(before || after);
  const live = !turned && !until;

  function nothing() {
    if (turned) return empty("No older event matches", h("a", { href: pageLink() }, "Show the newest"), ".");
    if (Object.values(filter).some(Boolean)) return empty("No event matches", "The search is complete. Loosen the filter, or ", h("a", { href: link("events") }, "show all events"), ".");
    return empty("No events yet", "Delete an object that a rule watches, and its events appear here as they happen.");
  }

  /** Counts from the newest event. A filter leaves gaps, so the rows may be fewer than the stretch. */
  function position({ items, first, last }) {
    const [from, to] = [items[0], items.at(-1)].map(({ position }) => Math.max(last + 1 - position, 1));
    const stretch = `${number(from)} to ${number(to)} of ${number(last + 1 - first)}`;
    return items.length > to - from ? stretch : `${count(items.length, "event")} among ${stretch}`;
  }

  function rows() {
    const { items, searching } = log;
    const older = after ? Number(after) >= log.first && Number(after) + 1 : !searching && log.older;
    const newer = after ? !searching && log.newer : before && before - 1;
    const turns = { newest: turned && pageLink(), newer: newer > 0 && pageLink({ after: newer }), older: older > 0 && pageLink({ before: older }) };
    const paged = turned || older > 0;
    return h("section.card", { "data-key": "list", "aria-label": "Events" },
      paged && pager("header", items.length > 0 && position(log), turns),
      searching && searchProgress(log),
      items.length ? h("ul.rows", { "data-key": "rows" }, items.map(row)) : !searching && nothing(),
      paged && items.length > 0 && pager("footer", position(log), turns));
  }

  const head = (status) => [
    heading("Events", live ? "Newest first, following live" : "Newest first, standing still",
      live ? log.end > 0 && h("a.button", { href: pageLink({ before: log.end + 1 }) }, "Stop following") : h("a.button", { href: pageLink({ until: "" }) }, "Follow live")),
    filters({ ...filter, until: until && toField(until) }, (changed) => link("events", { ...changed, until: fromField(changed.until) }), [
      searchField,
      { name: "type", label: "Type", any: "Every type", options: types },
      { name: "hub", label: "Hub", any: "Every hub", options: status.hubs.map((hub) => hub.name) },
      { name: "since", label: "Since", any: "The start", options: spans },
      { name: "until", label: `Until (${zone(until ?? new Date())})`, type: "datetime-local", max: "9999-12-31T00:00" },
    ]),
  ];

  return {
    title: () => "Events",
    busy: () => log.searching,
    async load() {
      const goOn = log.searching;
      await log.refresh();
      if (goOn && log.searching) await log.fill();
    },
    // Nothing is newer than these rows, so they belong to the first page.
    redirect: () => after && !log.newer && pageLink(),
    head,
    view: (status) => [head(status), rows()],
  };
}
