// What a model's card says that it reads and finds.

import { el } from "./dom.js";
import { TABLES } from "./tables.js";

export const channelsOf = (card) =>
  card.method.preprocessing.channels.map((channel) => channel.name);

/** The labels that masks hold, with a `number` from 1 and the colour that pictures give them. */
export const labelsOf = (card) =>
  card.method.labels
    .filter((label) => !label.ignored)
    .map((label, place) => {
      const rgb = TABLES.colours[place % TABLES.colours.length];
      return { ...label, number: place + 1, rgb, colour: `rgb(${rgb})` };
    });

export function swatch(label) {
  const element = el("span.swatch");
  element.style.background = label.colour;
  return element;
}
