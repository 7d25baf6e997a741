// A search's progress and outcome: the same in the console and in its report.

import { chart, themed } from "../common/charts.js";
import { badge, el, fill, notice, panel, tiles, update } from "../common/dom.js";
import { counted, duration, isActive, moment, number, size, words } from "../common/format.js";
import { comparison } from "./architecture.js";

// Here a link to the two versions takes its place.
const COMMAND_ADVICE = / To use \S+ instead, run `.*`\./;

export const titleOf = ({ is_training, name }) =>
  `${is_training ? "Training of" : "Search for"} ${name}`;

export const subtitle = (search) =>
  `Dataset ${search.dataset} · started ${moment(search.created)} · budget ${duration(search.budget_s)}`;

/** `showModel(model, text)` makes what stands for a model: a link, or just the text. */
export function searchView(showModel) {
  const [summary, network] = [el("div.stack"), el("div")];
  const rewards = chart("Reward by iteration", {
    x: { title: "Iteration", min: 1, suggestedMax: 3, offset: true, ticks: { precision: 0 } },
    y: { title: "Reward" },
  });
  const costs = chart("Dice against cost", {
    x: { title: "Billions of multiply-adds for one sample" },
    y: { title: "Validation Dice", ticks: { maxTicksLimit: 7 } },
  });
  const explained = (text) => el("p.muted", text);
  const charts = el(
    "div.columns",
    panel(
      "Reward by iteration",
      explained("A trial's Dice, less any price on its cost."),
      rewards.element,
    ),
    panel(
      "Dice against cost",
      explained("Each point is a briefly trained trial. Up and left is better."),
      costs.element,
    ),
  );
  function show(search) {
    update(summary, overview(search, showModel));
    charts.hidden = !search.iterations.length;
    rewards.draw(rewardSeries(search));
    costs.draw(costSeries(search));
    const title = search.winner ? "Network found" : "Network so far";
    fill(
      network,
      search.start && panel("The network, layer by layer", comparison(search.layers, title)),
    );
  }
  return { element: el("div.stack", summary, charts, network), show };
}

function overview(search, showModel) {
  const [active, hasTrials] = [isActive(search), !search.is_training];
  const failures = search.trials.filter((trial) => trial.error);
  const spent = 1 - search.seconds_left / search.budget_s;
  return [
    search.error && notice("error", "The search failed", el("p", search.error)),
    search.warnings.map((text) => notice("warning", "Read this first", el("p", text))),
    search.published && published(search, showModel),
    panel(
      null,
      tiles([
        ["State", badge(search.status)],
        ["Iterations", hasTrials && `${search.iterations_done}`],
        ["Trials done", hasTrials && `${search.trials_done}`],
        ["Trials running", hasTrials && active && `${search.trials_running}`],
        ["Time left", active && duration(Math.max(search.seconds_left, 0))],
        ["Model", !search.published && search.model],
      ]),
      active && el("label.progress", words(search.stage), el("progress", { value: spent })),
      active &&
        hasTrials &&
        !search.iterations.length &&
        el("p.muted", "The charts appear after the first iteration."),
      search.notes.map((note) => el("p", note.replace(COMMAND_ADVICE, ""))),
    ),
    failures.length > 0 &&
      notice(
        "warning",
        `${counted(failures.length, "trial")} failed`,
        el("p", failures.at(-1).error),
      ),
  ];
}

function published({ model, published: made }, showModel) {
  const { mean, low, high } = made.dice;
  const interval = low === null ? "" : ` (${number(low, 3)} to ${number(high, 3)})`;
  const labels = Object.entries(made.labels).map(([name, x]) => `${words(name)} ${number(x, 3)}`);
  return panel(
    null,
    tiles([
      ["Published model", showModel(model, model)],
      ["Mean Dice", number(mean, 3)],
      ["Size", size(made.size_bytes)],
      ["Parameters", made.parameters.toLocaleString("en")],
      ["Time for a case", duration(made.seconds_per_case)],
    ]),
    el("p.muted", `Dice ${number(mean, 3)}${interval} on ${made.scored_on}. ${labels.join(", ")}.`),
    made.in_use !== model &&
      el("p", `${made.in_use} is in use. `, showModel(model, "Compare the two versions.")),
  );
}

const scored = (search) => search.trials.filter((trial) => trial.dice !== null);

function rewardSeries(search) {
  const byIteration = (key) =>
    search.iterations.map((iteration, n) => ({ x: n + 1, y: iteration[key] }));
  return [
    { label: "Best", colour: themed("good"), line: true, data: byIteration("best_reward") },
    { label: "Mean", colour: themed("accent"), line: true, data: byIteration("mean_reward") },
    {
      label: "Trials",
      colour: themed("faint"),
      data: scored(search).map((t) => ({ x: t.iteration + 1, y: t.reward })),
    },
  ];
}

function costSeries(search) {
  const last = search.iterations.length - 1;
  const points = (keep) =>
    scored(search)
      .filter(keep)
      .map((trial) => ({ x: trial.gmac, y: trial.dice }));
  const { start, winner } = landmarks(search);
  const marked = (label, colour, shape, { gmac, dice }) => ({
    label,
    colour: themed(colour),
    shape,
    radius: 8,
    data: [{ x: gmac, y: dice }],
  });
  return [
    winner && marked("Winner", "good", "rectRot", winner),
    start && marked("Start", "warning", "rect", start),
    {
      label: "Latest iteration",
      colour: themed("accent"),
      radius: 4,
      data: points((t) => t.iteration === last),
    },
    { label: "Earlier", colour: themed("faint"), data: points((t) => t.iteration < last) },
  ].filter(Boolean);
}

/** Where a search kept no scores of the two, each has the mean Dice of the trials around it. */
function landmarks(search) {
  if (search.landmarks.start || !search.iterations.length) return search.landmarks;
  function around(number) {
    const dice = scored(search).flatMap((trial) => (trial.iteration === number ? trial.dice : []));
    const mean = dice.reduce((sum, one) => sum + one, 0) / dice.length;
    return dice.length > 0 && { gmac: search.iterations[number].gmac, dice: mean };
  }
  const isWinner = (one) => JSON.stringify(one.architecture) === JSON.stringify(search.winner);
  return { start: around(0), winner: around(search.iterations.findLastIndex(isWinner)) };
}
