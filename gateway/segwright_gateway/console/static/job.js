// One job: its images with the mask over them, its measurements and its files.

import { action, api, download, picture, watch } from "./api.js";
import { chart } from "./charts.js";
import { el, facts, fill, heading, notice, panel, table } from "./dom.js";
import { isActive, moment, number, words } from "./format.js";
import { failure, jobActions, progress, source, waiting } from "./jobs.js";
import { channelsOf, labelsOf, swatch } from "./labels.js";
import { measurementPanels } from "./measurements.js";

const FILES = [
  [/^mask/, "Mask (NIfTI)"],
  [/^seg\.dcm/, "DICOM SEG"],
  [/^sr/, "DICOM report"],
  [/^preview/, "Preview"],
  [/^result/, "Measurements (JSON)"],
];

export async function jobPage(root, context) {
  const {
    parts: [id],
    signal,
  } = context;
  const content = el("div.stack");
  function show(job) {
    const after = (outcome) => {
      if (outcome === "deleted") location.hash = "#/jobs";
      else dispatchEvent(new Event("hashchange"));
    };
    const subtitle = `${moment(job.created)} · ${source(job)} · model ${job.model}`;
    const state = isActive(job) ? waiting(job) : failure(job);
    fill(root, heading("Segmentation", subtitle, jobActions(job, after)), state, content);
  }
  const job = await watch(`jobs/${id}`, signal, show, { isFinal: (job) => !isActive(job) });
  if (job?.result) await showResult(content, job, await api(`models/${job.model}`), signal);
}

async function showResult(root, job, card, signal) {
  const { result } = job;
  const labels = labelsOf(card);
  const stage = el("div.stage", progress("Loading the images…"));
  let viewer;
  const structures = legend(labels, result, (shown) => viewer?.showLabels(shown));
  const curve =
    structures.isCine && volumeCurve(labels, result, (phase) => viewer?.showPhase(phase));
  const side = el("div.stack", qualityPanel(result.quality), measurementPanels(result), structures.element, curve && curve.element);
  fill(
    root,
    result.warnings.map((warning) =>
      notice("warning", "Check this result", el("p", warning.message)),
    ),
    el("div.result", stage, side),
    el("div.columns", downloads(job), seriesUsed(result.series)),
  );
  function onPhase(phase) {
    structures.showPhase(phase);
    if (curve) curve.showPhase(phase);
  }
  try {
    const { openViewer } = await import("./viewer.js");
    viewer = await openViewer(stage, { job, labels, channels: channelsOf(card), onPhase, signal });
  } catch (error) {
    const preview =
      job.files.includes("preview.png") &&
      (await picture(`jobs/${job.id}/files/preview.png`, "Preview"));
    fill(
      stage,
      notice("note", "The images cannot be scrolled here", el("p", error.message)),
      preview,
    );
  }
}

function qualityPanel({ expected_dice: expected, review }) {
  return panel(
    null,
    facts([
      ["Expected Dice", expected === null ? "Not known" : number(expected, 2)],
      ["Review", review ? "Needed: see the warnings above" : "Nothing calls for one"],
    ]),
  );
}

/** Each structure's colour, a switch for it, and its volume in the phase on show. */
function legend(labels, { volumes_ml: volumes }, onChange) {
  const onchange = () => onChange(labels.filter((_, index) => boxes[index].checked));
  const boxes = labels.map(() => el("input", { type: "checkbox", checked: true, onchange }));
  const cells = labels.map(() => el("span"));
  const isCine = Array.isArray(volumes[labels[0].name]);
  const title = el("span");
  function showPhase(phase) {
    fill(title, isCine ? `Phase ${phase + 1}` : "Volume");
    labels.forEach(({ name }, index) => {
      const ml = isCine ? volumes[name][phase] : volumes[name];
      fill(cells[index], number(ml, ml < 10 ? 2 : 1, "ml"));
    });
  }
  showPhase(0);
  const rows = labels.map((label, index) => [
    el("label.key", boxes[index], swatch(label), words(label.name)),
    cells[index],
  ]);
  return {
    element: panel(null, el("div.figures", table([el("h2", "Structures"), title], rows))),
    isCine,
    showPhase,
  };
}

function volumeCurve(labels, { volumes_ml: volumes }, onPick) {
  const phases = volumes[labels[0].name].length;
  const curve = chart("Volume by phase", {
    x: { title: "Phase", min: 1, max: phases, ticks: { precision: 0 } },
    y: { title: "ml", beginAtZero: true },
    legend: false,
    onPick: (point) => onPick(point.x - 1),
  });
  const series = labels.map(({ name, colour }) => ({
    label: words(name),
    colour,
    line: true,
    data: volumes[name].map((y, phase) => ({ x: phase + 1, y })),
  }));
  const showPhase = (phase) =>
    curve.draw(
      series.map((one) => ({
        ...one,
        radius: one.data.map((_, index) => (index === phase ? 5 : 0)),
      })),
    );
  showPhase(0);
  curve.element.classList.add("low");
  return { element: panel(null, curve.element), showPhase };
}

function downloads(job) {
  const button = (name) => {
    const phase = job.result.key_phases.find((one) => name === `seg-${one.name}.dcm`);
    const known = FILES.find(([pattern]) => pattern.test(name))?.[1];
    const index = name.match(/^seg-phase(\d+)/)?.[1];
    const title = phase?.title ?? (index && `phase ${Number(index) + 1}`);
    const text = title ? `SEG, ${title}` : (known ?? name);
    return action("button", text, () =>
      download(`jobs/${job.id}/files/${encodeURIComponent(name)}`, name),
    );
  };
  return panel("Download", el("div.choices", job.files.map(button)));
}

function seriesUsed(series) {
  const what = (one) => [one.description, `${one.images} images`].filter(Boolean).join(", ");
  const use = (one) =>
    `${what(one)}: ${one.channel ? `used as ${one.channel}` : `left out, ${one.reason}`}`;
  return (
    series.length > 0 &&
    panel("Series in this study", facts(series.map((one) => [`Series ${one.number}`, use(one)])))
  );
}
