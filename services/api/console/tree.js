// An explanation, as "sexton why" gives it.

import { actionButton } from "./actions.js";
import { h } from "./dom.js";
import { link, taskLink, toast } from "./nav.js";
import { button } from "./parts.js";
import { maySteer } from "./session.js";
import { worded } from "./words.js";

/** @typedef {{kind?: string, text: string, task?: string, command?: string, children?: Tree[]}} Tree */

/**
 * Returns what the console has for a command that an explanation suggests: a button, a link, false if the command
 * would do nothing now, or undefined if it has to be typed.
 * @param {string} command
 * @param {import("./actions.js").Task} task
 * @returns {HTMLElement | false | undefined}
 */
function insteadOf(command, task) {
  if (!maySteer(task.hub)) return undefined;
  if (/^sexton resume (?!.*--rebind)/.test(command)) return h("a", { href: link("") }, "Open the overview");
  const [, verb, id, finalizer] = command.match(/^sexton (approve|retry|run-now|skip|release) ([a-z2-7]{14})(?: --finalizer (\S+))?$/) ?? [];
  if (!verb) return undefined;
  if (id !== task.id) return h("a", { href: taskLink(id) }, "Open that task");
  const action = task.actions?.find((offered) => offered.verb === verb && offered.holder?.finalizer === finalizer);
  return Boolean(action) && !action.idle && actionButton(task, action, ".small");
}

// The kinds of line that would not speak for themselves.
const prefixes = { cause: "Cause: ", unread: "Not read: " };

/**
 * @param {Tree} node
 * @param {import("./actions.js").Task | {hub: string}} task The task whose page this is, or else only the hub.
 * @returns {HTMLElement | null}
 */
export function branch(node, task) {
  const copy = () => navigator.clipboard.writeText(node.command).then(() => toast("Copied."), () => toast("The browser would not copy it."));
  const control = node.command && insteadOf(node.command, task);
  if (control === false) return null;
  const text = worded(node.text);
  return h("li", { "data-kind": node.kind },
    h("div",
      Object.hasOwn(prefixes, node.kind) && h("strong", prefixes[node.kind]),
      node.task && node.task !== task.id ? h("a", { href: taskLink(node.task) }, text) : text,
      control ? h("div.advice-action", control) : node.command && h("div.command", h("code", node.command), navigator.clipboard && button("Copy", copy, ".small.quiet")),
      !control && /^kubectl | --direct\b/.test(node.command) && h("div.muted", `This acts on kubectl's current context, which must be hub ${task.hub}.`)),
    node.children && h("ul", node.children.map((child) => branch(child, task))));
}
