import { Chart } from "../vendor/chart.min.js";
import { el } from "./dom.js";
import { significant } from "./format.js";

export const themed = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

const charts = new Set();
export function destroyCharts() {
  for (const old of charts) old.destroy();
  charts.clear();
}

/** Dashed upright lines, each with its name. */
const marksPlugin = (marks) => ({
  id: "marks",
  beforeDatasetsDraw({ ctx, scales, chartArea: { top, bottom, left, right } }) {
    ctx.save();
    ctx.setLineDash([3, 3]);
    ctx.fillStyle = ctx.strokeStyle = themed("muted");
    ctx.font = `12px ${themed("font")}`;
    ctx.textAlign = "center";
    for (const { x, text } of marks) {
      const at = scales.x.getPixelForValue(x);
      ctx.stroke(new Path2D(`M${at} ${top} V${bottom}`));
      ctx.fillText(text, Math.min(Math.max(at, left + 8), right - 8), top - 4);
    }
    ctx.restore();
  },
});

/**
 * Points and lines on two linear axes. `draw` takes series of {label, colour, data, line, radius,
 * shape}. `marks` are {x, text}, and `onPick` gets the x under a click.
 */
export function chart(description, { x, y, legend = true, marks = [], onPick }) {
  Object.assign(Chart.defaults, { color: themed("muted"), borderColor: themed("line") });
  Chart.defaults.font.family = themed("font");
  const axis = ({ title, ...rest }) => ({ title: { display: true, text: title }, ...rest });
  const canvas = el("canvas", { role: "img", ariaLabel: description });
  const element = el("div.chart", canvas);
  const label = ({ dataset, raw }) =>
    `${dataset.label}: ${significant(raw.y)} at ${significant(raw.x)}`;
  const drawn = new Chart(canvas, {
    type: "scatter",
    plugins: [marksPlugin(marks)],
    options: {
      animation: false,
      maintainAspectRatio: false,
      layout: { padding: { top: marks.length ? 16 : 0 } },
      interaction: { mode: "nearest", axis: onPick ? "x" : "xy", intersect: false },
      scales: { x: axis(x), y: axis(y) },
      plugins: {
        legend: {
          display: legend,
          position: "bottom",
          labels: { usePointStyle: true, boxHeight: 7 },
        },
        tooltip: { callbacks: { label } },
      },
    },
  });
  canvas.onclick = ({ offsetX }) => onPick?.(drawn.scales.x.getValueForPixel(offsetX));
  charts.add(drawn);
  function draw(series) {
    drawn.data.datasets = series.map(({ label, colour, data, line, radius = 3, shape }) => ({
      label,
      data,
      showLine: Boolean(line),
      borderColor: colour,
      backgroundColor: colour,
      borderWidth: line ? 2 : 0,
      pointRadius: radius,
      pointHoverRadius: shape ? radius : 4,
      pointStyle: shape,
      clip: 8,
    }));
    drawn.update();
  }
  return { element, draw };
}
