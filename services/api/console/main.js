// The frame: the address, and keeping the page fresh.

import { get, Outdated, Problem } from "./api.js";
import { h, render } from "./dom.js";
import { eventsPage } from "./events.js";
import { hubsPage, rulesPage } from "./fleet.js";
import { go, link, refresh, toast } from "./nav.js";
import { needs, overviewPage } from "./overview.js";
import { button, clock, empty, number, sentence } from "./parts.js";
import { session } from "./session.js";
import { logo, sessionComplaint, signInForm } from "./signin.js";
import { stuckPage } from "./stuck.js";
import { taskPage } from "./task.js";
import { tasksPage } from "./tasks.js";
import { forgetVisits, recall, remember } from "./visits.js";

const interval = 1500;
const hiddenInterval = 30_000;
const busyInterval = 150;
const typingPause = 200;
const [top, banner, main] = ["top", "banner", "main"].map((id) => document.getElementById(id));

// A page has a title, load(), which fetches, and view(status), which draws. It may also have
// head(status), which draws its heading and filters while there are no rows to go with them,
// busy(), which asks for the next load at once, and redirect(), which may give a better address.
let page, path, status, freshAt, timer, lost;
let loading = null;
let again = false;
// drawn says that the screen has the page's own rows. arrival is what to do when it first does.
let drawn = false;
/** @type {{scroll?: number, focus?: string} | undefined} */
let arrival;
/** @type {string | null} What the sign-in page has last said about the session. */
let complained = null;

/** @returns {object} A page for the address, which has loaded nothing yet. */
function makePage() {
  const [section, id] = location.pathname.split("/").slice(2);
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const make = id ? taskPage : { tasks: tasksPage, events: eventsPage, rules: rulesPage, hubs: hubsPage, stuck: stuckPage }[section] ?? overviewPage;
  return { section, key: history.state.key, ...make(query, id) };
}

/** @param {{replace?: boolean, typed?: boolean, focus?: string}} [how] */
function open({ replace, typed, focus } = {}) {
  if (!history.state?.key) history.replaceState({ key: Math.random() }, "");
  if (page && !replace) remember(page, drawn ? undefined : arrival);
  const visit = recall(history.state.key);
  const moved = path !== location.pathname;
  page = visit?.page ?? makePage();
  arrival = visit ?? { scroll: moved || focus ? 0 : undefined, focus };
  if (moved && path) main.focus({ preventScroll: true });
  path = location.pathname;
  drawn = false;
  if (!main.querySelector(".sign-in") && (moved || page.head || lost)) showWithoutRows();
  // A field that has the focus is left alone by render, which is right only while it is typed in.
  if (!typed) main.querySelector("form.filters")?.reset();
  clearTimeout(timer);
  if (typed) timer = setTimeout(load, typingPause);
  else load();
}

// load never overlaps for one page, and drops what arrives for a page that was left.
async function load() {
  clearTimeout(timer);
  if (!page) return open(); // Nobody is signed in here, but another tab may have done so.
  if (loading === page) return void (again = true);
  const mine = (loading = page);
  let failure;
  again = false;
  try {
    await session.check();
    const results = await Promise.allSettled([get("/v1/status"), mine.load()]);
    status = results[0].value ?? status;
    failure = results[1].reason instanceof Outdated ? results[1].reason : results.find((result) => result.reason)?.reason;
  } catch (error) {
    failure = error;
  }
  if (loading === mine) loading = null;
  if (mine !== page) return;
  if (failure?.status === 401) return showSignIn(session.user && "Your session has ended. Sign in again.");
  if (failure instanceof Outdated) return startAfresh();
  const better = !failure && page.redirect?.();
  if (better) return go(better, { replace: true, focus: arrival?.focus });
  timer = setTimeout(load, again ? 0 : document.hidden ? hiddenInterval : !failure && page.busy?.() ? busyInterval : interval);
  show(failure);
}

/** Drops all that the pages have kept. It pauses first, as two replicas may disagree for a moment. */
function startAfresh() {
  forgetVisits();
  [page, drawn] = [makePage(), false];
  showWithoutRows();
  timer = setTimeout(load, typingPause);
}

