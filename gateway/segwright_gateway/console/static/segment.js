// Choosing a study and a model. A refusal leaves the form as it is, to be corrected.

import { api, report, watch } from "./api.js";
import { el, empty, field, fill, heading, notice, panel, select } from "./dom.js";
import { dropzone } from "./dropzone.js";
import { isActive, words } from "./format.js";
import { failure, progress, waiting } from "./jobs.js";
import { channelsOf, labelsOf } from "./labels.js";
import { TABLES } from "./tables.js";

const VITALS = [
  ["height_cm", "Height in cm"],
  ["weight_kg", "Weight in kg"],
  ["heart_rate_bpm", "Heart rate"],
];

export async function segmentPage(root, { parts: [asked], signal }) {
  const cards = await api("models");
  if (!cards.length) {
    const advice = el("p", "Start a search on your own scans, and its model will appear here.");
    return fill(
      root,
      empty("There is no model yet", advice, el("a", { href: "#/searches" }, "Go to searches")),
    );
  }
  let files = [];
  let roles = [];
  const model = select(
    cards.map((card) => [card.name, card.name]),
    { onchange: describe },
  );
  if (cards.some((card) => card.name === asked)) model.value = asked;
  const [about, roleFields, status] = [el("p.muted"), el("div.fields"), el("div")];
  const start = el("button.primary", "Segment");
  const options = moreOptions();

  function describe() {
    const card = cards[model.selectedIndex];
    const channels = channelsOf(card);
    const finds = labelsOf(card).map((label) => words(label.name).toLowerCase());
    fill(about, `Finds ${finds.join(", ")}. Needs ${channels.join(" and ")} images.`);
    const choices = [["file", "Tell from the file"], ...channels.map((name) => [name, name])];
    roles =
      files.length > 1 && files.length === channels.length ? files.map(() => select(choices)) : [];
    fill(
      roleFields,
      roles.map((role, index) => field(`${files[index].name} shows`, role)),
    );
    start.disabled = !files.length;
  }

  async function segment() {
    const body = new FormData();
    files.forEach((file, index) => body.append(roles[index]?.value ?? "file", file));
    const onProgress = (share) => fill(status, progress("Uploading…", share));
    const path = `models/${model.value}/jobs?${options.query()}`;
    const { id } = await api(path, { method: "POST", body, onProgress });
    const show = (job) => fill(status, isActive(job) ? waiting(job) : failure(job));
    const job = await watch(`jobs/${id}`, signal, show, {
      everyMs: 300,
      isFinal: (job) => !isActive(job),
    });
    if (job?.status === "done") location.hash = `#/jobs/${id}`;
  }

  async function onsubmit(event) {
    event.preventDefault();
    controls.disabled = true;
    await segment().catch((error) => {
      fill(status, notice("error", "This study was not accepted", el("p", error.message)));
      if (error.status === 401) report(error);
    });
    controls.disabled = false;
  }

  const zone = dropzone((chosen) => {
    files = chosen;
    fill(status);
    describe();
  });
  const controls = el(
    "fieldset.stack",
    zone,
    roleFields,
    el("div", field("Model", model), about),
    options.element,
    start,
  );
  root.classList.add("narrow");
  fill(root, heading("Segment a study"), status, panel(null, el("form", { onsubmit }, controls)));
}

function moreOptions() {
  const series = el("input", { placeholder: "Found automatically" });
  const crf = select([
    ["", "As the model was validated"],
    ["true", "On"],
    ["false", "Off"],
  ]);
  const vitals = VITALS.map(() =>
    el("input", { type: "number", step: "any", placeholder: "From the header" }),
  );
  const boxes = TABLES.outputs.map(([value]) => el("input", { type: "checkbox", value }));
  const element = el(
    "details",
    el("summary", "More options"),
    el(
      "div.fields",
      field("DICOM series numbers", series, "For a study in which several series would fit."),
      field("Edge smoothing (CRF)", crf),
      VITALS.map(([, title], index) => field(title, vitals[index])),
    ),
    el(
      "div.choices",
      boxes.map((box, index) => el("label", box, TABLES.outputs[index][1])),
    ),
    el(
      "small.muted",
      "With no output ticked, DICOM gets a SEG and a report. Every study gets a mask and a preview.",
    ),
  );
  function query() {
    const ticked = boxes.filter((box) => box.checked).map((box) => box.value);
    const format = ticked.length ? [...TABLES.always, ...ticked].join() : "";
    const given = Object.entries({
      series: series.value
        .trim()
        .split(/[\s,]+/)
        .join(),
      crf: crf.value,
      format,
      ...Object.fromEntries(VITALS.map(([name], index) => [name, vitals[index].value])),
    });
    return new URLSearchParams(given.filter(([, value]) => value));
  }
  return { element, query };
}
