import { fill, el, heading } from "./common/dom.js";
import { searchView, subtitle } from "./training/search-view.js";

const search = JSON.parse(document.getElementById("search").textContent);
const view = searchView((model, text) => text === model && text);
fill(
  document.querySelector("main"),
  el("div.page", heading(`Search for ${search.name}`, subtitle(search)), view.element),
);
view.show(search);
