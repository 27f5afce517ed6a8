// The overview: what needs a person, then counts, then recent activity.

import { reviewButton } from "./actions.js";
import { get } from "./api.js";
import { brakeButtons, brakesOf, hubNames, liftButton, pause, resume, stated } from "./brakes.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { link, taskLink } from "./nav.js";
import { ago, badge, button, card, count, empty, fullName, heading, number, object, sum, toneOf } from "./parts.js";
import { maySteer, session } from "./session.js";
import { attentionStates } from "./tasks.js";
import { worded } from "./words.js";

/**
 * @typedef {{id: string, owner: {kind: string, namespace: string, name: string}, message: string, createdAt: string}} Example
 * @typedef {{word: string, rule: string, reason: string, finalizer?: string, count: number, hubs: Object<string, number>, oldest: Example[]}} Group
 */

// The fault that a hub has for as long as it is loading.
const unread = "the api has not read the tasks yet";

/**
 * Counts a rule's tasks in some states. Those that are stuck have a column of their own.
 * @param {...string} states
 * @returns {(rule: {tasks: Object<string, number>, stuckIn?: Object<string, number>}) => number}
 */
const notStuck = (...states) => (rule) => sum(states, (state) => (rule.tasks[state] ?? 0) - (rule.stuckIn?.[state] ?? 0));

const underWay = notStuck("pending", "waiting");

// The columns, each with the states that it links to. A task counts in one of them.
const columns = [
  { label: "Dead", state: "dead", of: (rule) => rule.tasks.dead },
  { label: "Stuck", state: "stuck", of: (rule) => rule.stuck },
  { label: "Held", state: "held", of: (rule) => rule.tasks.held },
  { label: "Retrying", state: "retrying", of: notStuck("retrying") },
  { label: "Under way", state: "pending,waiting", of: underWay },
  { label: "Ended", state: "done,skipped", of: notStuck("done", "skipped") },
];

// needs gathers what needs a person. Its total is undefined while the server is loading.
export function needs(status) {
  const rules = status.hubs.flatMap((hub) => hub.rules);
  const real = rules.filter((rule) => !rule.dryRun);
  const [dead, stuck, held] = columns.map((column) => sum(real, column.of));
  const [away, brakes] = [status.hubs.filter((hub) => hub.problem), brakesOf(status)];
  const [faults, setup, warnings] = [faultsOf(status), setupProblems(status), warningsOf(status)];
  const known = dead + held + stuck + sum([away, faults, brakes, setup, warnings], (list) => list.length);
  return { rules, held, away, faults, brakes, setup, warnings, known, total: status.loading ? undefined : known };
}

/**
 * Lists the work that has stopped although no brake is on.
 * @param {{hubs: {name: string, faults?: string[]}[], removedHubs?: {name: string, unfinished: number}[]}} status
 * @returns {{title: string, message: string}[]}
 */
function faultsOf({ hubs, removedHubs = [] }) {
  return [
    ...hubs.flatMap(({ name, faults = [] }) => faults.filter((message) => message !== unread).map((message) => ({ title: `Something does not work on hub ${name}`, message }))),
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
      [tasks, bars] = await Promise.all([get("/console/api/attention"), get("/console/api/activity", { span })]);
    },
    view(status) {
      const need = needs(status);
      const spans = ["1h", "24h", "7d"].map((name) => h("a", { href: link("", { span: name }), "aria-current": name === span && "true" }, name));
      // With a key, a button that has the focus never turns into the other one.
      const keyed = (label, onclick) => h("button", { type: "button", "data-key": label, onclick }, label);
      const steered = status.hubs.map((hub) => hub.name).filter((hub) => maySteer(hub));
      return [
        heading(...headline(status, need),
          need.brakes.some(({ hubs }) => hubs.some((hub) => maySteer(hub))) && keyed("Resume everything…", () => resume({})),
          steered.length > 0 && keyed(`Pause ${session.user.limited ? hubNames(steered) : "everything"}…`, () => pause({}, steered))),
        attention(status, need, tasks),
        card("Hubs and rules", null, h("div.scroll", { tabindex: 0 }, counts(status))),
        card("Recent activity", h("nav.segments", { "aria-label": "Span" }, spans), chart(bars)),
      ];
    },
  };
}

/** @returns {[string, string]} the page's title, and the line below it */
function headline(status, { total, rules }) {
  if (status.loading) return ["Still counting…", "The server has not read all hubs and tasks yet."];
  return [
    total ? `${count(total, "thing")} ${total === 1 ? "needs" : "need"} a person` : "Nothing needs a person",
    `${count(status.hubs.length, "hub")} · ${count(new Set(rules.map((rule) => rule.name)).size, "rule")} · ${count(sum(rules, underWay), "task")} under way`,
  ];
}

