// Why a job failed, in a console user's words, and the choice of series where that would mend it.

import { action, api, query, report } from "../common/api.js";
import { el, fill, notice, panel } from "../common/dom.js";
import { sentence } from "../common/format.js";

const OF_PRIOR = /^In the prior scan/;
const SERIES = /--series|There is no image series/;
const needsSeries = ({ id, error }) => id && SERIES.test(error) && !OF_PRIOR.test(error);

/** The server calls files by numbers, since a name can be a patient's, and advises on flags. */
export function reason(job) {
  const { error, label } = job;
  if (!error) return undefined;
  if (OF_PRIOR.test(error) && SERIES.test(error))
    return "The prior scan holds several series or patients. Choose only the files to compare with.";
  if (/holds more than one patient/.test(error)) return "These files are of more than one patient.";
  if (needsSeries(job)) return sentence(error.replace(/ in .*? fit /, " fit ").split(/[:.] /)[0]);
  const isOneFile = /^[^,]+\.\w+$/.test(label ?? "");
  return sentence(
    error
      .replace(/\b(files|prior)-\d+/g, "the chosen files")
      .replace(/\bupload-(\d+)(_[\w-]+)?/g, (_, n) => (isOneFile ? "the file" : `file ${n}`))
      .replace(/: give each as CHANNEL=PATH.*/, ". Say which file shows which."),
  );
}

export function failure(job) {
  if (job.status === "cancelled") return notice("note", "This job was cancelled");
  const title = job.refused ? "This study cannot be segmented" : "The job failed";
  return job.status === "failed" && notice("error", title, el("p", reason(job)));
}

/** The job runs again on the files that it has, and then `after` is called. */
export function seriesChooser(job, after) {
  if (!needsSeries(job)) return undefined;
  const element = el("div");
  api(`jobs/${job.id}/series`).then((choices) => {
    const boxes = choices.map(({ key }) => el("input", { type: "checkbox", value: key }));
    const hasPatients = choices.some(({ patient }) => patient > 1);
    const option = ({ number, description, summary, patient }, index) =>
      el(
        "label.key",
        boxes[index],
        [hasPatients && `Patient ${patient}`, `Series ${number}`, description]
          .filter(Boolean)
          .join(" · "),
        el("span.muted", summary),
      );
    async function retry() {
      const series = boxes.flatMap((box) => (box.checked ? box.value : [])).join();
      if (!series) throw new Error("Tick a series first.");
      await api(`jobs/${job.id}/retry?${query({ series })}`, { method: "POST" });
      after();
    }
    const go = el("div.choices", action("button.primary", "Use these series", retry));
    fill(element, panel("Choose the series to segment", choices.map(option), go));
  }, report);
  return element;
}
