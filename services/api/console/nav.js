// What a page may ask of the frame around it.

import { withQuery } from "./api.js";
import { h, render } from "./dom.js";

export const link = (page, query) => withQuery(`/console/${page}`, query);

export const taskLink = (id) => link(`tasks/${encodeURIComponent(id)}`);

export function go(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new Event("popstate"));
}

export const refresh = () => dispatchEvent(new Event("refresh"));

let toastTimer;

export function toast(message) {
  const place = document.getElementById("toast");
  render(place, h("p", message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(place), 6000);
}
