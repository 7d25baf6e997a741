// A result's measurements, whatever they are of: a table for each section.

import { el, panel, table } from "../common/dom.js";
import { number } from "../common/format.js";
import { bullseye } from "./bullseye.js";

/** Whether any could be trusted. If not, no other number of the result is shown as a finding. */
export const isMeasured = ({ measurements }) => measurements.some(({ value }) => value !== null);

export function measurementPanels({ measurements, remarks, caveats, polar_maps: maps }) {
  const how =
    remarks.length > 0 &&
    el(
      "details.small",
      el("summary", "How these are measured"),
      remarks.map((remark) => el("p.muted", remark)),
    );
  const sections = [...Map.groupBy(measurements, (one) => one.section)];
  const notes = [caveats.map((caveat) => el("p.small.less-firm", `Less firm: ${caveat}`)), how];
  const tables = sections.map(([title, members], index) =>
    members.some((one) => one.value !== null)
      ? panel(null, el("div.figures", figures(title, members)), index === 0 && notes)
      : panel(title, el("p", "Not given, because it could not be trusted. See the warning above.")),
  );
  return [...tables, maps.length > 0 && panel(null, bullseye(maps))];
}

/** A row for each title, with the headline ones first, and a column for each group. */
function figures(heading, measurements) {
  const groups = [...new Set(measurements.map((one) => one.group.title))];
  const ordered = measurements.toSorted((a, b) => b.headline - a.headline);
  const rows = [...Map.groupBy(ordered, (one) => one.title)].map(([title, members]) => {
    const cells = groups.map((group) => text(members.find((one) => one.group.title === group)));
    return [title, ...cells].map((cell) => (members[0].headline ? el("strong", cell) : cell));
  });
  return table([el("h2", heading), ...groups], rows);
}

function text({ value, unit, caveat } = {}) {
  const shown = number(value, !unit ? 0 : value < 10 ? 2 : 1, unit?.replace("m2", "m²"));
  return caveat && value !== null
    ? el("span.less-firm", { title: caveat }, `≈\u00a0${shown}`)
    : shown;
}
