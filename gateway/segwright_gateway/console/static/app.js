// Signing in, and which page an address shows. A page is `async (root, {parts, user, signal})`.

import { api, report, token } from "./api.js";
import { el, field, fill, notice, panel } from "./dom.js";
import { words } from "./format.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { modelsPage } from "./models.js";
import { searchesPage, searchPage } from "./searches.js";
import { segmentPage } from "./segment.js";

// For each section: its list, and one of its items.
const PAGES = new Map([
  ["segment", [segmentPage, segmentPage]],
  ["jobs", [jobsPage, jobPage]],
  ["searches", [searchesPage, searchPage]],
  ["models", [modelsPage, modelsPage]],
]);
const [main, nav, signOut] = ["main", "nav", "#sign-out"].map((s) => document.querySelector(s));
let visit = new AbortController();
let user;

async function route(complaint) {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  if (location.hash.startsWith("#token=")) {
    useToken(decodeURIComponent(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#/segment");
  }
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
    if (!signal.aborted) report(error);
  }
}

/** Only what a header can carry is kept, so a token pasted with stray characters is just wrong. */
function useToken(secret) {
  token.set(secret.trim().replace(/[^ -~]/g, "?"));
  user = undefined;
}

function showPlace(section) {
  document.title = `${words(section)} · Segwright`;
  for (const link of nav.children) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
    link.hidden = link.hash === "#/searches" && user.scope !== "manage";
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
      " printed, or paste a token.",
    ),
    complaint && notice("error", complaint),
    field("Access token", secret),
    el("button.primary", "Sign in"),
  );
  fill(root, el("div.sign-in", panel(null, form)));
  secret.focus();
}

function leave(complaint) {
  token.forget();
  route(complaint);
}

signOut.onclick = () => leave();
addEventListener("signedout", () => leave("That token is not valid. It may have been revoked."));
// A file that misses the drop zone must not replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
addEventListener("hashchange", () => route());
route();
