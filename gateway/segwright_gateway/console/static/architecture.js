// Two networks of one search, layer by layer.

import { el, table } from "./dom.js";
import { words } from "./format.js";

/** A network as rows of {name, width, text}. */
function rows(network) {
  if (network.kind === "mdgru") {
    return network.layers.flatMap(({ channels, kernel, linear }, n) => [
      {
        name: `MD-GRU ${n + 1}`,
        width: channels,
        text: `${channels} channels, ${kernel}×${kernel}`,
      },
      ...(linear ? [{ name: `Linear ${n + 1}`, width: linear, text: `${linear} channels` }] : []),
    ]);
  }
  const blocks = network.blocks.flatMap((block, b) => [
    ...block.map(({ filters, kernel }, n) => ({
      name: `Block ${b + 1}, layer ${n + 1}`,
      width: filters,
      text: filters ? `${filters} filters, ${kernel.join("×")}` : "Left out",
    })),
    ...(network.poolings[b]
      ? [{ name: `Pooling ${b + 1}`, text: words(network.poolings[b]) }]
      : []),
  ]);
  return [...blocks, { name: "Output", text: network.head_kernel.join("×") }];
}

export function comparison(start, found, title) {
  const [before, after] = [rows(start), rows(found)];
  const widest = Math.max(...[...before, ...after].map((row) => row.width ?? 0));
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
