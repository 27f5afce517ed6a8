// The overview: what needs a person, then counts, then recent activity.

import { reviewButton } from "./actions.js";
import { get } from "./api.js";
import { pause, resume } from "./brakes.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { link } from "./nav.js";
import { ago, badge, button, card, count, empty, heading, number, sum, taskRow, toneOf } from "./parts.js";
import { attentionStates } from "./tasks.js";

const listed = 8;

// The columns, each with the states that it links to.
const columns = [
  { label: "Dead", state: "dead", of: (rule) => rule.tasks.dead },
  { label: "Held", state: "held", of: (rule) => rule.tasks.held },
  { label: "Stuck", state: "stuck", of: (rule) => rule.stuck },
  { label: "Retrying", state: "retrying", of: (rule) => rule.tasks.retrying },
  { label: "Under way", state: "pending,waiting", of: (rule) => (rule.tasks.pending ?? 0) + (rule.tasks.waiting ?? 0) },
  { label: "Ended", state: "done,skipped", of: (rule) => (rule.tasks.done ?? 0) + (rule.tasks.skipped ?? 0) },
];

export function needs(status) {
  const rules = status.hubs.flatMap((hub) => hub.rules);
  const stops = (kind) => status.hubs.flatMap((hub) => Object.entries(hub.brakes[kind] ?? {}).map(([rule, stop]) => ({ hub: hub.name, rule, ...stop })));
  const [dead, held, stuck] = columns.map((column) => sum(rules, column.of));
  const [away, breakers, pauses] = [status.hubs.filter((hub) => hub.problem), stops("breakers"), stops("pauses")];
  const [faults, setup, warnings] = [faultsOf(status), setupProblems(status), warningsOf(status)];
  const total = dead + held + stuck + sum([away, faults, breakers, pauses, setup, warnings], (list) => list.length);
  return { rules, held, away, faults, breakers, pauses, setup, warnings, total };
}

/**
 * Lists the work that has stopped although no brake is on.
 * @param {{hubs: {name: string, faults?: string[]}[], removedHubs?: {name: string, unfinished: number}[]}} status
 * @returns {{title: string, message: string}[]}
 */
function faultsOf({ hubs, removedHubs = [] }) {
  return [
    ...hubs.flatMap(({ name, faults = [] }) => faults.map((message) => ({ title: `Something does not work on hub ${name}`, message }))),
    ...removedHubs.map(({ name, unfinished }) =>
      ({ title: `Hub ${name} was removed with ${count(unfinished, "unfinished task")}`, message: "put it back in the configuration to finish or skip its work" })),
  ];
}

/**
 * Lists what stops no work, but needs a look.
 * @param {{hubs: {name: string, warnings?: string[]}[]}} status
 * @returns {{title: string, message: string}[]}
 */
function warningsOf({ hubs }) {
  return hubs.flatMap(({ name, warnings = [] }) => warnings.map((message) => ({ title: `Hub ${name} needs a look`, message })));
}

/**
 * Lists what is written in a configuration file and is not in force.
 * @param {{config?: {process: string, error?: string, restart?: string[]}[], hubs: {name: string, rules: {name: string, problem?: string}[]}[]}} status
 * @returns {{title: string, message: string}[]}
 */
function setupProblems({ config = [], hubs }) {
  return [
    ...config.filter(({ error }) => error).map(({ process, error }) =>
      ({ title: `sexton ${process} cannot load its configuration, and keeps the last good one`, message: error })),
    ...config.filter(({ restart }) => restart).map(({ process, restart }) =>
      ({ title: `sexton ${process} needs a restart`, message: `to take up ${restart.join(", ")}` })),
    ...hubs.flatMap((hub) => hub.rules.filter(({ problem }) => problem).map(({ name, problem }) =>
      ({ title: `Rule ${name} does not fit hub ${hub.name}, so its tasks wait`, message: problem }))),
  ];
}

export function overviewPage({ span = "24h" }) {
  let tasks, bars;
  return {
    title: () => "Overview",
    async load() {
      [tasks, bars] = await Promise.all([get("/v1/tasks", { state: attentionStates, limit: listed }), get("/console/api/activity", { span })]);
    },
    view(status) {
      const need = needs(status);
      const spans = ["1h", "24h", "7d"].map((name) => h("a", { href: link("", { span: name }), "aria-current": name === span && "true" }, name));
      return [
        heading(
          need.total ? `${count(need.total, "thing")} ${need.total === 1 ? "needs" : "need"} a person` : "Nothing needs a person",
          `${count(status.hubs.length, "hub")} · ${count(new Set(need.rules.map((rule) => rule.name)).size, "rule")} · ${count(sum(need.rules, columns[4].of), "task")} under way`,
          button("Pause everything…", () => pause({}))),
        attention(need, tasks),
        card("Hubs and rules", null, h("div.scroll", { tabindex: 0 }, counts(status))),
        card("Recent activity", h("nav.segments", { "aria-label": "Span" }, spans), chart(bars)),
      ];
    },
  };
}

