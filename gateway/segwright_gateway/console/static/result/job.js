// One job: its images with the mask over them, its review, its measurements and its files.

import { action, api, picture, watch } from "../common/api.js";
import { el, facts, fill, heading, notice, panel, progress, update } from "../common/dom.js";
import { isActive, moment } from "../common/format.js";
import { channelsOf, labelsOf } from "../common/labels.js";
import { jobActions, nameOf, source } from "../jobs/jobs.js";
import { failure, seriesChooser } from "../jobs/refusals.js";
import { downloads } from "./downloads.js";
import { lesionPanel } from "./lesions.js";
import { measurementPanels } from "./measurements.js";
import { reviewPanel } from "./review.js";
import { structuresPanel, volumeCurve } from "./volumes.js";

export async function jobPage(root, { parts: [id], signal }) {
  const [top, content] = [el("div.stack"), el("div.stack")];
  const reload = () => dispatchEvent(new Event("hashchange"));
  const after = (outcome) => (outcome === "deleted" ? location.assign("#/jobs") : reload());
  async function rename() {
    const label = prompt("What should this job be called?", top.querySelector("h1").textContent);
    if (label !== null) show(await api(`jobs/${id}`, { method: "PATCH", body: { label } }));
  }
  function show(job) {
    const about = [
      job.description !== job.label && job.description,
      `${source(job)}, ${moment(job.created)}`,
      `model ${job.model}`,
      job.finished && (job.expires ? `expires ${moment(job.expires)}` : "kept until it is deleted"),
    ];
    const actions = [action("button.quiet", "Rename", rename, "rename"), jobActions(job, after)];
    const waiting = job.status === "queued" ? "Waiting for its turn…" : "Segmenting…";
    update(
      top,
      heading(nameOf(job), about.filter(Boolean).join(" · "), actions),
      isActive(job) ? progress(waiting) : failure(job),
    );
  }
  fill(root, top, content);
  const job = await watch(`jobs/${id}`, signal, show, { isFinal: (job) => !isActive(job) });
  if (!job?.result) return fill(content, job && seriesChooser(job, reload));
  const card = await api(`models/${job.model}`).catch((error) => {
    if (error.status !== 404) throw error;
  });
  await showResult(content, job, card, show, signal);
}

/** A result can outlast its model, and then has no `card`. */
async function showResult(root, first, card, onChange, signal) {
  const names = Object.keys(first.result.volumes_ml).map((name) => ({ name }));
  const labels = labelsOf(card ?? { method: { labels: names } });
  const stage = el("div.stage", progress("Loading the images…"));
  const [warnings, findings, phases, figures, files] = [0, 1, 2, 3, 4].map(() => el("div.stack"));
  let viewer, curve;
  const structures = structuresPanel(labels, (shown) => viewer?.change({ labels: shown }));
  const review = reviewPanel(first, show, signal);

  /** A review changes all but the viewer, which keeps its place. */
  function show(job) {
    const { result } = job;
    onChange(job);
    fill(warnings, result.warnings.map(warningOf(result)));
    const lesions = lesionPanel(result, (voxel) => viewer?.showVoxel(voxel));
    const [headline, ...others] = measurementPanels(result);
    fill(findings, headline, lesions);
    fill(figures, others);
    structures.show(result);
    curve = volumeCurve(labels, result, (phase) => viewer?.showPhase(phase));
    fill(phases, curve?.element);
    fill(files, el("div.columns", downloads(job), seriesUsed(result.series)));
    viewer?.setKeyPhases(result.key_phases);
  }
  function onView({ phase }) {
    structures.showPhase(phase);
    curve?.showPhase(phase);
  }
  const side = el("div.stack", review.element, findings, phases, structures.element, figures);
  fill(root, warnings, el("div.result", stage, side), files);
  show(first);
  try {
    if (!card) throw new Error(`The model ${first.model} has been deleted.`);
    const [{ openViewer }, { openEditor }] = await Promise.all([
      import("./viewer.js"),
      import("./editor.js"),
    ]);
    const channels = channelsOf(card);
    viewer = await openViewer(stage, { job: first, labels, channels, onView, signal });
    viewer?.change({ labels: structures.shown() });
    if (viewer) review.attach(viewer, openEditor(viewer, labels, review.changed));
  } catch (error) {
    if (error.status !== undefined) throw error;
    const preview =
      first.files.includes("preview.png") &&
      (await picture(`jobs/${first.id}/files/preview.png`, "Preview"));
    const why = notice("note", "The images cannot be scrolled here", el("p", error.message));
    fill(stage, why, preview);
  }
}

const warningOf =
  ({ quality }) =>
  ({ message }) =>
    quality.reasons.includes(message)
      ? notice("warning", "Check this result", el("p", message))
      : notice("note", "Note", el("p", message));

function seriesUsed(series) {
  const what = (one) => [one.description, `${one.images} images`].filter(Boolean).join(", ");
  const use = (one) =>
    `${what(one)}: ${one.channel ? `used as ${one.channel}` : `left out, ${one.reason}`}`;
  return (
    series.length > 0 &&
    panel("Series in this study", facts(series.map((one) => [`Series ${one.number}`, use(one)])))
  );
}
