// A job's files, each under the name of its study.

import { action, download } from "../common/api.js";
import { el, panel } from "../common/dom.js";
import { counted } from "../common/format.js";

const TITLES = [
  [/^mask\./, "Mask (NIfTI)"],
  [/^seg\.dcm/, "DICOM SEG"],
  [/^sr\./, "DICOM report"],
  [/^rtstruct\./, "RTSTRUCT"],
  [/^preview\./, "Preview"],
  [/^result\./, "Measurements (JSON)"],
  [/^model-mask\./, "The model's own mask"],
  [/^model-result\./, "The model's own measurements"],
];
const SETS = [
  [/^seg-phase/, "SEGs of other phases"],
  [/^capture/, "DICOM pictures"],
  [/^probabilities/, "Probability maps"],
];

/** What a download is saved as. */
export function fileName({ label, id }, name) {
  const plain = label.replace(/\.(nii|nrrd|mha|dcm|zip)(\.gz)?\b/gi, "");
  const words = plain.match(/[\p{L}\p{N}_]+/gu) ?? [];
  return [words.join("-").slice(0, 60), id.slice(0, 4), name].filter(Boolean).join("-");
}

export function downloads(job) {
  const button = (selector, text, path, name) =>
    action(selector, text, () => download(`jobs/${job.id}/${path}`, fileName(job, name)));
  function file(name) {
    const [, kind, when, index] = name.match(/^(seg|rtstruct)-(phase(\d+)|\w+)\.dcm/) ?? [];
    const phase = job.result.key_phases.find((one) => one.name === when);
    const moment = phase?.title ?? (index && `phase ${Number(index) + 1}`);
    const known = TITLES.find(([pattern]) => pattern.test(name))?.[1];
    const text = moment ? `${kind.toUpperCase()}, ${moment}` : (known ?? name);
    return button("button", text, `files/${encodeURIComponent(name)}`, name);
  }
  const setOf = (name) =>
    SETS.find(([pattern]) => pattern.test(name))?.[1] ??
    (name.startsWith("model-") ? "Before the correction" : "");
  const sets = Map.groupBy(job.files, setOf);
  const all = button("button.primary", "All files (zip)", "zip", "results.zip");
  const folded = ([title, names]) =>
    title &&
    el(
      "details",
      el("summary", `${title} (${counted(names.length, "file")})`),
      el("div.choices", names.map(file)),
    );
  return panel("Download", el("div.choices", all, sets.get("").map(file)), [...sets].map(folded));
}
