import { fill, el, heading } from "./common/dom.js";
import { searchView, subtitle, titleOf } from "./training/search-view.js";

const search = JSON.parse(document.getElementById("search").textContent);
const view = searchView((model, text) => text === model && text);
fill(
  document.querySelector("main"),
  el("div.page", heading(titleOf(search), subtitle(search)), view.element),
);
view.show(search);
