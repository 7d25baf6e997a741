// The list of jobs, and how any page shows a job's state.

import { action, api, watch } from "./api.js";
import { badge, el, empty, fill, heading, notice, panel, table } from "./dom.js";
import { counted, duration, isActive, MISSING, moment, number } from "./format.js";

const RECENT = 100;

export const progress = (text, share) =>
  el(
    "label.progress",
    { role: "status" },
    text,
    el("progress", share === undefined ? {} : { value: share }),
  );

export const waiting = (job) =>
  progress(job.status === "queued" ? "Waiting for its turn…" : "Segmenting…");

/** The gateway keeps no file names, and numbers the files instead. */
const reason = (job) => job.error?.replace(/\bupload-(\d+)(_[\w-]+)?/g, "File $1");

export function failure(job) {
  if (job.status === "cancelled") return notice("note", "This job was cancelled");
  const title = job.refused ? "This study cannot be segmented" : "The job failed";
  return job.status === "failed" && notice("error", title, el("p", reason(job)));
}

export const source = (job) => (job.origin === "pacs" ? `PACS ${job.owner}` : "Upload");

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
  const path = `jobs?limit=${RECENT}`;
  const refresh = async () => show(await api(path));
  const row = (job) => [
    el("span.unbroken", moment(job.created)),
    job.model,
    el("span", { title: `Sent by ${job.owner}` }, source(job)),
    job.refused ? badge("failed", "refused") : badge(job.status),
    job.finished ? duration((new Date(job.finished) - new Date(job.created)) / 1000) : MISSING,
    reason(job) ?? finding(job.result),
    el(
      "div.actions",
      jobActions(job, refresh),
      el("a.button", { href: `#/jobs/${job.id}`, id: `open-${job.id}` }, "Open"),
    ),
  ];
  function show(jobs) {
    const subtitle =
      jobs.length === RECENT ? `The latest ${RECENT}` : "Uploads, and studies sent by a PACS";
    const list = jobs.length
      ? panel(
          null,
          table(["Received", "Model", "From", "State", "Took", "Result", ""], jobs.map(row)),
        )
      : empty(
          "No jobs yet",
          el("p", "Upload a study, or send one from your PACS, and it will be listed here."),
          el("a.button.primary", { href: "#/segment" }, "Segment a study"),
        );
    fill(root, heading("Jobs", subtitle), list);
  }
  await watch(path, signal, show, { everyMs: 2000 });
}

function finding(result) {
  if (!result) return null;
  const { cardiac, lesions, warnings } = result;
  return el(
    "div.finding",
    cardiac?.lv_ef_percent != null &&
      `LV ejection fraction ${number(cardiac.lv_ef_percent, 1, "%")}`,
    lesions && `${counted(lesions.count, "lesion")}, ${number(lesions.volume_ml, 1, "ml")}`,
    warnings.length > 0 && badge("warning", counted(warnings.length, "warning")),
  );
}
