// Two networks of one search, layer by layer.

import { el, table } from "../common/dom.js";

export function comparison({ start, found }, title) {
  const rows = (layers) => layers.map(([name, text, width]) => ({ name, text, width }));
  const [before, after] = [rows(start), rows(found)];
  const widest = Math.max(...[...before, ...after].map((row) => row.width));
  function cell(row, isChanged) {
    const bar = el("span.bar");
    bar.style.width = `${(100 * (row?.width ?? 0)) / widest}%`;
    const text = row?.text ?? "Absent";
    return el(
      isChanged ? "div.layer.changed" : "div.layer",
      el(isChanged ? "strong" : "span", text),
      el("span", bar),
    );
  }
  const names = new Set([...before, ...after].map((row) => row.name));
  const lines = [...names].map((name) => {
    const [was, is] = [before, after].map((side) => side.find((row) => row.name === name));
    return [name, cell(was, false), cell(is, was?.text !== is?.text)];
  });
  return table(["Layer", "Starting network", title], lines);
}