function attention(status, need, tasks) {
  // The status and the tasks may come from two replicas.
  const loading = status.loading || tasks.loading;
  if (!need.known && !loading && !tasks.groups.length) {
    return h("section.card.clear", { "data-key": "clear" },
      empty("All clear", "No task is dead, held or stuck, no brake is on, every hub is being watched, and every worker runs. ", h("a", { href: link("tasks") }, "See all tasks")));
  }
  const row = (key, word, title, message, since, ...actions) =>
    h("li.row.stop", { "data-key": key },
      h("span.state", badge(word)),
      h("span.what", h("span.title", title), h("span.message", worded(message))),
      h("span.where.actions", actions), h("span.when.muted", since && ago(since)));
  const problem = (word) => ({ title, message }) => row(`${title}: ${message}`, word, title, message);
  return card("Needs a person", need.held > 0 && reviewButton({}, ".small.primary"),
    h("ul.rows",
      need.away.map((hub) => problem("away")({ title: `Hub ${hub.name} is not being watched`, message: hub.problem })),
      need.faults.map(problem("failing")),
      need.setup.map(problem("config")),
      need.brakes.map((brake) => row(brake.id, ...stated(brake), brake.since, liftButton(brake, need.brakes))),
      tasks.groups.map((group) => (group.count === 1 ? singleRow(group) : groupRow(group))),
      need.warnings.map(problem("warning")),
      loading && h("li.none", { "data-key": "loading" }, "Tasks that are dead, stuck or held appear here once the server has read them.")),
    tasks.groups.length > 0 &&
      h("footer", tasks.more > 0 && h("span.muted", `${count(tasks.more, "more task")} with other causes`),
        h("a", { href: link("tasks", { state: attentionStates }) }, "See all that are dead, stuck or held")));
}

/** @param {Group} group */
const whereOf = ({ hubs, rule }) => `${Object.keys(hubs).length > 2 ? count(Object.keys(hubs).length, "hub") : Object.keys(hubs).join(", ")} · ${rule}`;

/** @param {Group} group */
const causeOf = ({ finalizer, oldest: [{ message }] }) =>
  [h("span.message", worded(message)), finalizer && !message.includes(finalizer) && h("span.message", "Held by the finalizer ", h("code", finalizer))];

/** @param {Group} group a cause with one task, to which the row leads */
function singleRow(group) {
  const [task] = group.oldest;
  return h("li", { "data-key": `task ${task.id}` },
    h("a.row.task.cause", { href: taskLink(task.id) },
      h("span.state", badge(group.word)),
      h("span.what", h("span.title", object(task.owner)), causeOf(group)),
      h("span.where.muted", whereOf(group)),
      h("span.when.muted", ago(task.createdAt))));
}

/** @param {Group} group a cause with several tasks, whose message is that of the oldest */
function groupRow(group) {
  const { word, rule, reason, finalizer, oldest } = group;
  const hubs = Object.keys(group.hubs);
  const rest = group.count - oldest.length;
  return h("li.row.cause", { "data-key": JSON.stringify([word, rule, reason, finalizer]) },
    h("span.state", badge(word)),
    h("span.what",
      h("span.title", h("a", { href: link("tasks", { hub: hubs.length === 1 && hubs[0], rule, state: word, cause: [reason, finalizer].join(" ").trim() }) }, `${count(group.count, "task")} are ${word}`), reason && h("span.muted", ` · ${reason}`)),
      causeOf(group),
      h("span.message", oldest.map((task, i) => [i > 0 && ", ", h("a", { href: taskLink(task.id) }, h("bdi", fullName(task.owner)))]), rest > 0 && ` and ${number(rest)} more`)),
    h("span.where.muted", whereOf(group)),
    h("span.when.muted", ago(oldest[0].createdAt)));
}

function counts(status) {
  const cells = (loading, rules, scope) =>
    columns.map(({ label, state, of }) => {
      const n = sum(rules, of);
      if (loading) return h("td.none-here", h("span.zero", { title: "Not counted yet" }, "…"));
      if (!n) return h("td.none-here", h("span.zero", "–"));
      return h("td", { "data-label": label }, h("a", { href: link("tasks", { ...scope, state, stuck: state !== "stuck" && rules.some((rule) => rule.stuck) && "false" }), "data-tone": toneOf(state) }, number(n)));
    });
  return h("table.counts",
    h("thead", h("tr", h("th", "Name"), columns.map(({ label }) => h("th", label)), h("td"))),
    status.hubs.map(({ name: hub, health, problems, loading, rules, watches, brakes, twins, missingGrants }) => {
      const [paused, open] = [brakes.pauses, brakes.breakers].map((stops) => (rule) => Object.hasOwn(stops ?? {}, rule));
      const missing = watches.filter((watch) => watch.notInstalled).map((watch) => watch.resource);
      const word = loading && problems.length === 1 ? "loading" : health;
      return h("tbody", { "data-key": hub },
        h("tr.hub",
          h("th", h("a", { href: link("tasks", { hub }) }, hub), badge(word), paused("*") && word !== "paused" && badge("paused"),
            missing.length > 0 && h("div.muted", `Waiting for ${missing.join(", ")} to be installed`),
            twins?.length > 0 && h("div.muted", `The same cluster as ${twins.join(" and ")}`),
            (missingGrants ?? []).map((grant) => h("div.muted", `A safety rule is not checked. Sexton lacks the right to ${grant}`))),
          cells(loading, rules, { hub }), h("td.brakes", brakeButtons({ hub }, brakes))),
        rules.map((rule) => {
          const scope = { hub, rule: rule.name };
          return h("tr", { "data-key": rule.name },
            h("th", h("a", { href: link("tasks", scope) }, rule.name),
              rule.dryRun && badge("dry run"), rule.removed && badge("removed"),
              paused(rule.name) ? badge("paused") : paused("*") && badge("hub paused", toneOf("paused")), open(rule.name) && badge("breaker")),
            cells(loading, [rule], scope), h("td.brakes", !rule.removed && brakeButtons(scope, brakes)));
        }));
    }));
}
