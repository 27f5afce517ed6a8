// What an admin can do to tasks. Each action shows what it covers, and asks.

import { get, post, taskPath } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { toast } from "./nav.js";
import { age, button, clock, count, describe, ended, more, object, plan, sum } from "./parts.js";

// maxApproved bounds one approval to what a person can look through.
const maxApproved = 100;

// These two only decide what to offer. The server checks for itself.
const approvable = (task) =>
  task.state === "held" && !task.dryRun && task.reason !== "Paused" && task.reason !== "Undone" && (task.reason !== "Protected" || task.gone);

const releasable = (task) =>
  task.state === "waiting" && !task.dryRun ? task.blockers.filter((blocker) => blocker.since && blocker.uid !== task.owner.uid) : [];

// A fenced task's plan deletes objects newer than its owner, so it is approved alone.
const wholesale = (task) => approvable(task) && task.reason !== "Fenced";

export function taskActions(task) {
  const finalizers = [...new Set(releasable(task).flatMap((blocker) => blocker.finalizers ?? []))];
  return [
    approvable(task) && button("Approve…", () => approve([task]), ".primary"),
    task.state === "waiting" && task.reason === "Delayed" && button("Run now…", () => runNow(task)),
    finalizers.map((name) => button(finalizers.length > 1 ? `Release ${name}…` : "Release…", () => release(task, name))),
    button("Retry…", () => retry(task), task.state === "dead" ? ".primary" : ""),
    !ended(task) && button("Skip…", () => skip(task)),
  ];
}

const steer = (task, verb, body) => post(`${taskPath(task.id)}/${verb}`, body);

function retry(task) {
  ask({
    title: `Retry ${describe(task.owner)}?`, verb: "Retry",
    body: h("p", `Rule ${task.rule} looks again now, and does whatever is left to do.`, task.skippedBy && ` This undoes the skip by ${task.skippedBy}.`),
    act: () => steer(task, "retry").then(() => "The task will be tried again now."),
  });
}

/**
 * @param {{id: string, rule: string, owner: {kind: string, namespace: string, name: string}, until: string, planCount?: number}} task
 * @returns {void}
 */
function runNow(task) {
  ask({
    title: `Clean up after ${describe(task.owner)} now?`, verb: "Run now", danger: true,
    body: [
      h("p", `Rule ${task.rule} would wait until `, clock(task.until), ", in case the owner comes back."),
      task.planCount > 0 && h("section.boxed", plan(task)),
    ],
    act: () => steer(task, "run-now").then(() => "The delay is over, and the task runs now."),
  });
}

function skip(task) {
  ask({
    title: `Skip ${describe(task.owner)}?`, verb: "Skip the cleanup", danger: true,
    body: [
      h("p", `The task ends with its work undone, and the finalizer of rule ${task.rule} comes off. Whatever it has not removed yet stays behind.`),
      task.followers && h("p.notice", `After it comes the work of ${task.followers.join(", ")}, which is then held, if it applies, until you approve or skip it.`),
    ],
    act: () => steer(task, "skip").then(() => "The task will be skipped."),
  });
}

function release(task, finalizer) {
  const held = releasable(task).filter((blocker) => blocker.finalizers?.includes(finalizer));
  ask({
    title: "Force a finalizer off?", verb: "Force it off", danger: true,
    body: [
      h("p", h("code", finalizer), " is removed from the objects that block this task now. Whatever its controller still had to do for them is skipped."),
      h("ul.lines.boxed",
        held.map((blocker) => h("li", object(blocker), h("span.muted", ` · terminating for ${age(blocker.since)}`))),
        more(task.blockers.length, task.blockerCount)),
    ],
    act: () => steer(task, "release", { finalizer, shown: held.map((blocker) => blocker.uid) }).then(() => "The task will remove it, and write forced receipts."),
  });
}

function approve(tasks, note) {
  async function act() {
    const failures = [];
    for (const task of tasks) {
      await steer(task, "approve", { reason: task.reason, message: task.message, ruleDigest: task.ruleDigest }).catch((error) => failures.push(error));
    }
    const approved = count(tasks.length - failures.length, "task");
    if (failures.length === tasks.length) throw failures[0];
    if (failures.length) throw new Error(`approved ${approved}, but not ${failures.length}: ${failures[0].message}`);
    return `Approved ${approved}.`;
  }
  ask({
    title: tasks.length ? `Approve ${count(tasks.length, "task")}, with ${count(sum(tasks, (task) => task.planCount), "change")}?` : "There is nothing to approve",
    verb: "Approve", act: tasks.length > 0 && act,
    body: [
      note && h("p.notice", note),
      tasks.some((task) => task.reason === "Fenced") && h("p.notice", "This plan deletes objects that are newer than their owner's deletion. They may belong to something else."),
      tasks.map((task) =>
        h("section.boxed", h("h3", object(task.owner), h("span.muted", ` · ${task.hub} · ${task.rule}`)), h("p.muted", task.message, task.lastError && h("div", `Last error: ${task.lastError}`)),
          task.planCount ? plan(task) : h("p.none", "No plan is known: the task goes on past this hold."),
          task.undo && h(task.undo.extent === "full" ? "p.muted" : "p.notice", `This ${task.undo.message}.`))),
    ],
  });
}

// approveHeld offers the held tasks that pass a filter.
export async function approveHeld(filter) {
  try {
    const listed = [];
    let list = {};
    do {
      list = await get("/v1/tasks", { ...filter, state: "held", limit: 500, continue: list.continue });
      listed.push(...list.items.filter(wholesale));
    } while (list.continue && listed.length < maxApproved);
    const whole = await Promise.all(listed.slice(0, maxApproved).map((task) => get(taskPath(task.id))));
    const tasks = whole.filter(wholesale);
    const left = list.total - tasks.length;
    const why = listed.length >= maxApproved ? `One approval covers ${maxApproved}.` : "Fenced, paused, protected and dry-run tasks are dealt with on their own pages.";
    approve(tasks, left > 0 && `Leaving out ${count(left, "held task")}. ${why}`);
  } catch (error) {
    toast(`Could not read the plans: ${error.message}.`);
  }
}
