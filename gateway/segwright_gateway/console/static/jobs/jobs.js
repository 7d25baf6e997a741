// The list of jobs, and how any page shows a job's state.

import { action, api, download, query, report, watch } from "../common/api.js";
import {
  badge,
  el,
  empty,
  field,
  fill,
  heading,
  panel,
  select,
  table,
  update,
} from "../common/dom.js";
import { counted, isActive, moment, number, words } from "../common/format.js";
import { isMeasured } from "../result/measurements.js";
import { reason } from "./refusals.js";

const RECENT = 100;
const TYPING_MS = 250;
const SHOWN = [
  ["", "All jobs"],
  ["review=doubtful", "Doubtful, and unreviewed"],
  ["review=held", "Held from the PACS"],
  ...["unreviewed", "accepted", "corrected", "rejected"].map((x) => [`review=${x}`, words(x)]),
  ...["queued", "running", "failed", "cancelled"].map((x) => [`status=${x}`, words(x)]),
];
const TONES = { accepted: "done", corrected: "done", rejected: "failed" };

// The filters outlast a visit to a job.
const filters = { search: "", shown: "", model: "", sort: "newest" };

export const source = (job) => (job.origin === "pacs" ? `PACS ${job.owner}` : "Upload");

export const nameOf = (job) => job.label || `Study of ${moment(job.created)}`;

export const stateBadge = (job) => (job.refused ? badge("failed", "refused") : badge(job.status));

export function reviewBadges({ review: { state }, result, held }) {
  const isOpen = state === "unreviewed";
  return [
    badge(TONES[state] ?? state, state),
    isOpen && result.quality.review && badge("warning", "doubtful"),
    isOpen && held && badge("running", "held"),
  ];
}

/** `after` is told "changed" or "deleted". */
export function jobActions(job, after) {
  const button = (text, method, path, outcome) =>
    action(
      "button.quiet",
      text,
      async () => {
        if (outcome === "deleted" && !confirm("Delete this job, with its images and results?"))
          return;
        await api(`jobs/${job.id}${path}`, { method });
        await after(outcome);
      },
      `${text}-${job.id}`,
    );
  if (isActive(job)) return [button("Cancel", "POST", "/cancel", "changed")];
  return [
    job.status !== "done" && button("Retry", "POST", "/retry", "changed"),
    button("Delete", "DELETE", "", "deleted"),
  ];
}

export async function jobsPage(root, { signal }) {
  const cards = await api("models");
  const list = el("div");
  const asked = () => {
    const { shown, ...rest } = filters;
    return [query(rest), shown].filter(Boolean).join("&");
  };
  let listing = new AbortController();
  signal.addEventListener("abort", () => listing.abort());
  function refresh() {
    listing.abort();
    if (signal.aborted) return;
    listing = new AbortController();
    watch(`jobs?limit=${RECENT}&${asked()}`, listing.signal, show, { everyMs: 2000 }).catch(report);
  }
  function show(jobs) {
    const ids = jobs.map((job) => `job-${job.id}`);
    const rows = jobs.map((job) => row(job, refresh));
    const headers = ["Study", "Received", "Model", "State", "Result", ""];
    const more = jobs.length === RECENT && `These are the first ${RECENT}. The table has them all.`;
    const content = [el("div.list", table(headers, rows, ids)), more && el("p.muted", more)];
    update(list, jobs.length ? panel(null, content) : nothing());
  }

  const controls = {
    search: el("input", { type: "search", placeholder: "Name, date or accession number" }),
    shown: select(SHOWN),
    model: select([["", "Any"], ...cards.map(({ name }) => [name, name])]),
    sort: select([
      ["newest", "Newest first"],
      ["doubtful", "Doubtful first"],
    ]),
  };
  let typing;
  for (const [name, control] of Object.entries(controls)) {
    control.value = filters[name];
    control.oninput = () => {
      filters[name] = control.value;
      clearTimeout(typing);
      typing = setTimeout(refresh, name === "search" ? TYPING_MS : 0);
    };
  }
  const save = action("button", "Download table", () =>
    download(`jobs.csv?${asked()}`, "jobs.csv"),
  );
  fill(
    root,
    heading("Jobs", "Uploads, and studies sent by a PACS", save),
    el(
      "div.fields",
      field("Search", controls.search),
      field("Show", controls.shown),
      field("Model", controls.model),
      field("Order", controls.sort),
    ),
    list,
  );
  refresh();
}

const nothing = () =>
  filters.search || filters.shown || filters.model
    ? empty("No job matches")
    : empty(
        "No jobs yet",
        el("p", "Upload a study, or send one from your PACS, and it will be listed here."),
        el("a.button.primary", { href: "#/segment" }, "Segment a study"),
      );

const row = (job, refresh) => [
  el(
    "div.name",
    el("strong", nameOf(job)),
    job.description !== job.label && el("p.muted.small", job.description),
  ),
  [
    el("span.unbroken", { title: `Sent by ${job.owner}` }, moment(job.created)),
    job.expires && el("p.muted.small.unbroken", `Expires ${moment(job.expires)}`),
  ],
  [job.model, el("p.muted.small", source(job))],
  el("div.finding", job.result ? reviewBadges(job) : stateBadge(job)),
  reason(job) ?? finding(job.result),
  el(
    "div.actions",
    jobActions(job, refresh),
    el("a.button", { href: `#/jobs/${job.id}`, id: `open-${job.id}` }, "Open"),
  ),
];

function finding(result) {
  if (!result) return null;
  const { warnings, quality } = result;
  const { cardiac, lesions } = isMeasured(result) ? result : {};
  const expected = quality.expected_dice;
  const doubts = [
    expected !== null && `Expected Dice ${number(expected, 2)}`,
    warnings.length > 0 && counted(warnings.length, "warning"),
  ];
  return [
    cardiac?.lv_ef_percent != null &&
      `LV ejection fraction ${number(cardiac.lv_ef_percent, 1, "%")}`,
    lesions && `${counted(lesions.count, "lesion")}, ${number(lesions.volume_ml, 1, "ml")}`,
    el("p.muted.small", doubts.filter(Boolean).join(" · ")),
  ];
}
