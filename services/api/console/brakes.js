// Pausing and resuming. The server says what a resume would lift, and refuses it if that has changed since.

import { post } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { refresh, toast } from "./nav.js";
import { ago, button, count, more, sentence } from "./parts.js";
import { maySteer } from "./session.js";

/**
 * @typedef {{hub?: string, rule?: string, id?: string}} Scope
 * @typedef {{id: string, kind: "pause"|"breaker", hub: string, rule: string, since: string, by?: string, reason?: string, everyHub?: boolean, takenFrom?: string, older?: boolean}} Entry
 * @typedef {{id: string, kind: string, rule: string, hubs: string[], rules: string[], since: string, by?: string, reason?: string, everyHub?: boolean, older?: boolean}} Brake
 *   One pause or breaker, with the hubs that it is on. Its rules are its own, and any that have taken it over.
 */

const namedHubs = 4;
const listed = 50;

/** @param {string[]} hubs */
export const hubNames = (hubs) => (hubs.length > namedHubs ? count(hubs.length, "hub") : `${hubs.length > 1 ? "hubs" : "hub"} ${hubs.join(", ")}`);

/** @param {string} [rule] */
const ruleName = (rule) => (rule && rule !== "*" ? `rule ${rule}` : "every rule");

/**
 * Makes one brake of the entries that share an ID.
 * @param {Entry[]} entries
 * @returns {Brake[]} breakers first
 */
function gather(entries) {
  const brakes = new Map();
  for (const entry of entries) {
    const brake = brakes.get(entry.id) ?? { ...entry, hubs: [], rules: [] };
    if (!brake.hubs.includes(entry.hub)) brake.hubs.push(entry.hub);
    if (!brake.rules.includes(entry.rule)) brake.rules.push(entry.rule);
    brakes.set(entry.id, brake);
  }
  return [...brakes.values()].sort((a, b) => a.kind.localeCompare(b.kind));
}

/**
 * @param {{hubs: {brakes: {records?: Entry[]}}[]}} status
 * @returns {Brake[]}
 */
export const brakesOf = (status) => gather(status.hubs.flatMap((hub) => hub.brakes.records ?? olderEntries(hub)));

/**
 * Reads the answer of an older replica, whose brakes have no IDs by which to lift them.
 * @param {{name: string, brakes: {pauses?: Object, breakers?: Object}}} hub
 * @returns {Entry[]}
 */
const olderEntries = ({ name, brakes }) =>
  ["pause", "breaker"].flatMap((kind) =>
    Object.entries(brakes[`${kind}s`] ?? {}).map(([rule, stop]) => ({ ...stop, id: `${kind} ${name} ${rule}`, kind, hub: name, rule, older: true })));

/**
 * @param {Brake} brake
 * @returns {[string, string, string]} a word for its badge, what it stops, and why
 */
export function stated({ kind, rule, rules, hubs, by, reason, everyHub }) {
  const heirs = rules.length > 1 ? ` · It also stops ${rules.slice(1).join(", ")}, which may be ${rule} under a new name` : "";
  if (kind === "breaker") return ["breaker", `The breaker of ${rule} is open on ${hubNames(hubs)}`, reason + heirs];
  return ["paused", `${sentence(ruleName(rule))} is paused on ${hubNames(hubs)}${everyHub ? ", and on any new hub" : ""}`, `by ${by}${reason ? `: ${reason}` : ""}${heirs}`];
}

/**
 * Offers to lift one brake. The button says Resume only if no other stops the same work.
 * @param {Brake} brake
 * @param {Brake[]} all
 * @returns {Node|false}
 */
export function liftButton(brake, all) {
  const overlaps = (other) =>
    other !== brake && other.hubs.some((hub) => brake.hubs.includes(hub)) &&
    (brake.rule === "*" || other.rule === "*" || other.rules.some((rule) => brake.rules.includes(rule)));
  const label = all.some(overlaps) ? (brake.kind === "breaker" ? "Close…" : "Lift…") : "Resume…";
  return !brake.older && brake.hubs.some((hub) => maySteer(hub)) && button(label, () => resume({ id: brake.id }), ".small");
}

/**
 * The buttons of a hub or of a rule on it. A rule cannot be resumed while its hub is paused.
 * @param {{hub: string, rule?: string}} scope
 * @param {{records?: Entry[]}} brakes the hub's
 * @returns {(Node|false)[]}
 */
