import { action, api, download, watch } from "../common/api.js";
import {
  badge,
  el,
  empty,
  field,
  fill,
  heading,
  panel,
  select,
  table,
  update,
} from "../common/dom.js";
import { counted, duration, isActive, MISSING, moment, number } from "../common/format.js";
import { submission } from "../common/forms.js";
import { TABLES } from "../common/tables.js";
import { searchView, subtitle, titleOf } from "./search-view.js";

const modelLink = (model, text = model) =>
  el("a", { href: `#/models/${model.replace(":", "/")}` }, text);

export async function searchesPage(root, { signal }) {
  const datasets = await api("datasets");
  const list = el("div");
  const start = datasets.length
    ? panel("Start a search", searchForm(datasets))
    : empty(
        "No dataset is registered yet",
        el("p", "A search learns from labelled scans. Register a folder of them on the server:"),
        el("code", "segwright dataset add NAME PATH"),
      );
  fill(
    root,
    heading("Searches", "Find, train and publish a small network for your own scans"),
    start,
    list,
  );
  const row = (search) => [
    el("span.unbroken", moment(search.created)),
    search.model ? modelLink(search.model) : search.name,
    search.dataset,
    badge(search.status),
    number(search.published?.dice.mean, 3),
    search.trials_done,
    isActive(search) ? duration(Math.max(search.seconds_left, 0)) : MISSING,
    el(
      "div.actions",
      el("a.button", { href: `#/searches/${search.id}`, id: `open-${search.id}` }, "Open"),
    ),
  ];
  const headers = ["Started", "Model", "Dataset", "State", "Dice", "Trials", "Time left", ""];
  function show(searches) {
    const ids = searches.map((search) => `search-${search.id}`);
    const rows = el("div.list", table(headers, searches.map(row), ids));
    update(list, searches.length > 0 && panel(null, rows));
  }
  await watch("searches", signal, show, { everyMs: 3000 });
}

function searchForm(datasets) {
  const inputs = {
    dataset: select(
      datasets.map(({ name, cases }) => [name, `${name} (${counted(cases, "case")})`]),
    ),
    name: el("input", { required: true, maxLength: 64, placeholder: "my-model" }),
    budget: el("input", { required: true, value: "30m" }),
    network: select(
      Object.entries(TABLES.families).map(([kind, one]) => [
        kind,
        `${one.title}, for ${one.suits}`,
      ]),
    ),
  };
  const start = el("button.primary", "Start");
  const onsubmit = submission(inputs, start, async (body) => {
    location.hash = `#/searches/${(await api("searches", { method: "POST", body })).id}`;
  });
  return el(
    "form.fields",
    { onsubmit },
    field("Dataset", inputs.dataset),
    field("Model name", inputs.name, "Letters, digits, - and _"),
    field("Time budget", inputs.budget, "Such as 90s, 30m or 2h"),
    field("Network", inputs.network),
    start,
  );
}

export async function searchPage(root, { parts: [id], signal }) {
  const [top, view] = [el("div"), searchView(modelLink)];
  const save = () => download(`searches/${id}/report`, `search-${id}.html`);
  async function cancel() {
    if (confirm("Cancel it? It will publish no model."))
      await api(`searches/${id}`, { method: "DELETE" });
  }
  function show(search) {
    const actions = [
      isActive(search) &&
        action(
          "button.quiet",
          `Cancel ${search.is_training ? "training" : "search"}`,
          cancel,
          "cancel",
        ),
      action("button", "Download report", save, "report"),
    ];
    update(top, heading(titleOf(search), subtitle(search), actions));
    if (!top.isConnected) fill(root, top, view.element);
    view.show(search);
  }
  await watch(`searches/${id}`, signal, show, { isFinal: (search) => !isActive(search) });
}