function attention(need, tasks) {
  if (!need.total) {
    return h("section.card.clear", { "data-key": "clear" },
      empty("All clear", "No task is dead, held or stuck, no brake is on, every hub is being watched, and every worker runs. ", h("a", { href: link("tasks") }, "See all tasks")));
  }
  const row = (word, title, message, since, ...actions) =>
    h("li.row.stop", { "data-key": `${title}: ${message}` },
      h("span.state", badge(word)),
      h("span.what", h("span.title", title), h("span.message", message)),
      h("span.where.actions", actions), h("span.when.muted", since && ago(since)));
  const resumeButton = ({ hub, rule }) => button("Resume…", () => resume({ hub, rule: rule === "*" ? "" : rule }), ".small");
  return card("Needs a person", need.held > 0 && reviewButton({}, ".small.primary"),
    h("ul.rows",
      need.away.map((hub) => row("away", `Hub ${hub.name} is not being watched`, hub.problem)),
      need.faults.map(({ title, message }) => row("failing", title, message)),
      need.setup.map(({ title, message }) => row("config", title, message)),
      need.breakers.map((stop) => row("breaker", `The breaker of ${stop.rule} is open on ${stop.hub}`, stop.reason, stop.since, resumeButton(stop))),
      need.pauses.map((stop) =>
        row("paused", stop.rule === "*" ? `Hub ${stop.hub} is paused` : `Rule ${stop.rule} is paused on ${stop.hub}`,
          `by ${stop.by}${stop.reason ? `: ${stop.reason}` : ""}`, stop.since, resumeButton(stop))),
      need.warnings.map(({ title, message }) => row("warning", title, message)),
      tasks.items.map(taskRow)),
    tasks.total > listed && h("footer", h("a", { href: link("tasks", { state: attentionStates }) }, `See all ${count(tasks.total, "task")}`)));
}

function counts(status) {
  const cells = (rules, scope) =>
    columns.map(({ state, of }) => {
      const n = sum(rules, of);
      return h("td", n ? h("a", { href: link("tasks", { ...scope, state }), "data-tone": toneOf(state) }, number(n)) : h("span.zero", "–"));
    });
  const brake = (scope, on) =>
    h("td", h("button.small.quiet", { "aria-label": `${on ? "Resume" : "Pause"} ${scope.rule ?? "hub"} ${scope.hub}`, onclick: () => (on ? resume : pause)(scope) }, on ? "Resume…" : "Pause…"));
  return h("table.counts",
    h("thead", h("tr", h("th", "Name"), columns.map(({ label }) => h("th", label)), h("td"))),
    status.hubs.map(({ name: hub, health, rules, watches, brakes, twins, missingGrants }) => {
      const [paused, open] = [brakes.pauses, brakes.breakers].map((stops) => (rule) => Object.hasOwn(stops ?? {}, rule));
      const missing = watches.filter((watch) => watch.notInstalled).map((watch) => watch.resource);
      return h("tbody", { "data-key": hub },
        h("tr.hub",
          h("th", h("a", { href: link("tasks", { hub }) }, hub), badge(health), paused("*") && health !== "paused" && badge("paused"),
            missing.length > 0 && h("div.muted", `Waiting for ${missing.join(", ")} to be installed`),
            twins && h("div.muted", `The same cluster as ${twins.join(" and ")}`),
            (missingGrants ?? []).map((grant) => h("div.muted", `A safety rule is not checked. Sexton lacks the right to ${grant}`))),
          cells(rules, { hub }), brake({ hub }, paused("*"))),
        rules.map((rule) => {
          const scope = { hub, rule: rule.name };
          return h("tr",
            h("th", h("a", { href: link("tasks", scope) }, rule.name),
              rule.dryRun && badge("dry run"), rule.removed && badge("removed"), paused(rule.name) && badge("paused"), open(rule.name) && badge("breaker")),
            cells([rule], scope), rule.removed ? h("td") : brake(scope, paused(rule.name) || open(rule.name)));
        }));
    }));
}
