// The frame: the address, and keeping the page fresh.

import { get, Problem } from "./api.js";
import { h, render } from "./dom.js";
import { eventsPage } from "./events.js";
import { hubsPage, rulesPage } from "./fleet.js";
import { go, link, refresh, toast } from "./nav.js";
import { needs, overviewPage } from "./overview.js";
import { button, clock, empty, number, sentence } from "./parts.js";
import { session } from "./session.js";
import { logo, signInForm } from "./signin.js";
import { taskPage } from "./task.js";
import { tasksPage } from "./tasks.js";

const interval = 1500;
const hiddenInterval = 30_000;
const [top, banner, main] = ["top", "banner", "main"].map((id) => document.getElementById(id));

// A page has a title, load(), which fetches, and view(status), which draws.
let page, path, status, freshAt, timer;
let loading = null;
let again = false;

function open() {
  const [section, id] = location.pathname.split("/").slice(2);
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const make = id ? taskPage : { tasks: tasksPage, events: eventsPage, rules: rulesPage, hubs: hubsPage }[section] ?? overviewPage;
  page = { section, ...make(query, id) };
  if (path !== location.pathname) {
    render(main, h("p.loading", { "data-key": "loading" }, "Loading…"));
    if (path) main.focus();
    scrollTo(0, 0);
  }
  path = location.pathname;
  load();
}

// load never overlaps for one page, and drops what arrives for a page that was left.
async function load() {
  clearTimeout(timer);
  if (loading === page) return void (again = true);
  const mine = (loading = page);
  let failure;
  again = false;
  try {
    await session.check();
    const results = await Promise.allSettled([get("/v1/status"), mine.load()]);
    status = results[0].value ?? status;
    failure = results.find((result) => result.reason)?.reason;
  } catch (error) {
    failure = error;
  }
  if (mine !== page) return;
  loading = null;
  if (failure?.status === 401) return showSignIn(session.user && "Your session has ended. Sign in again.");
  timer = setTimeout(load, again ? 0 : document.hidden ? hiddenInterval : interval);
  show(failure);
}

function show(failure) {
  if (failure && !(failure instanceof Problem)) throw failure;
  const lost = failure?.passing;
  if (!lost) freshAt = new Date().toISOString();
  document.body.classList.toggle("lost", Boolean(lost));
  render(banner, lost && h("p", h("strong", "Connection lost: "), `${failure.message}. Trying again. `, freshAt && ["This is how things stood at ", clock(freshAt), "."]));
  if (session.user) showTop(lost);
  if (!failure) render(main, h("div.page", { "data-key": path }, page.view(status)));
  else if (!lost) render(main, h("div.card", { "data-key": "refused" }, empty(sentence(failure.message), h("a", { href: link(page.section) }, "Start again from the whole list"))));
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
        tab("rules", "Rules"), tab("hubs", "Hubs")),
      h("span.live", { "data-tone": lost ? "bad" : status?.loading ? "busy" : "good" }, lost ? "Offline" : status?.loading ? "Loading" : "Live"),
      h("span.user", session.user.name, h("span.muted", ` · ${session.user.role}`)),
      button("Sign out", signOut, ".quiet")));
}

async function signOut() {
  try {
    await session.signOut();
    session.user = null;
    open();
  } catch (error) {
    toast(`Could not sign out: ${error.message}.`);
  }
}

function showSignIn(notice) {
  session.user = status = freshAt = null;
  document.title = "Sign in · Sexton";
  document.body.classList.remove("lost");
  document.querySelector("dialog")?.close();
  render(top);
  render(banner);
  if (main.querySelector(".sign-in")) return;
  signInForm(main, notice, open); // Afresh: the next person may see less than the last one.
}

addEventListener("popstate", open);
addEventListener("refresh", load);
addEventListener("online", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());

addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href^='/console/']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (anchor.closest("footer")) scrollTo(0, 0); // The next page of a list.
  go(anchor.href);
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
    j: () => rows[at + 1]?.focus(),
    k: () => rows[Math.max(at - 1, 0)]?.focus(),
    "/": () => main.querySelector("input[type=search]")?.focus(),
  }[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});

open();
