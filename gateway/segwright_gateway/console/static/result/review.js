// Accepting or rejecting a result, and saving a correction of it.

import { action, api, query, save, send, watch } from "../common/api.js";
import { el, facts, fill, notice, panel, select, update } from "../common/dom.js";
import { moment, number, words } from "../common/format.js";
import { guardPage } from "../common/leaving.js";
import { reviewBadges } from "../jobs/jobs.js";
import { fileName } from "./downloads.js";

const ENDS = [
  ["ed_phase", "End-diastole"],
  ["es_phase", "End-systole"],
];
const DELIVERIES = {
  held: "Held from % until it is accepted",
  waiting: "On its way to %",
  retrying: "% has not taken it yet",
  sent: "Sent to %",
  superseded: "Not sent to %: a later job has replaced it",
};

/** `onChange` gets the job after each change. `attach` adds the viewer once it has loaded. */
export function reviewPanel(job, onChange, signal) {
  const [summary, buttons, trouble, deliveries, cine] = [0, 1, 2, 3, 4].map(() => el("div"));
  let viewer, editor;
  let ends = [];
  const marks = new Map(); // The phases that were ticked or unticked here, or were looked at.
  const chosen = () => Object.fromEntries(ends.map(({ name, value }) => [name, value]));
  const isUnsaved = () =>
    editor?.editedPhases().length > 0 ||
    ends.some(({ name, value }) => value !== String(job.review[name] ?? ""));
  const isChecked = (phase) =>
    marks.get(phase) ?? [...job.review.checked, ...editor.editedPhases()].includes(phase);
  const checked = () =>
    viewer ? [...Array(viewer.slices.phases).keys()].filter(isChecked) : job.review.checked;
  const tick = el("input", { type: "checkbox" });
  const ticked = el("span.muted");
  guardPage(isUnsaved, signal);

  function take(latest) {
    job = latest;
    fill(trouble);
    onChange(job);
    show();
    followDeliveries();
  }
  async function submit(path, options) {
    try {
      return await api(`jobs/${job.id}/${path}`, options);
    } catch (error) {
      fill(trouble, refusal(error));
    }
  }
  async function decide(state) {
    const body = { state, version: job.review.version, checked: checked() };
    const latest = await submit("review", { method: "POST", body });
    if (latest) take(latest);
  }
  async function saveCorrection() {
    lock(true);
    const asked = query({ version: job.review.version, ...chosen() });
    asked.set("checked", checked());
    const body = await viewer.slices.maskFile();
    const latest = await submit(`mask?${asked}`, { method: "PUT", body });
    lock(false);
    if (!latest) return;
    editor.saved();
    take(latest);
  }
  const lock = (isSaving) => editor.lock((element.inert = isSaving));
  async function discard() {
    if (!confirm("Discard the corrections that are not saved?")) return;
    resetEnds();
    editor.discard();
  }
  const resetEnds = () => ends.forEach((end) => (end.value = job.review[end.name] ?? ""));

  /** The job is read first, so a mask that changes meanwhile is another conflict, and not lost. */
  async function catchUp() {
    const latest = await api(`jobs/${job.id}`);
    await editor?.rebase(await (await send(`jobs/${job.id}/files/mask.nii.gz`)).arrayBuffer());
    for (const end of ends)
      if (end.value === String(job.review[end.name] ?? ""))
        end.value = latest.review[end.name] ?? "";
    take(latest);
  }
  function refusal({ status, message }) {
    const keep = async () => save(await viewer.slices.maskFile(), fileName(job, "edited.nii.gz"));
    const load = isUnsaved() ? "Load theirs, and keep my edits" : "Load theirs";
    const remedies = [
      status === 409 && action("button", load, catchUp),
      isUnsaved() && action("button", "Download my mask", keep),
    ];
    return notice("error", "Not saved", el("p", message), el("div.choices", remedies));
  }

  let following = new AbortController();
  signal.addEventListener("abort", () => following.abort());
  function followDeliveries() {
    following.abort();
    if (job.origin !== "pacs" || signal.aborted) return;
    following = new AbortController();
    const line = ({ archive, status }) =>
      el("p.muted", DELIVERIES[status].replace("%", archive), retraction(status));
    const retraction = (status) =>
      status === "sent" && job.review.state === "rejected" && ". Remove it there by hand.";
    const isFinal = (all) => all.every(({ status }) => !["waiting", "retrying"].includes(status));
    const list = (all) => fill(deliveries, all.map(line));
    watch(`jobs/${job.id}/deliveries`, following.signal, list, { isFinal }).catch(() => list([]));
  }

  // A correction of the fullest phase can make its neighbour the fullest.
  const isUnseen = ({ number }) => !job.review.checked.includes(number);
  const unseen = ({ title, number }) =>
    el("p.less-firm", `${words(title)} is phase ${number + 1}, which nobody has checked.`);

  function show() {
    const { review, result } = job;
    update(
      summary,
      el("div.heading", el("h2", "Review"), el("div.finding", reviewBadges(job))),
      review.by && el("p.muted", `${words(review.state)} by ${review.by}, ${moment(review.at)}`),
      el("p", quality(result)),
      review.correction > 0 && result.key_phases.filter(isUnseen).map(unseen),
    );
    const act = (selector, text, run) => action(selector, text, run, text.replace(/\W/g, "-"));
    const isApproved = ["accepted", "corrected"].includes(review.state);
    const isRechecked = viewer?.slices.phases > 1 && `${checked()}` !== `${review.checked}`;
    const choices = isUnsaved()
      ? [
          act("button.primary", "Save correction", saveCorrection),
          act("button", "Discard", discard),
        ]
      : [
          !isApproved && act("button.primary", "Accept", () => decide("accepted")),
          isApproved &&
            isRechecked &&
            act("button", "Save checked phases", () => decide("accepted")),
          review.state !== "rejected" && act("button", "Reject", () => decide("rejected")),
          review.state !== "unreviewed" &&
            act("button.quiet", "Reopen", () => decide("unreviewed")),
        ];
    const isSent = isUnsaved() && job.origin === "pacs";
    update(
      buttons,
      el("div.choices", choices),
      isUnsaved() &&
        el("p.muted.small", "Saving updates the numbers", isSent ? ", and the PACS." : "."),
    );
    if (!viewer) return;
    tick.checked = isChecked(viewer.view.phase);
    update(
      ticked,
      `Checked: ${
        checked()
          .map((phase) => phase + 1)
          .join(", ") || "none"
      }`,
    );
  }

  function attach(...opened) {
    [viewer, editor] = opened;
    const { phases } = viewer.slices;
    if (phases > 1) {
      const numbers = Array.from({ length: phases }, (_, phase) => [phase, `Phase ${phase + 1}`]);
      const options = [["", "Automatic"], ...numbers];
      ends = (job.result.cardiac ? ENDS : []).map(([name, ariaLabel]) =>
        select(options, { name, ariaLabel, onchange: show }),
      );
      resetEnds();
      tick.onchange = () => show(marks.set(viewer.view.phase, tick.checked));
      const mine = el("label.key", tick, "I have checked this phase");
      fill(cine, facts(ends.map((end) => [end.ariaLabel, end])), el("div.heading", mine, ticked));
    }
    viewer.watch(({ phase, isPlaying }) => {
      const isKey = job.result.key_phases.some((one) => one.number === phase);
      if (isKey && !isPlaying && !job.review.by && !marks.has(phase)) marks.set(phase, true);
      show();
    });
  }

  show();
  followDeliveries();
  const element = panel(null, summary, deliveries, cine, buttons, trouble);
  element.classList.add("review");
  return { element, attach, changed: show };
}

function quality({ quality: { expected_dice: expected, reasons }, mask_source: source }) {
  const dice = `Expected Dice ${expected === null ? "is not known" : `is ${number(expected, 2)}`}.`;
  const doubts = reasons.length > 0 && " The reasons to check it are above.";
  return [source === "user" ? "A person has changed this mask." : dice, doubts];
}
