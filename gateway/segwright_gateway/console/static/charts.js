import { el } from "./dom.js";
import { significant } from "./format.js";
import { Chart } from "./vendor/chart.min.js";

export const themed = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

const charts = new Set();
addEventListener(
  "hashchange",
  () => {
    for (const old of charts) old.destroy();
    charts.clear();
  },
  { capture: true },
);

/** Points and lines on two linear axes. `draw` takes series of {label, colour, data, line, radius}. */
export function chart(description, { x, y, legend = true, onPick }) {
  Object.assign(Chart.defaults, { color: themed("muted"), borderColor: themed("line") });
  Chart.defaults.font.family = themed("font");
  const axis = ({ title, ...rest }) => ({ title: { display: true, text: title }, ...rest });
  const canvas = el("canvas", { role: "img", ariaLabel: description });
  const element = el("div.chart", canvas);
  const label = ({ dataset, raw }) =>
    `${dataset.label}: ${significant(raw.y)} at ${significant(raw.x)}`;
  const drawn = new Chart(canvas, {
    type: "scatter",
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "nearest", intersect: false },
      scales: { x: axis(x), y: axis(y) },
      plugins: {
        legend: {
          display: legend,
          position: "bottom",
          labels: { usePointStyle: true, boxHeight: 7 },
        },
        tooltip: { callbacks: { label } },
      },
      onClick: (_, [hit]) => hit && onPick?.(drawn.data.datasets[hit.datasetIndex].data[hit.index]),
    },
  });
  charts.add(drawn);
  function draw(series) {
    drawn.data.datasets = series.map(({ label, colour, data, line = false, radius = 3 }) => ({
      label,
      data,
      showLine: line,
      borderColor: colour,
      backgroundColor: colour,
      borderWidth: line ? 2 : 0,
      pointRadius: radius,
      clip: 8,
    }));
    drawn.update();
  }
  return { element, draw };
}
