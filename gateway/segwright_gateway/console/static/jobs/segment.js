// Choosing studies and a model. A refusal leaves the form as it was, to be corrected.

import { api, query } from "../common/api.js";
import {
  complain,
  el,
  empty,
  field,
  fill,
  heading,
  notice,
  panel,
  select,
  update,
} from "../common/dom.js";
import { words } from "../common/format.js";
import { channelsOf, labelsOf } from "../common/labels.js";
import { TABLES } from "../common/tables.js";
import { dropzone } from "./dropzone.js";
import { failure, seriesChooser } from "./refusals.js";
import { studiesIn } from "./studies.js";
import { followUploads, upload, uploadList } from "./uploads.js";

const STUDIES = ["Drop studies here", "DICOM folders, zips or NIfTI files. Each becomes a job."];
const PRIOR = ["Drop it here", "To find the lesions that have changed since."];

// With the word that a refusal names each by.
const VITALS = [
  ["height_cm", "Height in cm", /\bheight\b/],
  ["weight_kg", "Weight in kg", /\bweight\b/],
  ["heart_rate_bpm", "Heart rate", /\bheart rate\b/],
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
  let priorFiles = [];
  let roles = [];
  let found = Promise.resolve([]);
  const model = select(
    cards.map((card) => [card.name, card.name]),
    { onchange: describe },
  );
  if (cards.some((card) => card.name === asked)) model.value = asked;
  const [about, roleFields, split] = [el("p.muted"), el("div.fields"), el("div.choices")];
  const [refusal, sent] = [el("div.stack"), el("div")];
  const together = el("input", { type: "checkbox" });
  const start = el("button.primary", "Segment");
  const options = moreOptions();

  async function describe() {
    const card = cards[model.selectedIndex];
    const channels = channelsOf(card);
    const finds = labelsOf(card).map((label) => words(label.name).toLowerCase());
    const needs = channels.join(" and ");
    fill(about, `Version ${card.version} finds ${finds.join(", ")}. Needs ${needs} images.`);
    const choices = [["file", "Tell from the file"], ...channels.map((name) => [name, name])];
    roles =
      files.length > 1 && files.length === channels.length ? files.map(() => select(choices)) : [];
    fill(
      roleFields,
      roles.map((role, index) => field(`${files[index].name} shows`, role)),
    );
    priorField.hidden = !labelsOf(card).some((label) => label.kind === "lesions");
    start.disabled = !files.length;
    const asking = (found = studiesIn(files, channels));
    const { length } = await asking;
    const one = "Send them as one study instead";
    if (asking === found)
      fill(split, length > 1 && [el("strong", `${length} studies.`), el("label", together, one)]);
  }

  async function onsubmit(event) {
    event.preventDefault();
    const [chosen, isOne, finding] = [files, together.checked, found];
    const fields = new Map(roles.map((role, index) => [chosen[index], role.value]));
    const path = `models/${model.value}/jobs?${options.query()}`;
    const earlier = priorField.hidden ? [] : priorFiles;
    earlier.forEach((file) => fields.set(file, "prior"));
    function restore() {
      zone.choose(chosen);
      prior.choose(earlier);
      together.checked = isOne;
    }
    zone.choose([]);
    prior.choose([]);
    const studies = isOne ? [chosen] : await finding;
    if (earlier.length && studies.length > 1) {
      restore();
      return fill(refusal, notice("error", "A prior scan is compared with one study at a time"));
    }
    const uploads = studies.map((study) => upload(path, [...study, ...earlier], fields));
    if (uploads.length === 1) await conclude(uploads[0], restore);
  }

  /** A study that is sent alone leads to its result, unless the user has moved on to another. */
  async function conclude(one, restore) {
    const job = await one.ended;
    if (signal.aborted || files.length || !one.isAlone()) return;
    one.dismiss();
    if (job.status === "done") return location.assign(`#/jobs/${job.id}`);
    restore();
    if (!job.id && options.blame(job.error)) return;
    const follow = () => location.assign(`#/jobs/${job.id}`);
    fill(refusal, failure(job), seriesChooser(job, follow));
  }

  const prior = dropzone(PRIOR, (chosen) => (priorFiles = chosen));
  const priorField = el("div.stack.prior", "Prior scan, if there is one", prior.element);
  const zone = dropzone(STUDIES, (chosen) => {
    files = chosen;
    together.checked = false;
    fill(refusal);
    describe();
  });
  const form = el(
    "form.stack",
    { onsubmit },
    zone.element,
    split,
    roleFields,
    el("div", field("Model", model), about),
    priorField,
    options.element,
    start,
  );
  root.classList.add("narrow");
  fill(root, heading("Segment a study"), refusal, sent, panel(null, form));
  followUploads(signal, () => update(sent, uploadList()));
}

function moreOptions() {
  const series = el("input", { placeholder: "Found automatically" });
  const crf = select([
    ["", "The model's choice"],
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
  function chosen() {
    const ticked = boxes.filter((box) => box.checked).map((box) => box.value);
    const format = ticked.length ? [...TABLES.always, ...ticked].join() : "";
    return query({
      series: series.value
        .trim()
        .split(/[\s,]+/)
        .join(),
      crf: crf.value,
      format,
      ...Object.fromEntries(VITALS.map(([name], index) => [name, vitals[index].value])),
    });
  }
  /** Puts a refusal beside the field that it is about, if it is about one. */
  function blame(message) {
    const control = vitals.find((input, n) => input.value && VITALS[n][2].test(message));
    if (control) complain(control, message);
    return Boolean(control);
  }
  return { element, query: chosen, blame };
}
