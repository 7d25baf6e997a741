// Signing in, and which page an address shows. A page is `async (root, {parts, user, signal})`.

import { api, isPassing, pause, report, token } from "./common/api.js";
import { destroyCharts } from "./common/charts.js";
import { el, empty, field, fill, notice, panel } from "./common/dom.js";
import { words } from "./common/format.js";
import { mayLeave } from "./common/leaving.js";
import { jobsPage } from "./jobs/jobs.js";
import { segmentPage } from "./jobs/segment.js";
import { jobPage } from "./result/job.js";
import { learnPage } from "./training/learn.js";
import { modelsPage } from "./training/models.js";
import { searchesPage, searchPage } from "./training/searches.js";

// For each section: its list, and one of its items.
const PAGES = new Map([
  ["segment", [segmentPage, segmentPage]],
  ["jobs", [jobsPage, jobPage]],
  ["learn", [learnPage, learnPage]],
  ["searches", [searchesPage, searchPage]],
  ["models", [modelsPage, modelsPage]],
]);
const RETRY_MS = 1500;
const [main, nav, signOut] = ["main", "nav", "#sign-out"].map((s) => document.querySelector(s));
let visit = new AbortController();
let user;
let shownUrl;

// A new tab asks the open ones for the token, so that it is never written to the disk.
const tabs = new BroadcastChannel("segwright-tabs");
tabs.onmessage = ({ data: { asks, secret, signsOut } }) => {
  if (asks && user && token.get()) tabs.postMessage({ secret: token.get() });
  if (signsOut && token.get()) leave();
  if (secret && !token.get()) {
    useToken(secret);
    route();
  }
};

async function route(complaint) {
  visit.abort();
  destroyCharts();
  visit = new AbortController();
  const { signal } = visit;
  if (location.hash.startsWith("#token=")) {
    useToken(location.hash);
    history.replaceState(null, "", "#/segment");
  }
  shownUrl = location.href;
  report();
  const root = el("div.page");
  fill(main, root);
  nav.hidden = signOut.hidden = !token.get();
  if (!token.get()) return signInPage(root, complaint);
  try {
    user ??= await api("whoami");
    const [asked, ...parts] = location.hash.match(/[\w-]+/g) ?? [];
    const section = PAGES.has(asked) ? asked : "segment";
    showPlace(section);
    await PAGES.get(section)[parts.length ? 1 : 0](root, { parts, user, signal });
  } catch (error) {
    if (signal.aborted) return;
    if (!isPassing(error)) return report(error);
    fill(root, empty(error.message, el("p", "This page will open as soon as it can.")));
    await pause(RETRY_MS);
    if (!signal.aborted) route();
  }
}

/**
 * Takes a token, or a link that holds one. Only what a header can carry is kept, so a token pasted
 * with stray characters is just wrong.
 */
function useToken(text) {
  const linked = text.match(/#(token=\S*)/)?.[1];
  const secret = linked ? new URLSearchParams(linked.replaceAll("+", "%2B")).get("token") : text;
  token.set(secret.trim().replace(/[^ -~]/g, "?"));
  user = undefined;
}

function showPlace(section) {
  document.title = `${words(section)} · Segwright`;
  for (const link of nav.children) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
    link.hidden = ["#/searches", "#/learn"].includes(link.hash) && user.scope !== "manage";
  }
  main.focus({ preventScroll: true });
}

function signInPage(root, complaint) {
  const secret = el("input", { type: "password", required: true, autocomplete: "off" });
  function onsubmit(event) {
    event.preventDefault();
    useToken(secret.value);
    route();
  }
  const form = el(
    "form.stack",
    { onsubmit },
    el("h1", "Sign in"),
    el(
      "p.muted",
      "Open the link that ",
      el("code", "segwright serve"),
      " printed, or paste it or a token here.",
    ),
    complaint && notice("error", complaint),
    field("Access token", secret),
    el("button.primary", "Sign in"),
  );
  fill(root, el("div.sign-in", panel(null, form)));
  secret.focus();
}

function leave(complaint) {
  if (!mayLeave()) return report(complaint && new Error(complaint));
  token.forget();
  route(complaint);
}

signOut.onclick = () => {
  leave();
  if (!token.get()) tabs.postMessage({ signsOut: true });
};
addEventListener("signedout", () => leave("That token is not valid. It may have been revoked."));
// A file that misses the drop zone must not replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
addEventListener("hashchange", () =>
  mayLeave() ? route() : history.pushState(null, "", shownUrl),
);
route();
if (!token.get()) tabs.postMessage({ asks: true });
