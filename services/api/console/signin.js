// The page that asks who is there.

import { withQuery } from "./api.js";
import { h, render } from "./dom.js";
import { sentence } from "./parts.js";
import { session } from "./session.js";

export const logo = () => h("img", { src: "/console/assets/icon.svg", alt: "" });

const retryAfter = 1500;

/** @returns {string | null} What is wrong with the session that the browser has. */
export const sessionComplaint = () => session.refusal && `${sentence(session.refusal)}.${session.unchecked ? " Trying your session again." : ""}`;

/**
 * @param {HTMLElement} main
 * @param {string|null|undefined} notice
 * @param {() => void} signedIn
 */
export function signInForm(main, notice, signedIn) {
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const complaint = h("p.error", { role: "alert" }, sessionComplaint() ?? notice);
  const provider = h("div.provider");
  const submit = h("button.primary", "Sign in");
  const hint = h("p.muted", tokenHint({}));
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await session.signIn(token.value.trim());
      await session.check().catch((error) => error.passing || Promise.reject(new Error("the browser did not keep the session's cookie")));
      signedIn();
    } catch (error) {
      render(complaint, error.status === 401 ? "This server does not know that token." : `${sentence(error.message)}.`);
      token.select();
    }
  }
  const form = h("form.card.sign-in", { "data-key": "sign-in", onsubmit },
    logo(), h("h1", "Sign in to Sexton"), complaint, provider,
    h("label", { for: "token" }, "Token"), token, submit, hint);
  // The token's field works while this is on its way, and with an older replica that does not answer it.
  async function offerWays() {
    const ways = await session.ways().catch(() => null);
    if (!form.isConnected) return;
    if (!ways) return void setTimeout(offerWays, retryAfter);
    if (ways.notice) render(complaint, `${sentence(ways.notice)}.`);
    render(hint, tokenHint(ways));
    if (!ways.login) return;
    const start = h("button.primary", { type: "button", onclick: () => location.assign(withQuery(ways.login, { next: location.pathname + location.search })) },
      `Sign in with ${ways.provider}`);
    provider.append(start, h("p.muted", "or"));
    submit.className = "";
    render(submit, "Use this token");
  }
  render(main, form);
  token.focus();
  offerWays();
}

/** @param {import("./session.js").Ways} ways */
const tokenHint = (ways) => [
  ways.kubernetes ? "Use a token that the hub accepts, one from the server's tokens file, " : "Use a token from the server's tokens file, ",
  "or the one that ", h("code", "sexton token"), " prints on the server."];
