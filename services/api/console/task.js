// One task: why it stands where it does, how far it has come, and what it did.

import { idleActions, objectList, shortfall, taskActions } from "./actions.js";
import { get, Log, taskPath } from "./api.js";
import { h } from "./dom.js";
import { eventTone, summary } from "./events.js";
import { link, refresh, toast } from "./nav.js";
import { ago, badge, button, card, clock, count, ended, fullName, heading, number, object, plan, receipt, stateOf, toneOf } from "./parts.js";
import { branch } from "./tree.js";
import { worded } from "./words.js";

// An explanation reads the hub, so it is asked for this often unless the task changes.
const whyEvery = 10_000;
const receiptsPerPage = 50;
const maxSteps = 12;

export function taskPage(_, id) {
  const log = new Log({ task: id });
  let task, tree, explained, explaining;
  let explainedAt = 0;
  let receiptPage = 0;

  // A hub that is away is slow to explain, and must not hold up the rest.
  async function explain() {
    const version = `${task.updatedAt} ${Boolean(task.gone)}`;
    if (explaining || (version === explained && Date.now() - explainedAt < whyEvery)) return;
    explaining = true;
    tree = await get("/v1/why", { task: task.id }).then((why) => why.tree, (error) => ({ kind: "error", text: `no explanation for now: ${error.message}` }));
    [explaining, explained, explainedAt] = [false, version, Date.now()];
    refresh();
  }

  function turnTo(page) {
    receiptPage = page;
    refresh();
  }

  const earlier = () => log.extend().then(refresh, (error) => toast(`Could not read the log: ${error.message}.`));

  return {
    title: () => task?.owner.name ?? "Task",
    async load() {
      [task] = await Promise.all([get(taskPath(id)), log.refresh()]);
      explain();
    },
    view() {
      const story = log.items.toReversed();
      const batches = task.dryRun ? [] : story.filter((event) => event.receipts).map((event) => event.receipts);
      const unmade = withoutMade(task, batches.flat());
      return [
        h("nav.crumbs", { "aria-label": "Breadcrumb" }, h("a", { href: link("tasks") }, "Tasks"), " / ", h("code", task.id)),
        heading([object(task.owner), " ", badge(stateOf(task)), task.dryRun && badge("dry run")], null, taskActions(task)),
        h("p.verdict", { "data-tone": toneOf(stateOf(task)) }, task.reason && h("strong", task.reason, " "), achieved(task, batches.flat()), worded(task.message) || "Not tried yet."),
        task.warning && h("p.verdict", { "data-tone": "warn" }, h("strong", "Warning "), task.warning),
        idleActions(task),
        h("div.columns",
          h("div",
            task.left && leftBehind(task),
            card("Why", null, h("ul.tree", tree ? branch(tree, task) : h("li.muted", "Asking the hub…"))),
            card("Progress", null, progress(unmade, batches, log.older)),
            unmade.planCount > 0 && card("Plan", `${count(unmade.planCount, "change")} not made`, plan(unmade)),
            receipts(task, batches.flat(), receiptPage, turnTo)),
          h("div",
            card("Details", null, details(task)),
            task.commands && decisions(task.commands),
            task.undo && undo(task),
            card("Timeline", log.older > 0 && (log.full ? h("a", { href: link("events", { hub: task.hub, name: task.owner.name }) }, "All events") : button("Earlier", earlier, ".small")),
              timeline(story)))),
      ];
    },
  };
}

/**
 * Returns the task without the part of its plan that has a receipt. A plan is as old as the last hold.
 * @param {import("./actions.js").Task} task
 * @param {{action: string, target: {uid: string}, detail?: string, time: string}[]} made
 * @returns {import("./actions.js").Task}
 */
