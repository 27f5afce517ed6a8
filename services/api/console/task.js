// One task: why it stands where it does, how far it has come, and what it did.

import { taskActions } from "./actions.js";
import { get, Log, taskPath } from "./api.js";
import { h } from "./dom.js";
import { eventTone, summary } from "./events.js";
import { link, refresh, taskLink, toast } from "./nav.js";
import { ago, badge, button, card, clock, count, ended, fullName, heading, number, object, plan, receipt, stateOf, toneOf } from "./parts.js";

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
      return [
        h("nav.crumbs", { "aria-label": "Breadcrumb" }, h("a", { href: link("tasks") }, "Tasks"), " / ", h("code", task.id)),
        heading([object(task.owner), " ", badge(stateOf(task)), task.dryRun && badge("dry run")], null, taskActions(task)),
        h("p.verdict", { "data-tone": toneOf(stateOf(task)) }, task.reason && h("strong", task.reason, " "), task.message || "Not tried yet."),
        task.warning && h("p.verdict", { "data-tone": "warn" }, h("strong", "Warning "), task.warning),
        h("div.columns",
          h("div",
            card("Why", null, h("ul.tree", tree ? branch(tree, task) : h("li.muted", "Asking the hub…"))),
            card("Progress", null, progress(task, batches, log.older)),
            task.planCount > 0 && card("Plan", `${count(task.planCount, "change")} not made`, plan(task)),
            receipts(task, batches.flat(), receiptPage, turnTo)),
          h("div",
            card("Details", null, details(task)),
            task.undo && undo(task),
            card("Timeline", log.older > 0 && (log.full ? h("a", { href: link("events", { hub: task.hub, name: task.owner.name }) }, "All events") : button("Earlier", earlier, ".small")),
              timeline(story)))),
      ];
    },
  };
}

export function branch(node, task) {
  const copy = () => navigator.clipboard.writeText(node.command).then(() => toast("Copied."), () => toast("The browser would not copy it."));
  return h("li", { "data-kind": node.kind },
    h("div",
      node.task && node.task !== task.id ? h("a", { href: taskLink(node.task) }, node.text) : node.text,
      node.command && h("div.command", h("code", node.command), navigator.clipboard && button("Copy", copy, ".small.quiet"))),
    node.children && h("ul", node.children.map((child) => branch(child, task))));
}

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
  const note = all.length < task.changes ? `the latest ${number(all.length)} of ${count(task.changes, "change")}` : count(all.length, "change");
  return card("Receipts", all.length > 0 && [forced > 0 && badge(`${number(forced)} forced`, "bad"), note],
    all.length ? h("ul.lines", shown.map(receipt)) : h("p.none", task.changes ? "The log no longer has them." : "Nothing has been changed."),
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
        h("span.title", event.type, h("span.muted", clock(event.time))), h("span.muted", summary(event)))));
}
