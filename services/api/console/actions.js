// What an admin can do to tasks. The server says which actions a task has and what each would do, and refuses one
// whose effect has changed since it was shown.

import { get, post, taskPath } from "./api.js";
import { ask, Shortfall } from "./dialog.js";
import { h, render } from "./dom.js";
import { refresh, toast } from "./nav.js";
import { age, button, clock, count, describe, more, number, object, plan, sentence, sum } from "./parts.js";
import { maySteer } from "./session.js";
import { worded } from "./words.js";

/**
 * @typedef {{kind: string, namespace: string, name: string, uid: string, since?: string, detail?: string, finalizers?: string[]}} Blocker
 * @typedef {{items: Blocker[], count: number, incomplete?: string}} Remains
 * @typedef {object} Action
 * @property {"approve" | "run-now" | "release" | "retry" | "skip"} verb
 * @property {{finalizer: string, objects: Blocker[], count: number}} [holder]
 * @property {string} effect
 * @property {string[]} [caveats]
 * @property {boolean} [idle]
 * @property {boolean} [wholesale]
 * @property {string} expect
 * @typedef {{id: string, hub: string, rule: string, state: string, owner: Blocker, actions?: Action[], refusal?: string, hidden?: boolean} & Record<string, any>} Task
 */

const kinds = {
  approve: { label: "Approve", open: (task) => approve([task]) },
  "run-now": { label: "Run now", open: runNow },
  release: { label: "Release", open: release },
  retry: { label: "Retry", open: retry },
  skip: { label: "Skip", open: skip },
};

/**
 * @param {Task} task
 * @returns {Action[]}
 */
const actionsOf = (task) => (maySteer(task.hub) ? task.actions ?? [] : []);

/**
 * @param {Task} task
 * @param {Action} action
 * @param {string} [style]
 * @returns {HTMLElement}
 */
export function actionButton(task, action, style = "") {
  const { label, open } = kinds[action.verb];
  const several = action.holder && task.actions.filter((other) => other.holder).length > 1;
  return button(several ? `${label} ${action.holder.finalizer}…` : `${label}…`, () => open(task, action), style);
}

/**
 * Returns a button for each action that would get the task further.
 * @param {Task} task
 * @returns {HTMLElement[]}
 */
export function taskActions(task) {
  const likeliest = task.state === "dead" ? "retry" : "approve";
  return actionsOf(task).filter((action) => !action.idle).map((action) => actionButton(task, action, action.verb === likeliest ? ".primary" : ""));
}

/**
 * Says why the other actions have no button.
 * @param {Task} task
 * @returns {HTMLElement | false}
 */
export function idleActions(task) {
  const byCause = Map.groupBy(actionsOf(task).filter((action) => action.idle), (action) => action.effect);
  const labels = (actions) => [...new Set(actions.map((action) => kinds[action.verb].label))].join(" or ");
  const lines = [...byCause].map(([effect, actions]) => `No ${labels(actions)} for now. ${effect}`);
  if (task.refusal && maySteer(task.hub)) lines.unshift(`You may not approve, release, retry or run this task: ${task.refusal}.`);
  return lines.length > 0 && h("div.idle.muted", lines.map((line) => h("p", line)));
}

const steer = (task, action, body) => post(`${taskPath(task.id)}/${action.verb}`, { ...body, expect: action.expect });

const caveats = (action) => (action.caveats ?? []).map((caveat) => h("p.notice", caveat));

const effect = (action) => [h("p", action.effect), caveats(action)];

function retry(task, action) {
  ask({
    title: `Retry ${describe(task.owner)}?`, verb: "Retry", body: effect(action),
    act: ({ reason }) => steer(task, action, { reason }).then(() => "The task will be tried again."),
  });
}

function runNow(task, action) {
  ask({
    title: `Clean up after ${describe(task.owner)} now?`, verb: "Run now", danger: true,
    body: [effect(action), task.planCount > 0 && h("section.boxed", plan(task))],
    act: ({ reason }) => steer(task, action, { reason }).then(() => "The delay is over."),
  });
}

/**
 * @param {Blocker[]} objects
 * @param {number} total
 * @returns {HTMLElement}
 */
export function objectList(objects, total) {
  const notes = ({ since, detail }) => [since && `terminating for ${age(since)}`, detail].filter(Boolean).map((note) => h("span.muted", ` · ${note}`));
  return h("ul.lines", objects.map((item) => h("li", object(item), notes(item))), more(objects.length, total));
}

/**
 * @param {Remains} remains
 * @returns {HTMLElement | false}
 */
export const shortfall = ({ incomplete }) => Boolean(incomplete) && h("p.notice", `More may stay behind than is listed: ${worded(incomplete)}.`);

// The list is a help, and no condition: a skip must work when the hub does not answer.
function skip(task, action) {
  const place = h("div.remains", h("p.muted", "Looking for what would stay behind…"));
  /** @type {{leaves?: number, shown?: string[]}} */
  let covered = {};
  get(`${taskPath(task.id)}/remains`)
    .catch((error) => ({ items: [], count: 0, incomplete: error.message }))
    .then((remains) => {
      if (!remains.incomplete) covered = { leaves: remains.count, shown: remains.items.map((item) => item.uid ?? "") };
      render(place,
        shortfall(remains),
        remains.count > 0 && h("section.boxed", h("h3", `${count(remains.count, "object")} would stay behind`), objectList(remains.items, remains.count)),
        covered.leaves === 0 && h("p", "Nothing would stay behind."));
    });
  ask({
    title: `Skip ${describe(task.owner)}?`, verb: "Skip the cleanup", danger: true, body: [effect(action), place],
    act: ({ reason }) => steer(task, action, { reason, ...covered }).then(({ state }) => (state === "skipped" ? "The task is skipped." : "The skip is recorded.")),
  });
}

