// The rules and the hubs that are in force, each with where it comes from.

import { get } from "./api.js";
import { h } from "./dom.js";
import { link } from "./nav.js";
import { badge, count, empty, heading, sentence, sum } from "./parts.js";

/**
 * @typedef {{name: string, source: string, health: string, problems: string[]}} Item
 * @typedef {Item & {inForce: boolean, dryRun?: boolean, loading?: boolean, watches: string[], hubs: string[], tasks: Object<string, number>}} Rule
 * @typedef {Item & {labels?: Object<string, string>, rules: string[]}} Hub
 * @typedef {{title: () => string, load: () => Promise<void>, view: () => Node[]}} Page
 */

const named = 6;

/** @param {string[]} names */
const some = (names) => names.slice(0, named).join(", ") + (names.length > named ? ` and ${names.length - named} more` : "");

/**
 * @param {Item} item
 * @param {string} href where its tasks are
 * @param {string} about
 * @param {(Node|string|false)[]} marks
 */
const row = (item, href, about, ...marks) =>
  h("li", { "data-key": `${item.source}/${item.name}` },
    h("a.row.in-force", { href },
      h("span.state", badge(item.health)),
      h("span.what",
        h("span.title", h("bdi", item.name), marks),
        about && h("span.muted", about),
        item.problems.slice(0, named).map((problem) => h("span.problem", sentence(problem)))),
      h("span.where.muted", item.source)));

/**
 * @param {string} title
 * @param {Node[]} rows
 * @param {Node} nothing
 */
const listOf = (title, rows, nothing) => h("section.card", { "data-key": "list", "aria-label": title }, rows.length ? h("ul.rows", rows) : nothing);

/** @returns {Page} */
export function rulesPage() {
  /** @type {Rule[]} */
  let rules;
  /** @param {Rule} rule */
  const about = (rule) =>
    rule.inForce ? `Watches ${some(rule.watches)} on ${some(rule.hubs) || "no hub"} · ${rule.loading ? "counting its tasks…" : count(sum(Object.values(rule.tasks), Number), "task")}` : "";
  return {
    title: () => "Rules",
    async load() {
      rules = (await get("/v1/rules")).items;
    },
    view: () => [
      heading("Rules", `${count(rules.filter((rule) => rule.inForce).length, "rule")} in force`),
      listOf("Rules", rules.map((rule) => row(rule, link("tasks", { rule: rule.name }), about(rule), rule.dryRun && [" ", badge("dry run")])),
        empty("No rules yet", "Add one to the configuration file, or apply a CleanupRule.")),
    ],
  };
}

/** @returns {Page} */
export function hubsPage() {
  /** @type {{items: Hub[], unused?: {secret: string, problem: string}[]}} */
  let list;
  /** @param {Hub} hub */
  const about = ({ rules, labels = {} }) =>
    [rules.length ? `Runs ${some(rules)}` : "No rule names or selects it", some(Object.entries(labels).map((pair) => pair.join("=")))].filter(Boolean).join(" · ");
  return {
    title: () => "Hubs",
    async load() {
      list = await get("/v1/hubs");
    },
    view: () => [
      heading("Hubs", count(list.items.length, "hub")),
      listOf("Hubs", [
        ...list.items.map((hub) => row(hub, link("tasks", { hub: hub.name }), about(hub))),
        ...(list.unused ?? []).map(({ secret, problem }) => row({ name: secret, source: "Secret", health: "refused", problems: [problem] }, link("hubs"), "")),
      ], empty("No hubs", "This token may see none of them.")),
    ],
  };
}
