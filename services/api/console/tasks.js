// The list of tasks. Its filter and its page are in the address.

import { reviewButton } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { link } from "./nav.js";
import { count, empty, filters, heading, number, taskRow } from "./parts.js";

const pageSize = 50;

export const attentionStates = "dead,held,stuck";

const states = [
  [attentionStates, "Needs a person"], ["pending,waiting", "Under way"], ["done,skipped", "Ended"],
  "pending", "waiting", "stuck", "retrying", "held", "dead", "done", "skipped",
];

export function tasksPage(query) {
  const { hub, rule, state, batch, name } = query;
  const filter = { hub, rule, state, batch, search: name?.trim() };
  const pageLink = (after) => link("tasks", { ...query, continue: after });
  let list;

  const nothing = () =>
    Object.values(query).some(Boolean)
      ? empty("No task matches", "Loosen the filter, or ", h("a", { href: link("tasks") }, "show all tasks"), ".")
      : empty("No tasks yet", "A task starts when an object that a rule watches is deleted. ", h("code", "sexton plan RESOURCE NAME"),
        " shows what it would do, and ", h("code", "sexton scan"), " finds what earlier deletions left behind.");

  return {
    title: () => "Tasks",
    async load() {
      list = await get("/v1/tasks", { ...filter, limit: pageSize, continue: query.continue });
    },
    view: (status) => [
      heading("Tasks", `${count(list.total, "task")}, newest first`,
        reviewButton(filter, ".primary")),
      filters(query, (changed) => link("tasks", changed), [
        { name: "name", label: "Name", placeholder: "Part of a name" },
        { name: "state", label: "State", any: "Any state", options: states },
        { name: "hub", label: "Hub", any: "Every hub", options: status.hubs.map((hub) => hub.name) },
        { name: "rule", label: "Rule", any: "Every rule", options: [...new Set(status.hubs.flatMap((hub) => hub.rules.map((rule) => rule.name)))].sort() },
        { name: "batch", label: "Batch", placeholder: "Any batch" },
      ]),
      h("section.card", { "data-key": "list", "aria-label": "Tasks" },
        list.items.length ? h("ul.rows", list.items.map(taskRow)) : nothing(),
        (list.continue || query.continue) &&
          h("footer",
            h("span.muted", `${list.items.length} of ${number(list.total)}`),
            query.continue && h("a.button.small", { href: pageLink() }, "Newest"),
            list.continue && h("a.button.small", { href: pageLink(list.continue), rel: "next" }, "Older"))),
    ],
  };
}