function release(task, action) {
  const { finalizer, objects, count: total } = action.holder;
  ask({
    title: `Force a finalizer off ${count(total, "object")}?`, verb: "Force it off", danger: true,
    body: [effect(action), h("section.boxed", objectList(objects, total))],
    act: ({ reason }) => steer(task, action, { reason, finalizer, shown: objects.map((item) => item.uid) }).then(() => "The task will remove it, and write forced receipts."),
  });
}

const approvalOf = (task) => task.actions?.find((action) => action.verb === "approve");

/**
 * Names a task as the dialog did, by its owner and not by its ID.
 * @param {{task: Task, error: import("./api.js").Problem}} failed
 * @returns {HTMLElement}
 */
function failure({ task, error }) {
  const why = worded(error.message).replace(/^not possible: /, "").replaceAll(`task ${task.id}`, "the task");
  return h("li",
    h("span", object(task.owner), h("span.muted", ` · ${task.hub} · ${task.rule}`)),
    h("span", sentence(why), error.status === 0 ? ", so it may or may not have been approved." : "."));
}

function approve(tasks, note) {
  async function act({ reason: comment }, { signal, progress }) {
    const failures = [];
    let sent = 0;
    for (const task of tasks) {
      if (signal.aborted) break;
      if (tasks.length > 1) progress(`Approving ${number(sent + 1)} of ${number(tasks.length)}…`);
      const { reason, message, ruleDigest } = task;
      await steer(task, approvalOf(task), { reason, message, ruleDigest, comment }).catch((error) => failures.push({ task, error }));
      sent++;
    }
    const approved = `approved ${count(sent - failures.length, "task")}`;
    const stopped = sent < tasks.length ? `, and stopped with ${number(tasks.length - sent)} still held` : "";
    if (failures.length && tasks.length === 1) throw failures[0].error;
    if (failures.length) throw new Shortfall(sentence(`${approved}${stopped}; ${number(failures.length)} failed`), h("section.boxed", h("ul.lines.failures", failures.map(failure))));
    return sentence(`${approved}${stopped}.`);
  }
  ask({
    title: tasks.length ? `Approve ${count(tasks.length, "task")}, with ${count(sum(tasks, (task) => task.planCount), "change")}?` : "There is nothing to approve",
    verb: "Approve", stoppable: tasks.length > 1, act: tasks.length > 0 && act,
    body: [
      note && h("p.notice", note),
      [...new Set(tasks.map((task) => approvalOf(task).effect))].map((said) => h("p", said)),
      tasks.map((task) =>
        h("section.boxed", h("h3", object(task.owner), h("span.muted", ` · ${task.hub} · ${task.rule}`)), h("p.muted", worded(task.message), task.lastError && h("div", `Last error: ${task.lastError}`),
          task.planCount > 0 && h("div", "Plan as of ", clock(task.updatedAt))),
          caveats(approvalOf(task)),
          task.planCount ? plan(task) : h("p.none", "No plan is known: the task goes on past this hold."),
          task.undo && h(task.undo.extent === "full" ? "p.muted" : "p.notice", `This ${task.undo.message}.`))),
    ],
  });
}

/**
 * Offers the held tasks that pass a filter, and that one approval may cover together.
 * @param {Record<string, string | undefined>} filter
 * @returns {Promise<void>}
 */
async function approveHeld(filter) {
  const askedAt = location.href;
  try {
    const list = await get("/v1/approvals", filter);
    const whole = await Promise.all(list.tasks.map((id) => get(taskPath(id))));
    const tasks = whole.filter((task) => maySteer(task.hub) && approvalOf(task)?.wholesale);
    const left = list.held - tasks.length;
    const why = list.count > list.tasks.length ? `One approval covers ${list.tasks.length}.` : "The page of each says what it needs.";
    if (location.href === askedAt) approve(tasks, left > 0 && `Leaving out ${count(left, "held task")}. ${why}`);
  } catch (error) {
    toast(`Could not read the plans: ${error.message}.`);
  }
}

// The server's latest word on whether a filter has anything to approve.
let review = { key: "", wanted: false, asking: false };

/**
 * Returns the button for a wholesale approval, if the user may give one and there is something to approve.
 * Each call asks the server again, and the page is drawn anew if the answer has changed.
 * @param {Record<string, string | undefined>} filter As for the list of tasks.
 * @param {string} style
 * @returns {HTMLElement | false}
 */
export function reviewButton(filter, style) {
  if (!maySteer(filter.hub || undefined)) return false;
  const key = JSON.stringify([location.pathname, filter]);
  if (review.key !== key) review = { key, wanted: false, asking: false };
  const mine = review;
  if (!mine.asking) {
    mine.asking = true;
    get("/v1/approvals", filter).then((list) => list.count > 0, () => mine.wanted).then((wanted) => {
      const changed = wanted !== mine.wanted;
      Object.assign(mine, { wanted, asking: false });
      if (changed) refresh();
    });
  }
  return mine.wanted && button("Review held tasks…", () => approveHeld(filter), style);
}
