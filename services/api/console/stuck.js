// What is terminating on one hub, by cause, with the explanation of each object.

import { get } from "./api.js";
import { h } from "./dom.js";
import { link, refresh } from "./nav.js";
import { age, button, card, clock, count, empty, heading, more, object, sentence } from "./parts.js";
import { branch } from "./tree.js";

/**
 * @typedef {{resource: string, kind: string, namespace: string, name: string, uid: string, since?: string}} Ref
 * @typedef {{waitsFor: string, objects: Ref[], count: number, heldUp?: Ref[], heldUpCount?: number}} Cause
 * @typedef {{scanning?: boolean, time?: string, types: number, objects: number, stuck?: Ref[], stuckCount: number, causes?: Cause[],
 *   obstacles?: {text: string, blocks: string}[], unread?: string[], errors?: string[]}} Scan
 * @typedef {import("./tree.js").Tree} Tree
 */

/**
 * A scan costs the hub a list of every type, so the page makes one when it opens, and then only on request.
 * @param {{hub?: string}} query
 * @returns {import("./fleet.js").Page & {head: (status: {hubs: {name: string}[]}) => Node[]}}
 */
export function stuckPage({ hub }) {
  /** @type {Scan|undefined} */
  let scan;
  /** @type {Map<string, Tree|null>} The rows that are open, with null until the answer is there. */
  const explained = new Map();

  /**
   * @param {string} key
   * @param {Ref} ref
   */
  async function toggle(key, { resource, namespace, name, uid }) {
    if (explained.delete(key)) return void refresh();
    explained.set(key, null);
    refresh();
    const tree = await get("/console/api/stuck/why", { hub, resource, namespace, name, uid }).then(
      (why) => why.tree,
      (error) => (error.status === 404 ? { kind: "note", text: error.message } : { kind: "error", text: `no explanation for now: ${error.message}` }));
    if (explained.has(key)) explained.set(key, tree);
    refresh();
  }

  /**
   * @param {string} list tells the rows of one object apart
   * @param {string} [note]
   * @returns {(ref: Ref) => HTMLElement}
   */
  const row = (list, note) => (ref) => {
    const key = `${list}/${ref.uid}`;
    const [open, tree] = [explained.has(key), explained.get(key)];
    return h("li", { "data-key": key },
      h("div.stuck",
        h("span.title", object(ref)), h("span.muted", note ?? `terminating for ${age(ref.since)}`),
        h("button.small", { type: "button", "aria-expanded": String(open), "aria-label": `Why is ${ref.kind} ${ref.name} still there?`, onclick: () => toggle(key, ref) }, open ? "Hide" : "Why?")),
      open && h("ul.tree", tree ? branch(tree, { hub }) : h("li.muted", "Asking the hub…")));
  };

  /** @param {Cause} cause */
  const causeCard = ({ waitsFor, objects, count: total, heldUp = [], heldUpCount }) =>
    card(`Waiting for ${waitsFor}`, count(total, "object"),
      h("ul.lines", objects.map(row(waitsFor)), more(objects.length, total), heldUp.map(row(waitsFor, "waits for those in turn")), more(heldUp.length, heldUpCount)));

  /** @param {Scan} found */
  function findings({ stuck = [], stuckCount, causes = [], obstacles = [], unread = [], errors = [] }) {
    const shown = new Set(causes.flatMap(({ objects, heldUp = [] }) => [...objects, ...heldUp]).map((ref) => ref.uid));
    const others = stuck.filter((ref) => !shown.has(ref.uid));
    const whole = !unread.length && !errors.length;
    return [
      errors.map((error) => h("p.verdict", { "data-tone": "bad" }, h("strong", "The scan is incomplete "), error)),
      unread.length > 0 && h("p.verdict", { "data-tone": "warn" }, h("strong", "Only part of the hub was read "),
        "Grant Sexton what ", h("code", "sexton rbac --scan"), " prints, or run ", h("code", "sexton scan"), " with your own rights."),
      !stuckCount && !errors.length && h("section.card", { "data-key": "nothing" }, empty(whole ? "Nothing is terminating" : "Nothing is terminating in the part that was read")),
      causes.map(causeCard),
      stuckCount > shown.size && card("The other objects", "oldest first", h("ul.lines", others.map(row("others")), more(shown.size + others.length, stuckCount))),
      obstacles.length > 0 && card("In the way of the next deletion", null,
        h("ul.lines", obstacles.map(({ text, blocks }) => h("li", sentence(text), h("div.muted", `It blocks ${blocks}.`))))),
      unread.length > 0 && card("Not read", null, h("ul.lines", unread.map((line) => h("li.muted", line)))),
    ];
  }

  function again() {
    scan = undefined;
    explained.clear();
    refresh();
  }

  /**
   * @param {{hubs: {name: string}[]}} status
   * @param {Scan|false} [found]
   */
  function head(status, found) {
    const hubs = status.hubs.length > 1 && h("nav.hubs", { "aria-label": "Hubs" },
      status.hubs.map(({ name }) => h("a.button.small", { href: link("stuck", { hub: name }), "aria-current": name === hub && "true" }, name)));
    if (!hub) return [heading("Stuck on a hub", "Choose the hub to scan for objects that are terminating."), hubs];
    const note = found ? found.time && [`${count(found.stuckCount, "object")} terminating, among ${count(found.objects, "object")} of ${count(found.types, "type")}, at `, clock(found.time)] : "Scanning…";
    return [heading(`Stuck on hub ${hub}`, note, found && button("Scan again", again)), hubs];
  }

  return {
    head,
    title: () => (hub ? `Stuck on ${hub}` : "Stuck"),
    async load() {
      if (!hub) {
        const { hubs } = await get("/v1/status");
        if (hubs.length === 1) hub = hubs[0].name;
      }
      if (hub && (!scan || scan.scanning)) scan = await get("/console/api/stuck", { hub, waiting: scan?.scanning });
    },
    view(status) {
      // The hub may have been taken from the user since the scan. The next load then says so.
      if (scan && !status.hubs.some(({ name }) => name === hub)) scan = undefined;
      const found = Boolean(scan) && !scan.scanning && scan;
      return [head(status, found), found && findings(found)];
    },
  };
}
