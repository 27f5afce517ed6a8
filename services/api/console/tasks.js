// The list of tasks. Its filter and its page are in the address.

import { reviewButton } from "./actions.js";
import { get, Log, pageSize } from "./api.js";
import { h } from "./dom.js";
import { matches } from "./events.js";
import { link } from "./nav.js";
import { count, empty, filters, heading, number, pager, searchField, searchProgress, taskRow } from "./parts.js";

// maxByDependent bounds the tasks that a search finds through their receipts.
const maxByDependent = 100;

export const attentionStates = "dead,held,stuck";

const states = [
  [attentionStates, "Needs a person"], ["pending,waiting", "Under way"], ["done,skipped", "Ended"],
  "pending", "waiting", "stuck", "retrying", "held", "dead", "done", "skipped",
];

/** @type {Log | undefined} The latest search among dependents, which the pages of one list share. */
let latest;

/**
 * @param {string} find
 * @param {string} [hub]
 * @returns {Log}
 */
function receiptsFor(find, hub) {
  if (latest?.query.find !== find || latest.query.hub !== hub) latest = new Log({ find, hub, dependents: true });
  return latest;
}

export function tasksPage(query) {
  const { hub, rule, state, batch, uid, cause, stuck, name } = query;
  const find = name?.trim();
  const filter = { hub, rule, state, batch, uid, cause, stuck, find };
  const pageLink = (after) => link("tasks", { ...query, continue: after });
  // A task does not know what it deleted. The log does, and names the tasks that the list must also have.
  const receipts = find ? receiptsFor(find, hub) : undefined;
  let found = new Map();
  // complete is this page's own, as another page may have taken the search further than this list.
  let complete = !receipts;
  let list;

  const tooMany = () => found.size > maxByDependent || (receipts.full && receipts.older > 0);
  const searching = () => !complete && !tooMany();
  const eventsLink = (text) => h("a", { href: link("events", { hub, name }) }, text);

  async function searchDependents() {
    const goOn = receipts.started && searching();
    await receipts.refresh();
    if (goOn && receipts.older > 0) await receipts.extend();
    found = Map.groupBy(receipts.items, (event) => event.task.id);
    filter.also = [...found.keys()].slice(0, maxByDependent).join();
    complete = !receipts.older;
  }

  /** Says what the task did to the objects that the search found. */
  function note({ id }) {
    const events = found.get(id);
    const matchCount = events?.reduce((total, event) => total + event.matchCount, 0);
    return events && matches({ ...events[0], receipts: events.flatMap((event) => event.receipts), matchCount });
  }

  function nothing() {
    if (list.total > 0) return empty("No older task matches", h("a", { href: pageLink() }, "Show the newest"), ".");
    if (Object.values(filter).some(Boolean)) {
      return empty("No task matches", "Loosen the filter, ", find && [eventsLink("search the events"), ", "], "or ", h("a", { href: link("tasks") }, "show all tasks"), ".");
    }
    return empty("No tasks yet", "A task starts when an object that a rule watches is deleted. ", h("code", "sexton plan RESOURCE NAME"),
      " shows what it would do, and ", h("code", "sexton scan"), " finds what earlier deletions left behind.");
  }

  const form = (status) =>
    filters(query, (changed) => link("tasks", changed), [
      searchField,
      { name: "state", label: "State", any: "Any state", options: states },
      { name: "hub", label: "Hub", any: "Every hub", options: status.hubs.map((hub) => hub.name) },
      { name: "rule", label: "Rule", any: "Every rule", options: [...new Set(status.hubs.flatMap((hub) => hub.rules.map((rule) => rule.name)))].sort() },
      { name: "batch", label: "Batch", placeholder: "Any batch" },
      // These come only from a link.
      uid && { name: "uid", label: "Owner's UID" },
      cause && { name: "cause", label: "Cause", any: "Any cause", options: [] },
      stuck && { name: "stuck", label: "Stuck tasks", any: "Included", options: [["false", "Left out"]] },
    ].filter(Boolean));

  function rows() {
    const { items, total, offset = 0 } = list;
    const cut = receipts && tooMany();
    const position = items.length > 0 && `${number(offset + 1)} to ${number(offset + items.length)} of ${number(total)}`;
    const turns = { newest: query.continue && pageLink(), newer: offset > 0 && pageLink(list.previous), older: list.continue && pageLink(list.continue) };
    const paged = Boolean(list.continue || query.continue);
    return h("section.card", { "data-key": "list", "aria-label": "Tasks" },
      paged && pager("header", position, turns),
      searching() && searchProgress(receipts),
      cut && h("p.searching", { "data-key": "cut" }, h("span", "So many dependents match that older tasks may be missing here. Type more of the name, or ", eventsLink("search the events"), ".")),
      items.length ? h("ul.rows", { "data-key": "rows" }, items.map((task) => taskRow(task, note(task)))) : !searching() && !cut && nothing(),
      paged && items.length > 0 && pager("footer", position, turns));
  }

  return {
    title: () => "Tasks",
    busy: searching,
    async load() {
      // The owners are found at once, so the first list does not wait for the log.
      if (receipts && (list || receipts.started)) await searchDependents();
      list = await get("/v1/tasks", { ...filter, limit: pageSize, continue: query.continue });
    },
    head: (status) => [heading("Tasks", "Newest first"), form(status)],
    view: (status) => [
      heading("Tasks", `${count(list.total, "task")}${searching() ? " so far" : ""}, newest first`,
        reviewButton(filter, ".primary")),
      form(status),
      rows(),
    ],
  };
}
