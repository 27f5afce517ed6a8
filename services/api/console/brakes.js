// Pausing and resuming.

import { post } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";

const scopeName = ({ hub, rule }) => `${rule ? `rule ${rule}` : "every rule"} on ${hub ? `hub ${hub}` : "every hub"}`;

export function pause(scope) {
  ask({
    title: `Pause ${scopeName(scope)}?`, verb: "Pause", focusReason: true,
    body: [
      h("p", "No more changes are made until someone resumes. Deletions are still recorded, and their tasks are held."),
    ],
    act: ({ reason }) => post("/v1/pause", { ...scope, reason }).then(() => `Paused ${scopeName(scope)}.`),
  });
}

export function resume(scope) {
  ask({
    title: `Resume ${scopeName(scope)}?`, verb: "Resume",
    body: h("p", scope.rule ? "This lifts the rule's pause and closes its breaker." : "This lifts all of the hub's pauses and closes all of its breakers.",
      " Paused tasks go on at once, and a closed breaker starts with its whole budget."),
    act: () => post("/v1/resume", scope).then(() => `Resumed ${scopeName(scope)}.`),
  });
}
