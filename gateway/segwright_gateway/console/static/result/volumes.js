// Each structure's volume: in the phase on show, and over a cine.

import { chart } from "../common/charts.js";
import { el, fill, panel, table } from "../common/dom.js";
import { number, words } from "../common/format.js";
import { swatch } from "../common/labels.js";

/** Each structure's colour, a switch for it, and its volume; then the regions that they make. */
export function structuresPanel(labels, onChange) {
  const shown = () => labels.filter((_, index) => boxes[index].checked);
  const onchange = () => onChange(shown());
  const boxes = labels.map(() => el("input", { type: "checkbox", checked: true, onchange }));
  const regions = [...new Set(labels.flatMap((label) => label.regions ?? []))];
  const names = [...labels.map(({ name }) => name), ...regions];
  const cells = names.map(() => el("span"));
  const title = el("span");
  let volumes;
  function showPhase(phase) {
    const isCine = Array.isArray(volumes[labels[0].name]);
    fill(title, isCine ? `Phase ${phase + 1}` : "Volume");
    names.forEach((name, index) => {
      const ml = isCine ? volumes[name]?.[phase] : volumes[name];
      fill(cells[index], number(ml, ml < 10 ? 2 : 1, "ml"));
    });
  }
  function show(result) {
    volumes = result.volumes_ml;
    showPhase(0);
  }
  const keys = labels.map((label, n) =>
    el("label.key", boxes[n], swatch(label), words(label.name)),
  );
  const rows = [...keys, ...regions.map(words)].map((key, index) => [key, cells[index]]);
  const element = panel(null, el("div.figures", table([el("h2", "Structures"), title], rows)));
  return { element, shown, show, showPhase };
}

/** Undefined unless the result is of a cine. */
export function volumeCurve(labels, { volumes_ml: volumes, key_phases: keyPhases }, onPick) {
  const phases = volumes[labels[0].name]?.length;
  if (!phases) return undefined;
  const curve = chart("Volume by phase", {
    x: { title: "Phase", min: 1, max: phases, ticks: { precision: 0 } },
    y: { title: "ml", beginAtZero: true },
    legend: false,
    marks: keyPhases.map(({ number, name }) => ({ x: number + 1, text: name.toUpperCase() })),
    onPick: (x) => onPick(Math.min(Math.max(Math.round(x), 1), phases) - 1),
  });
  const series = labels.map(({ name, colour }) => ({
    label: words(name),
    colour,
    line: true,
    data: volumes[name].map((y, phase) => ({ x: phase + 1, y })),
  }));
  let marked;
  function showPhase(phase) {
    if (phase === marked) return;
    marked = phase;
    const radius = Array.from({ length: phases }, (_, index) => (index === phase ? 5 : 0));
    curve.draw(series.map((one) => ({ ...one, radius })));
  }
  showPhase(0);
  curve.element.classList.add("low");
  return { element: panel(null, curve.element), showPhase };
}
