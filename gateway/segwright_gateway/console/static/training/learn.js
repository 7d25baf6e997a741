// Keeping reviewed results as a dataset, and fine-tuning their model on it.

import { api } from "../common/api.js";
import { el, empty, field, fill, heading, notice, panel, select, table } from "../common/dom.js";
import { counted, MISSING, moment } from "../common/format.js";
import { submission } from "../common/forms.js";
import { nameOf, reviewBadges } from "../jobs/jobs.js";

const modelOf = (job) => job.model.split(":")[0];
const isCine = (job) => Object.values(job.result.volumes_ml).some(Array.isArray);

export async function learnPage(root, { parts: [asked] }) {
  const paths = ["jobs?review=corrected", "jobs?review=accepted", "models", "datasets"];
  const [corrected, accepted, cards, datasets] = await Promise.all(paths.map((path) => api(path)));
  const byModel = Map.groupBy([...corrected, ...accepted], modelOf);
  const [keeping, tuning] = [el("div"), el("div")];
  function showTuning(kept) {
    if (kept && !datasets.some(({ name }) => name === kept.name)) datasets.push(kept);
    const made = kept && `${counted(kept.cases, "case")} of ${counted(kept.patients, "patient")}.`;
    fill(
      tuning,
      datasets.length > 0 &&
        panel(
          "2. Fine-tune a model",
          el(
            "p.muted",
            "The new version is shown beside its parent, and is used once you promote it.",
          ),
          kept && notice("note", `Kept as ${kept.name}`, el("p", made)),
          tuningForm(cards, datasets, model, kept?.name),
        ),
    );
  }
  const model = byModel.has(asked) ? asked : [...byModel.keys()][0];
  const advice = el("p", "Accept or correct some results, and they will be listed here.");
  fill(
    keeping,
    model
      ? panel("1. Keep reviewed results as a dataset", keepingForm(byModel, model, showTuning))
      : empty("Nothing has been reviewed yet", advice, el("a", { href: "#/jobs" }, "Go to jobs")),
  );
  showTuning();
  fill(root, heading("Learn", "Make the next model from reviewed results"), keeping, tuning);
}

function keepingForm(byModel, model, onKept) {
  const jobs = byModel.get(model);
  const boxes = jobs.map((job) => el("input", { type: "checkbox", checked: true, value: job.id }));
  const phases = (job) => job.review.checked.map((phase) => phase + 1).join(", ") || "None";
  const row = (job, index) => [
    el("label.key.name", boxes[index], nameOf(job)),
    el("div.finding", reviewBadges(job)),
    `${job.review.by}, ${moment(job.review.at)}`,
    isCine(job) ? phases(job) : MISSING,
    el("div.actions", el("a.button", { href: `#/jobs/${job.id}` }, "Open")),
  ];
  const models = select(
    [...byModel.keys()].map((name) => [name, name]),
    { value: model, onchange: () => location.assign(`#/learn/${models.value}`) },
  );
  const today = new Date().toISOString().slice(0, 10);
  const name = el("input", {
    required: true,
    maxLength: 64,
    value: `${model.slice(0, 40)}-${today}`,
  });
  const keep = el("button.primary", "Keep as a dataset");
  const onsubmit = submission({ name }, keep, async (values) => {
    const body = { ...values, jobs: boxes.flatMap((box) => (box.checked ? box.value : [])) };
    onKept(await api("datasets", { method: "POST", body }));
  });
  return el(
    "form.stack",
    { onsubmit },
    el("p.muted", "Of a cine, only the phases that someone checked become cases."),
    el("div.list", table(["Study", "Review", "By", "Checked phases", ""], jobs.map(row))),
    el("div.fields", field("Results of", models), field("Dataset name", name), keep),
  );
}

function tuningForm(cards, datasets, model, dataset) {
  const pick = (all, value = all[0]?.name) =>
    select(
      all.map(({ name }) => [name, name]),
      { value },
    );
  const inputs = {
    dataset: pick(datasets, dataset),
    name: pick(cards, model),
    budget: el("input", { required: true, value: "10m" }),
  };
  const start = el("button.primary", "Fine-tune");
  const onsubmit = submission(inputs, start, async (values) => {
    const body = { ...values, from: values.name, search: false, promote: false };
    location.hash = `#/searches/${(await api("searches", { method: "POST", body })).id}`;
  });
  return el(
    "form.fields",
    { onsubmit },
    field("Dataset", inputs.dataset),
    field("Model", inputs.name),
    field("Time budget", inputs.budget, "Such as 90s, 30m or 2h"),
    start,
  );
}
