// The table of lesions, each with a jump to where it lies.

import { badge, button, el, panel, table } from "../common/dom.js";
import { counted, number } from "../common/format.js";
import { isMeasured } from "./measurements.js";

const TONES = { new: "failed", enlarged: "warning", resolved: "done" };

/** Those that have changed come first. `onPick` gets a lesion's voxel. */
export function lesionPanel(result, onPick) {
  const { lesions } = result;
  const all = lesions?.table && isMeasured(result) ? [...lesions.table, ...lesions.resolved] : [];
  if (!all.length) return undefined;
  const isCompared = all.some(({ change }) => change);
  const row = (lesion) => [
    button("button.link", `Lesion ${lesion.number}`, () => onPick(lesion.voxel)),
    lesion.slice,
    number(lesion.volume_ml, lesion.volume_ml < 1 ? 3 : 1),
    number(lesion.diameter_mm, 1),
    ...(isCompared ? [badge(TONES[lesion.change] ?? "plain", lesion.change)] : []),
  ];
  const rows = all.toSorted((a, b) => (b.change in TONES) - (a.change in TONES)).map(row);
  const headers = [el("h2", "Each lesion"), "Slice", "ml", "mm", ...(isCompared ? ["Change"] : [])];
  const left = lesions.count - lesions.table.length;
  return panel(
    null,
    el("div.figures.scrolled", table(headers, rows)),
    left > 0 && el("p.muted.small", `The table leaves out ${counted(left, "smaller lesion")}.`),
  );
}
