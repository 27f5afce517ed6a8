// The question before every change. A dialog is never refreshed, so what is sent is what was read.

import { h, render } from "./dom.js";
import { refresh, toast } from "./nav.js";
import { button, sentence } from "./parts.js";
import { maySteer, session } from "./session.js";

/**
 * @typedef {object} Run What a confirmed action is told while it runs.
 * @property {AbortSignal} signal Aborted when the user wants no more of it.
 * @property {(text: string) => void} progress Shows how far it has come.
 */

/** Thrown by an action of many steps that has ended with some of them failed. */
export class Shortfall extends Error {
  /**
   * @param {string} summary
   * @param {HTMLElement} details They take the question's place.
   */
  constructor(summary, details) {
    super(summary);
    this.details = details;
  }
}

/**
 * Asks, and runs act once that is confirmed.
 * @param {object} question
 * @param {string} question.title
 * @param {*} question.body
 * @param {string} question.verb
 * @param {boolean} [question.danger]
 * @param {boolean} [question.focusReason]
 * @param {boolean} [question.stoppable] Says that act has many steps, and heeds the signal between them.
 * @param {((typed: {reason: string}, run: Run) => Promise<string>) | false} [question.act] Returns what to report.
 *   Without it, there is nothing to confirm.
 * @returns {void}
 */
export function ask({ title, body, verb, danger, focusReason, stoppable, act }) {
  if (document.querySelector("dialog")) return;
  const { name, role } = session.user;
  const allowed = maySteer();
  const complaint = h("p.error", { role: "alert" }, !allowed && `"${name}" has the role ${role}, and this needs admin.`);
  const confirm = h(danger ? "button.danger" : "button.primary", { disabled: !allowed || !act }, verb);
  const reason = h("label.reason", h("span", "Reason, for whoever finds this later (optional)"), h("input", { name: "reason", maxlength: 500, autocomplete: "off" }));
  const note = h("span.muted", { role: "status" }, allowed && `Logged as ${name}`);
  const unwanted = new AbortController();
  let running = false;

  // The close event comes a moment later, and by then a further step may have been sent.
  function dismiss() {
    unwanted.abort();
    dialog.close();
  }
  const cancel = button("Cancel", () => (running ? unwanted.abort() : dismiss()));

  // A request that has left cannot be cancelled, so no button says that it can.
  function setRunning(now) {
    running = now;
    cancel.disabled = running && !stoppable;
    render(cancel, running && stoppable ? "Stop" : "Cancel");
    cancel.focus();
  }

  /** @param {Shortfall} shortfall */
  function report({ message, details }) {
    if (!dialog.open) return toast(`${message}.`);
    const close = button("Close", dismiss, ".primary");
    dialog.replaceChildren(
      h("form", h("h2", { id: "question", role: "alert" }, message), h("div.body", details), h("footer", h("span.muted", { role: "status" }, "Finished"), close)));
    close.focus();
  }

  /** @param {import("./api.js").Problem} error */
  function complain(error) {
    render(complaint, sentence(error.message), error.status === 0 ? ", so this may or may not have been done." : ".");
    confirm.disabled = !error.passing || unwanted.signal.aborted;
    setRunning(false);
    if (!dialog.open) toast(complaint.textContent);
  }

  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    setRunning(true);
    try {
      toast(await act(Object.fromEntries(new FormData(event.target)), { signal: unwanted.signal, progress: (text) => render(note, text) }));
      dialog.close();
    } catch (error) {
      if (error instanceof Shortfall) report(error);
      else complain(error);
    }
    refresh();
  }

  function onclose() {
    unwanted.abort();
    removeEventListener("popstate", dismiss);
    dialog.remove();
  }

  const dialog = h("dialog", { "aria-labelledby": "question", onclose, oncancel: () => unwanted.abort() },
    h("form", { onsubmit },
      h("h2", { id: "question" }, title), h("div.body", body), act && reason, complaint,
      h("footer", note, cancel, confirm)));
  addEventListener("popstate", dismiss); // The question was about the page that is being left.
  document.body.append(dialog);
  dialog.showModal();
  (focusReason && act ? reason.control : cancel).focus();
}
