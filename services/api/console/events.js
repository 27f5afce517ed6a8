// The event log, newest first. Its first page follows the log as it grows.

import { Log } from "./api.js";
import { h } from "./dom.js";
import { link, taskLink } from "./nav.js";
import { badge, clock, count, describe, empty, filters, heading, object, toneOf } from "./parts.js";

const types = [
  "object", "object.deleting", "object.deleted", "maintenance", "maintenance.changed", "maintenance.requested",
  "task", ...["pending", "waiting", "retrying", "held", "done", "skipped", "dead", "receipts"].map((word) => `task.${word}`),
  "operator", ...["approve", "retry", "skip", "release", "pause", "resume", "replay", "scan", "rebind", "undo"].map((word) => `operator.${word}`),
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
  if (task?.stuck) return `stuck: ${task.message}`;
  return task?.message || said || task?.reason;
}

function row(event) {
  const { task, hub } = event;
  const href = task?.id ? taskLink(task.id) : link("tasks", { hub, rule: task?.rule, name: event.object?.name });
  return h("li", { "data-key": event.position },
    h("a.row.event", { href },
      h("span.when.muted", clock(event.time)),
      h("span.state", badge(event.type, eventTone(event))),
      h("span.what", event.object && h("span.title", object(event.object)), h("span.message", summary(event))),
      h("span.where.muted", task?.rule ? `${hub} · ${task.rule}` : hub)));
}

// The address holds UTC, so that a link means the same to everyone; the field, local time.
function toField(time) {
  const date = new Date(time);
  return isNaN(date) ? "" : new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

const fromField = (local) => local && new Date(local).toISOString();

export function eventsPage(query) {
  const { hub, type, name, since, until, before } = query;
  const log = new Log({ hub, type, name: name?.trim(), since, until, before });
  const pageLink = (position) => link("events", { ...query, before: position });
  const live = !before && !until;

  function nothing() {
    if (log.older) return empty("Nothing in this part of the log", "Older goes on with the search.");
    if (Object.values(query).some(Boolean)) return empty("No event matches", "A name must be given whole. Loosen the filter, or ", h("a", { href: link("events") }, "show all events"), ".");
    return empty("The log is empty", "Delete an object that a rule watches, and its events appear here as they happen.");
  }

  return {
    title: () => "Events",
    load: () => log.refresh(),
    view: (status) => [
      heading("Events", live ? "Newest first, following live" : "Newest first, standing still",
        live ? log.end > 0 && h("a.button", { href: pageLink(log.end + 1) }, "Stop following") : h("a.button", { href: link("events", { hub, type, name, since }) }, "Follow live")),
      filters({ ...query, until: toField(until) }, (changed) => link("events", { ...changed, until: fromField(changed.until) }), [
        { name: "name", label: "Name", placeholder: "An owner's name" },
        { name: "type", label: "Type", any: "Every type", options: types },
        { name: "hub", label: "Hub", any: "Every hub", options: status.hubs.map((hub) => hub.name) },
        { name: "since", label: "Since", any: "The start", options: spans },
        { name: "until", label: "Until", type: "datetime-local", max: "9999-12-31T00:00" },
      ]),
      h("section.card", { "data-key": "list", "aria-label": "Events" },
        log.items.length ? h("ul.rows", log.items.map(row)) : nothing(),
        log.older > 0 && h("footer", h("span.muted", count(log.items.length, "event")), h("a.button.small", { href: pageLink(log.older), rel: "next" }, "Older"))),
    ],
  };
}