export function brakeButtons(scope, { records = [] }) {
  const stopped = (rule) => records.some((entry) => entry.rule === rule);
  const resumable = scope.rule ? stopped(scope.rule) && !stopped("*") : stopped("*");
  const offer = (verb, onclick) =>
    h("button.small.quiet", { type: "button", "data-key": verb, "aria-label": `${verb} ${scope.rule ?? "hub"} ${scope.hub}`, onclick }, `${verb}…`);
  return maySteer(scope.hub) ? [resumable && offer("Resume", () => resume(scope)), offer("Pause", () => pause(scope, [scope.hub]))] : [];
}

/**
 * @param {Scope} scope
 * @param {string[]} hubs those that it covers
 * @returns {void}
 */
export function pause(scope, hubs) {
  ask({
    title: `Pause ${ruleName(scope.rule)} on ${hubNames(hubs)}?`, verb: "Pause", focusReason: true,
    body: [
      h("p", "No more changes are made until this pause is lifted. Deletions are still recorded, and their tasks are held."),
      h("p.muted", "Any other pause stays as it is, and has to be lifted separately."),
    ],
    async act({ reason }) {
      const paused = await post("/v1/pause", { ...scope, reason });
      return `Paused ${ruleName(scope.rule)} on ${hubNames(paused.hubs.map((hub) => hub.name))}.`;
    },
  });
}

/** @param {Brake[]} brakes */
function counted(brakes) {
  const of = (kind) => brakes.filter((brake) => brake.kind === kind).length;
  return ["pause", "breaker"].filter(of).map((kind) => count(of(kind), kind)).join(" and ");
}

/**
 * @param {string} title
 * @param {Brake[]} brakes
 */
function section(title, brakes) {
  const item = (brake) => {
    const [, what, why] = stated(brake);
    return h("li", h("span.title", what), h("span.message", why, " · ", ago(brake.since)));
  };
  return brakes.length > 0 &&
    h("section.boxed", { "aria-label": title }, h("h3", title), h("ul.lines.brake-list", brakes.slice(0, listed).map(item), more(listed, brakes.length)));
}

/**
 * Says where the lifted pauses go on.
 * @param {{elsewhere?: {rule: string, hubs?: string[], newHubs?: boolean}[]}} resumed
 * @returns {string[]}
 */
const stillPaused = ({ elsewhere = [] }) => [...new Set(elsewhere.map(({ rule, hubs, newHubs }) =>
  `${sentence(ruleName(rule))} stays paused on ${[hubs && hubNames(hubs), newHubs && "any new hub"].filter(Boolean).join(", and on ")}.`))];

/**
 * @param {Scope} scope
 * @returns {Promise<void>}
 */
export async function resume(scope) {
  let resumed;
  try {
    ({ resumed } = await post("/v1/resume", { ...scope, dryRun: true }));
  } catch (error) {
    toast(scope.id && error.status === 404 ? "That has been lifted or replaced meanwhile." : `${sentence(error.message)}.`);
    return refresh();
  }
  const [lifted, remaining] = [resumed.lifted, resumed.remaining].map(gather);
  if (!lifted.length) {
    toast(remaining.length ? `Nothing can be lifted here, and work stays stopped by ${counted(remaining)}.` : "No brake is on any more.");
    return refresh();
  }
  const verb = !remaining.length ? "Resume" : lifted.some(({ kind }) => kind === "pause") ? "Lift" : "Close";
  const hubs = [...new Set(lifted.flatMap((brake) => brake.hubs))];
  const what = scope.id ? ruleName(lifted[0].rule) : scope.rule ? ruleName(scope.rule) : "everything";
  ask({
    title: remaining.length ? `${verb} ${counted(lifted)} on ${hubNames(hubs)}?` : `Resume ${what} on ${hubNames(hubs)}?`, verb,
    body: [
      section("This lifts", lifted),
      section("This stays", remaining),
      stillPaused(resumed).map((line) => h("p.notice", line)),
      remaining.length ? h("p.notice", "Work that is covered by what stays is still stopped. Any other goes on at once.") : h("p", "Tasks that only these pauses hold go on at once."),
      lifted.some(({ kind }) => kind === "breaker") && h("p", "A closed breaker starts with its whole budget. The tasks that it caught stay held until someone approves them."),
    ],
    async act({ reason }) {
      const done = (await post("/v1/resume", { ...scope, reason, digest: resumed.digest })).resumed;
      const left = gather(done.remaining);
      return [`Lifted ${counted(gather(done.lifted))}.`, left.length > 0 && `Work is still stopped by ${counted(left)}.`, ...stillPaused(done)].filter(Boolean).join(" ");
    },
  });
}
