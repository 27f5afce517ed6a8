// The page that asks who is there.

import { h, render } from "./dom.js";
import { sentence } from "./parts.js";
import { session } from "./session.js";

export const logo = () => h("img", { src: "/console/assets/icon.svg", alt: "" });

/**
 * @param {HTMLElement} main
 * @param {string|null|undefined} notice
 * @param {() => void} signedIn
 */
export function signInForm(main, notice, signedIn) {
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const complaint = h("p.error", { role: "alert" }, notice);
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await session.signIn(token.value.trim());
      await session.check().catch(() => Promise.reject(new Error("the browser did not keep the session's cookie")));
      signedIn();
    } catch (error) {
      render(complaint, error.status === 401 ? "This server does not know that token." : `${sentence(error.message)}.`);
      token.select();
    }
  }
  render(main,
    h("form.card.sign-in", { "data-key": "sign-in", onsubmit },
      logo(), h("h1", "Sign in to Sexton"),
      h("label", { for: "token" }, "Token"), token, complaint,
      h("button.primary", "Sign in"),
      h("p.muted", "Use a token from the server's tokens file, or the one in ", h("code", "admin.token"), " in its data folder.")));
  token.focus();
}
