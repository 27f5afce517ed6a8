// What a page may ask of the frame around it.

import { withQuery } from "./api.js";
import { h, render } from "./dom.js";

export const link = (page, query) => withQuery(`/console/${page}`, query);

export const taskLink = (id) => link(`tasks/${encodeURIComponent(id)}`);

/**
 * Opens an address. An entry of the history has a key, by which Back finds the page as it was left.
 * @param {string} url
 * @param {{replace?: boolean, typed?: boolean, focus?: string}} [how] typed says that the address comes from
 *   the filters on the screen, and focus is a selector for what gets the focus once the page is drawn.
 * @returns {void}
 */
export function go(url, { replace = false, typed = false, focus } = {}) {
  history[replace ? "replaceState" : "pushState"]({ key: Math.random() }, "", url);
  dispatchEvent(new CustomEvent("popstate", { detail: { replace, typed, focus } }));
}

export const refresh = () => dispatchEvent(new Event("refresh"));

let toastTimer;

export function toast(message) {
  const place = document.getElementById("toast");
  render(place, h("p", message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(place), 6000);
}