function withoutMade(task, made) {
  const key = ({ action, target, detail }) => target.uid && `${action} ${target.uid} ${detail}`;
  // A maintenance may do the same to an object again. A delete is made once.
  const done = new Set(made.filter((change) => change.action === "delete" && !change.unconfirmed).map(key));
  const rest = (task.plan ?? []).filter((change) => !key(change) || !done.has(key(change)));
  return { ...task, plan: rest, planCount: (task.planCount ?? 0) - ((task.plan?.length ?? 0) - rest.length) };
}

/**
 * Says what a finished cleanup did, as its own message only says what is left.
 * @param {import("./actions.js").Task} task
 * @param {{action: string, target: {kind: string}}[]} made The receipts that the page has.
 * @returns {string | false}
 */
function achieved(task, made) {
  if (task.state !== "done" || task.reason !== "NoResource") return false;
  if (made.length < task.changes) return `Made ${count(task.changes, "change")}; `;
  const deleted = [...new Map(made.filter((change) => change.action === "delete").map(({ target }) => [target.uid, target])).values()];
  const kinds = [...Map.groupBy(deleted, (target) => target.kind)].map(([kind, all]) => `${number(all.length)} × ${kind}`);
  return deleted.length ? `Deleted ${count(deleted.length, "object")} (${some(kinds)}); ` : "Deleted nothing; ";
}

/**
 * @param {import("./actions.js").Task & {left: import("./actions.js").Remains}} task
 * @returns {HTMLElement}
 */
function leftBehind(task) {
  const { items, count: total, incomplete } = task.left;
  return card(ended(task) ? "Left behind" : "To be left behind", total > 0 && count(total, "object"),
    shortfall(task.left), total > 0 ? objectList(items, total) : !incomplete && h("p.none", "The skip leaves nothing behind."));
}

const pastTense = {
  approve: "Approved", "run-now": "Run early", release: "Released", retry: "Retried", skip: "Skipped", undo: "Stopped to undo",
  scan: "Opened from a scan", replay: "Opened from a replay",
};

/**
 * @param {{verb: string, finalizer?: string, by: string, reason?: string, at: string}[]} commands
 * @returns {HTMLElement}
 */
function decisions(commands) {
  return card("Decisions", null,
    h("ul.lines", commands.map(({ verb, finalizer, by, reason, at }) =>
      h("li", pastTense[verb] ?? verb, finalizer && [" ", h("code", finalizer)], " by ", h("bdi", by), h("span.muted", " · ", clock(at)), reason && h("div.muted", h("bdi", reason))))));
}

/**
 * Puts who had a finalizer forced, and why, into its receipt's detail.
 * @param {{detail?: string, by?: string, reason?: string}} change
 * @returns {object}
 */
const signed = (change) => (change.by ? { ...change, detail: `${change.detail} · by ${change.by}${change.reason ? `: ${change.reason}` : ""}` } : change);

// steps splits a batch of changes where the verb or the kind changes.
function steps(changes) {
  const found = [];
  for (const { action, target, forced } of changes) {
    const last = found.at(-1);
    if (last?.action === action && last.kind === target.kind) last.names.push(fullName(target));
    else found.push({ action, kind: target.kind, names: [fullName(target)] });
    found.at(-1).forced ||= forced;
  }
  return found;
}

const some = (names, total = names.length) => names.slice(0, 3).join(", ") + (total > 3 ? ` and ${number(total - 3)} more` : "");

// progress has a step for each wave that was made, then the present, then the plan.
function progress(task, batches, cut) {
  const step = (phase, tone, title, note) => h("li", { "data-phase": phase, "data-tone": tone }, h("span.title", title), note && h("span.muted", note));
  const change = (phase, tone) => ({ action, kind, names, forced }) =>
    step(phase, tone, [h("code", action), ` ${number(names.length)} × ${kind} `, forced && badge("forced")], some(names));
  const [made, planned] = [batches.flatMap(steps), steps(task.plan ?? [])];
  const now = { pending: "Queued", waiting: "Waiting", retrying: "Failed, and will be tried again", held: "Held for a person", dead: "Given up" }[task.state];
  const blockers = task.blockers ?? [];
  return h("ol.steps",
    step("past", "good", "Started", clock(task.createdAt)),
    (cut > 0 || made.length > maxSteps) && step("past", "good", "Earlier steps", "see the receipts"),
    made.slice(-maxSteps).map(change("past", "good")),
    now && step("now", toneOf(stateOf(task)), task.state === "waiting" && blockers.length ? `Waiting for ${count(task.blockerCount, "object")}` : now, some(blockers.map(fullName), task.blockerCount)),
    planned.slice(0, maxSteps).map(change("next", "plain")),
    planned.length > maxSteps && step("next", "plain", "Later steps", "see the plan"),
    ended(task) ? step("past", toneOf(task.state), task.state === "done" ? "Done" : "Skipped", clock(task.updatedAt)) : step("next", "plain", "Done"));
}

