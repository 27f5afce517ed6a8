// The question before every change. A dialog is never refreshed, so what is sent is what was read.

import { h, render } from "./dom.js";
import { refresh, toast } from "./nav.js";
import { button, sentence } from "./parts.js";
import { session } from "./session.js";

// ask runs act once it is confirmed. act is given the reason that was typed, and returns what to report. Without act,
// there is nothing to confirm.
export function ask({ title, body, verb, danger, focusReason, act }) {
  if (document.querySelector("dialog")) return;
  const { name, role } = session.user;
  const allowed = role === "admin";
  const complaint = h("p.error", { role: "alert" }, !allowed && `The token "${name}" has the role ${role}, and this needs admin.`);
  const confirm = h(danger ? "button.danger" : "button.primary", { disabled: !allowed || !act }, verb);
  const reason = h("label", h("span", "Reason, for whoever finds this later (optional)"), h("input", { name: "reason", maxlength: 500, autocomplete: "off" }));
  const cancel = button("Cancel", () => dialog.close());
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      toast(await act(Object.fromEntries(new FormData(event.target))));
      dialog.close();
    } catch (error) {
      render(complaint, sentence(error.message), error.status === 0 ? ", so this may or may not have been done." : ".");
      confirm.disabled = !error.passing;
      cancel.focus();
      if (!dialog.open) toast(complaint.textContent);
    }
    refresh();
  }
  const dialog = h("dialog", { "aria-labelledby": "question", onclose: () => dialog.remove() },
    h("form", { onsubmit },
      h("h2", { id: "question" }, title), h("div.body", body, act && reason), complaint,
      h("footer", h("span.muted", allowed && `Logged as ${name}`), cancel, confirm)));
  document.body.append(dialog);
  dialog.showModal();
  (focusReason ? reason.control : cancel).focus();
}