function show(failure) {
  if (failure && !(failure instanceof Problem)) throw failure;
  lost = failure?.passing;
  if (!lost) freshAt = new Date().toISOString();
  document.body.classList.toggle("lost", Boolean(lost));
  render(banner, lost && h("p", h("strong", "Connection lost: "), `${failure.message}. Trying again. `, freshAt && drawn && ["This is how things stood at ", clock(freshAt), "."]));
  if (session.user) showTop(lost);
  if (!failure) showRows();
  else if (!lost) showWithoutRows(h("div.card", { "data-key": "refused" }, empty(sentence(failure.message), h("a", { href: link(page.section) }, "Start again from the whole list"))));
  else if (!drawn && !main.querySelector(".sign-in")) showWithoutRows();
}

function showRows() {
  render(main, h("div.page", { "data-key": path }, page.view(status)));
  if (arrival?.focus && [main, document.body].includes(document.activeElement)) main.querySelector(arrival.focus)?.focus({ preventScroll: true });
  if (arrival?.scroll !== undefined) scrollTo(0, arrival.scroll);
  [drawn, arrival] = [true, undefined];
}

/**
 * Shows the filters of the address, and never the rows of another.
 * @param {HTMLElement} [instead]
 */
function showWithoutRows(instead = h("p.loading", { "data-key": "loading" }, lost ? "This will load when the connection is back." : "Loading…")) {
  drawn = false;
  render(main, h("div.page", { "data-key": path }, status && page.head?.(status), instead));
}

function showTop(lost) {
  const attention = status ? needs(status).total : 0;
  const tab = (section, ...label) => h("a", { href: link(section), "aria-current": page.section === section && "page" }, label);
  document.title = `${attention ? `(${number(attention)}) ` : ""}${page.title()} · Sexton`;
  render(top,
    h("div.bar",
      button("Skip to content", () => main.focus(), ".skip"),
      h("a.brand", { href: link("") }, logo(), "Sexton"),
      h("nav", { "aria-label": "Pages" },
        tab("", "Overview", attention > 0 && h("span.pill", { title: "Things that need a person" }, number(attention))), tab("tasks", "Tasks"), tab("events", "Events"),
        tab("rules", "Rules"), tab("hubs", "Hubs"), tab("stuck", "Stuck")),
      h("span.live", { "data-tone": lost ? "bad" : status?.loading ? "busy" : "good" }, lost ? "Offline" : status?.loading ? "Loading" : "Live"),
      h("span.user", session.user.name, h("span.muted", ` · ${session.standing}`)),
      button("Sign out", signOut, ".quiet")));
}

async function signOut() {
  try {
    await session.signOut();
    session.user = page = null;
    forgetVisits();
    open();
  } catch (error) {
    toast(`Could not sign out: ${error.message}.`);
  }
}

function showSignIn(notice) {
  session.user = status = freshAt = lost = page = null;
  forgetVisits();
  document.title = "Sign in · Sexton";
  document.body.classList.remove("lost");
  document.querySelector("dialog")?.close();
  render(top);
  render(banner);
  if (session.unchecked) timer = setTimeout(load, document.hidden ? hiddenInterval : interval);
  // A form that is there stays, with what has been typed and what was said about that.
  const complaint = main.querySelector(".sign-in .error");
  if (!complaint) signInForm(main, notice, () => open()); // Afresh: the next person may see less than the last one.
  else if (complained !== sessionComplaint()) render(complaint, sessionComplaint() ?? "Your session has ended. Sign in again.");
  complained = sessionComplaint();
}

history.scrollRestoration = "manual"; // The browser would scroll before the rows have come.
addEventListener("popstate", (event) => open(event.detail));
addEventListener("refresh", load);
addEventListener("online", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());

addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href^='/console/']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  // The next page of a list starts at its top, where the same link is ready for Enter.
  go(anchor.href, { focus: anchor.dataset.turn && `header [data-turn=${anchor.dataset.turn}]` });
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !session.user || event.target.closest("input, select, dialog")) return;
  const rows = [...main.querySelectorAll("a.row")];
  const at = rows.indexOf(document.activeElement);
  const act = {
    o: () => go(link("")),
    t: () => go(link("tasks")),
    e: () => go(link("events")),
    r: () => go(link("rules")),
    h: () => go(link("hubs")),
    s: () => go(link("stuck")),
    j: () => rows[at + 1]?.focus(),
    k: () => rows[Math.max(at - 1, 0)]?.focus(),
    "/": () => main.querySelector("input[type=search]")?.focus(),
  }[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});

open();
