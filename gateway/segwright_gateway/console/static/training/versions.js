// A version beside the one in use, before it is promoted.

import { el, panel, table } from "../common/dom.js";
import { duration, number, size, words } from "../common/format.js";
import { channelsOf, labelsOf } from "../common/labels.js";

const NOTICEABLE_DICE = 0.0005;

const ownDice = ({ scores }) => ({
  mean: scores.dice.mean,
  labels: Object.fromEntries(Object.entries(scores.labels).map(([name, x]) => [name, x.dice.mean])),
});

/** Each one's Dice, on the same patients where a card has the other's as its parent's. */
function diceOf(card, inUse) {
  const asParent = ({ scores: { parent } }, { name, version }) =>
    parent?.model === `${name}:${version}` && { mean: parent.dice.mean, labels: parent.labels };
  const cases = ({ scores, training }) =>
    JSON.stringify([training.dataset_digest, scores.cases.map((one) => one.case).sort()]);
  const [ours, theirs] = [asParent(inUse, card), asParent(card, inUse)];
  return {
    ours: ours || ownDice(card),
    theirs: theirs || ownDice(inUse),
    isFair: Boolean(ours || theirs) || cases(card) === cases(inUse),
  };
}

const labelList = (card) =>
  labelsOf(card)
    .map(({ value, name }) => `${value} ${name}`)
    .join(", ");

/** What a user should know before `card` takes the name from `inUse`. */
export function drawbacksOf(card, inUse) {
  const { ours, theirs, isFair } = diceOf(card, inUse);
  const isWorse = (a, b) => a < b - NOTICEABLE_DICE;
  const against = (a, b) => `${number(a, 3)} against ${number(b, 3)}`;
  const worse = Object.entries(ours.labels)
    .filter(([name, dice]) => isWorse(dice, theirs.labels[name]))
    .map(([name, dice]) => `${words(name).toLowerCase()} ${against(dice, theirs.labels[name])}`);
  const whom = isFair ? "" : ", on other patients";
  const needs = [card, inUse].map((one) => channelsOf(one).join(", "));
  return [
    isWorse(ours.mean, theirs.mean)
      ? `Its mean Dice is worse: ${against(ours.mean, theirs.mean)}${whom}.`
      : worse.length > 0 && `Its Dice is worse for ${worse.join("; ")}${whom}.`,
    labelList(card) !== labelList(inUse) &&
      `It has other labels: ${labelList(card)}, in place of ${labelList(inUse)}.`,
    needs[0] !== needs[1] && `It takes other images: ${needs[0]}, in place of ${needs[1]}.`,
  ].filter(Boolean);
}

export function sideBySide(card, inUse) {
  const { ours, theirs, isFair } = diceOf(card, inUse);
  const names = new Set([inUse, card].flatMap(labelsOf).map(({ name }) => name));
  function dice(title, before, after) {
    const change = after - before;
    const signed = Number.isNaN(change)
      ? ""
      : `${change < 0 ? "−" : "+"}${number(Math.abs(change), 3)}`;
    return [title, number(before, 3), number(after, 3), signed];
  }
  const both = (title, show) => [title, show(inUse), show(card), ""];
  const rows = [
    dice(el("strong", "Mean Dice"), theirs.mean, ours.mean),
    ...[...names].map((name) =>
      dice(`Dice, ${words(name).toLowerCase()}`, theirs.labels[name], ours.labels[name]),
    ),
    both("Time for a case", (one) => duration(one.scores.seconds_per_case)),
    both("Size", (one) => size(one.size_bytes)),
    both("Trained on", ({ training }) => training.dataset),
  ];
  const headers = ["", `Version ${inUse.version}, in use`, `Version ${card.version}`, "Change"];
  const basis = isFair
    ? "Both are scored on the same patients."
    : "Each is scored on its own patients, so a difference may be theirs.";
  const origin = card.terms.filter((text) => text.includes("model-labelled"));
  return panel("Side by side", el("p.muted", [basis, ...origin].join(" ")), table(headers, rows));
}
