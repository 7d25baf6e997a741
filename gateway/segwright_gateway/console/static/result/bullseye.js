// A result's polar maps, one at a time.

import { el, fill, select, svg } from "../common/dom.js";
import { number } from "../common/format.js";

const RADIUS = 120;
const [LOW, HIGH] = [
  [16, 48, 96],
  [250, 225, 90],
];

export function bullseye(maps) {
  const picture = el("div");
  const show = () => fill(picture, draw(maps[choice.selectedIndex]));
  const choice = select(
    maps.map((map) => [map.name, `${map.title}, ${map.unit}`]),
    { onchange: show, ariaLabel: "Shown in the bullseye" },
  );
  show();
  return [choice, picture];
}

/** Turns go anticlockwise from the top. */
const point = (radius, turns) =>
  [Math.sin, Math.cos].map((part) => -radius * part(2 * Math.PI * turns));

const label = ([x, y], text, more) => svg("text", { x, y, ...more }, text);

function draw({ title, unit, rings, regions, values, scale: [least, most], sides }) {
  const width = RADIUS / (rings.length + 0.6);
  const places = rings.flatMap((count, ring) =>
    Array.from({ length: count }, (_, place) => [RADIUS - ring * width, place / count, count]),
  );
  const sectors = places.map(([outer, middle, count], index) => {
    const [inner, from, to] = [outer - width, middle - 0.5 / count, middle + 0.5 / count];
    const share = Math.min(Math.max((values[index] - least) / (most - least), 0), 1);
    const d = `M${point(outer, from)} A${outer} ${outer} 0 0 0 ${point(outer, to)}
      L${point(inner, to)} A${inner} ${inner} 0 0 1 ${point(inner, from)} Z`;
    return svg(
      "g",
      {},
      svg("title", {}, `${index + 1}, ${regions[index]}: ${number(values[index], 1, unit)}`),
      svg("path", { d, fill: `rgb(${LOW.map((low, n) => low + share * (HIGH[n] - low))})` }),
      label(point(outer - width / 2, middle), number(values[index], most < 100 ? 1 : 0), {
        class: share > 0.5 ? "on-light" : "on-dark",
      }),
    );
  });
  const names = sides.map((side, quarter) =>
    label(point(RADIUS + (quarter % 2 ? 24 : 11), quarter / 4), side),
  );
  const frame = { class: "bullseye", viewBox: "-168 -140 336 280", "aria-label": title };
  return svg("svg", frame, sectors, names);
}
