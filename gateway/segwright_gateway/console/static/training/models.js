// Model cards, and which version a name points at.

import { action, api, picture } from "../common/api.js";
import {
  badge,
  el,
  empty,
  facts,
  fill,
  heading,
  notice,
  panel,
  table,
  tiles,
} from "../common/dom.js";
import { counted, duration, MISSING, moment, number, size, words } from "../common/format.js";
import { channelsOf, labelsOf, swatch } from "../common/labels.js";
import { TABLES } from "../common/tables.js";
import { drawbacksOf, sideBySide } from "./versions.js";

const WORST_LISTED = 4;

export async function modelsPage(root, { parts: [askedName, askedVersion], user }) {
  const cards = await api("models");
  if (!cards.length) {
    const advice = el("p", "A search publishes the network that it finds as a model.");
    return fill(
      root,
      heading("Models"),
      empty(
        "There is no model yet",
        advice,
        el("a.button.primary", { href: "#/searches" }, "Start a search"),
      ),
    );
  }
  const name = askedName ?? cards[0].name;
  const { current, versions, pictures } = await api(`models/${name}/versions`);
  const card = versions.find((one) => one.version === Number(askedVersion ?? current));
  if (!card) throw new Error(`The model ${name} has no such version.`);
  const canManage = user.scope === "manage";

  const link = (href, isHere, ...content) =>
    el("a", { href, ariaCurrent: isHere ? "page" : null }, content);
  const versionLink = (one) =>
    link(
      `#/models/${name}/${one.version}`,
      one === card,
      `Version ${one.version}`,
      one.version === current && badge("done", "in use"),
    );
  const index = cards.map((one) => [
    link(
      `#/models/${one.name}`,
      false,
      el("strong", one.name),
      el("small.muted", `Dice ${number(one.scores.dice.mean, 3)}`),
    ),
    one.name === name &&
      el("div.versions", versions.toSorted((a, b) => b.version - a.version).map(versionLink)),
  ]);
  const inUse = versions.find((one) => one.version === current);
  const drawbacks = inUse && inUse !== card ? drawbacksOf(card, inUse) : [];
  const use =
    card.version === current
      ? el("a.button.primary", { href: `#/segment/${name}` }, "Segment with it")
      : canManage && promotion(card, current, drawbacks);
  const cases = el("div.cases");
  const details = el(
    "div.stack",
    heading(`${name}, version ${card.version}`, `Published ${moment(card.created)}`, use),
    card.warnings.map((text) => notice("warning", "Read this first", el("p", text))),
    card.notes.map((note) => notice("note", "Note", el("p", note))),
    drawbacks.map((text) => notice("warning", `Against version ${current}`, el("p", text))),
    inUse && inUse !== card && sideBySide(card, inUse),
    scores(card),
    card.scores.cases.length > 0 &&
      panel(
        "Worst cases",
        pictures[card.version] > 0 && el("p.muted", "Each on the slice where the model errs most."),
        cases,
      ),
    provenance(card),
  );
  fill(root, el("div.browser", el("nav.panel.index", { ariaLabel: "Models" }, index), details));
  fill(cases, await worstCases(card, canManage ? pictures[card.version] : 0));
}

function promotion({ name, version }, current, drawbacks) {
  return action(
    "button.primary",
    version < current ? "Roll back to this version" : "Promote this version",
    async () => {
      const question = `Use version ${version} for every new study that is sent to ${name}?`;
      if (!confirm([...drawbacks, question].join("\n\n"))) return;
      await api(`models/${name}/promote`, { method: "POST", body: { version } });
      dispatchEvent(new Event("hashchange"));
    },
  );
}

function scores(card) {
  const { dice, labels, parent, seconds_per_case: seconds } = card.scores;
  const estimate = (value, digits) =>
    value
      ? [
          number(value.mean, digits),
          value.low !== null &&
            el("span.muted", ` (${number(value.low, digits)} to ${number(value.high, digits)})`),
        ]
      : MISSING;
  const row = ({ name, ...label }) => [
    el("span.key", swatch(label), words(name)),
    labels[name] ? estimate(labels[name].dice, 3) : "Not scored",
    estimate(labels[name]?.hd95_mm, 1),
    estimate(labels[name]?.volume_error_percent, 1),
    number(labels[name]?.volume_ratio, 2),
    ...(parent ? [number(parent.labels[name], 3)] : []),
  ];
  const headers = ["Structure", "Dice", "HD95 in mm", "Volume error in %", "Volume / reference"];
  return panel(
    null,
    tiles([
      ["Mean Dice", number(dice.mean, 3)],
      ["Time for a case", duration(seconds)],
      ["Size", size(card.size_bytes)],
      ["Parameters", card.parameters.toLocaleString("en")],
    ]),
    table(parent ? [...headers, `Dice of ${parent.model}`] : headers, labelsOf(card).map(row)),
    el("p.muted", "Ranges are 95 % intervals."),
    facts(Object.entries(card.facts)),
  );
}

function worstCases({ name, version, scores }, pictures) {
  const figure = async (one, rank) =>
    el(
      "figure",
      rank < pictures &&
        (await picture(
          `models/${name}:${version}/cases/${rank}.png`,
          `The mask of ${one.case}`,
        ).catch(() => el("p.muted", "This picture is missing."))),
      el("figcaption", one.case, el("span.muted", ` Dice ${number(one.dice, 3)}`)),
    );
  return Promise.all(scores.cases.slice(0, pictures || WORST_LISTED).map(figure));
}

function provenance(card) {
  const { training, method } = card;
  return panel(
    "How it was made",
    facts([
      ["Needs", channelsOf(card).join(", ")],
      [
        "Network",
        `${TABLES.families[method.architecture.kind].title}, ${counted(Math.round(card.macs_per_voxel), "multiply-add")} a voxel`,
      ],
      ["Data", `${training.dataset}, ${counted(training.patients, "patient")}`],
      [
        "Training",
        `${counted(training.steps, "step")} in ${duration(training.seconds)} on ${training.device}`,
      ],
      ["Fine-tuned from", training.parent],
      ["Command", el("code", training.command)],
      ["Terms", card.terms.join(" ")],
      ["Intended use", card.intended_use],
    ]),
  );
}