function receipts(task, all, page, turnTo) {
  const forced = all.filter((r) => r.forced).length;
  const start = page * receiptsPerPage;
  const shown = all.slice(start, start + receiptsPerPage);
  const partial = all.length < task.changes;
  const note = partial ? `${task.hidden ? "" : "the latest "}${number(all.length)} of ${count(task.changes, "change")}` : count(all.length, "change");
  return card("Receipts", all.length > 0 && [forced > 0 && badge(`${number(forced)} forced`, "bad"), note],
    all.length > 0 && h("ul.lines", shown.map(signed).map(receipt)),
    partial && task.hidden
      ? h("p.none", "Receipts of changes on a hub that you may not use are hidden from you.")
      : !all.length && h("p.none", task.changes ? "The log no longer has them." : "Nothing has been changed."),
    (page > 0 || all.length > receiptsPerPage) &&
      h("footer",
        h("span.muted", `${number(start + 1)} to ${number(start + shown.length)}`),
        page > 0 && button("Previous", () => turnTo(page - 1), ".small"),
        start + receiptsPerPage < all.length && button("Next", () => turnTo(page + 1), ".small")));
}

function details(task) {
  const filtered = (key, value) => value && h("a", { href: link("tasks", { [key]: value }) }, value);
  return h("dl",
    Object.entries({
      Hub: filtered("hub", task.hub),
      Rule: filtered("rule", task.rule),
      Batch: filtered("batch", task.origin?.batch),
      Started: ago(task.createdAt),
      Updated: ago(task.updatedAt),
      "Next attempt": !ended(task) && task.nextAttempt && clock(task.nextAttempt),
      Attempts: number(task.attempts),
      "Approved by": task.approvedBy,
      "Skipped by": task.skippedBy,
      "Owner gone": task.gone && [ago(task.gone.fence), task.gone.inferred && " (inferred)"],
      "Owner UID": h("code", task.owner.uid),
      ...Object.fromEntries((task.owner.fields ?? []).map((field) => [`Field ${field.name}`, field.error ?? h("code", field.value || "(empty)")])),
    }).map(([name, value]) => value && [h("dt", name), h("dd", value)]));
}

/**
 * Undoing needs the private key and the user's own kubeconfig, so the page only gives the command.
 * @param {{id: string, copiedAt?: string, undoneBy?: string, undo: {extent: string, message: string, steps?: string[]}}} task
 * @returns {HTMLElement}
 */
function undo(task) {
  const { extent, message, steps = [] } = task.undo;
  const command = task.copiedAt && extent !== "none" ? `sexton undo ${task.id}` : undefined;
  const lines = [{ text: `This task ${message}.`, command }, ...steps.map((text) => ({ text }))];
  return card("Undo", task.undoneBy && `stopped by ${task.undoneBy}`, h("ul.tree", lines.map((line) => branch(line, task))));
}

function timeline(story) {
  if (!story.length) return h("p.none", "The log has nothing about this task.");
  return h("ol.steps.timeline",
    story.map((event) =>
      h("li", { "data-key": event.position, "data-tone": eventTone(event) },
        h("span.title", event.type, h("span.muted", clock(event.time))), h("span.muted", worded(summary(event))))));
}
