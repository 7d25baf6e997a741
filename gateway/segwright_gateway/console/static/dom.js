// Elements are only ever made here, and strings only ever become text nodes.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `el("a.button", {href}, "Open")`. Properties are optional, and absent children are skipped. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  element.append(...present(children));
  return Object.assign(element, properties);
}

/** An SVG element, which takes attributes where an HTML one takes properties. */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...present(children));
  return element;
}

/** Replace an element's children. If the focus was on one with an id, its successor gets it. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.id;
  parent.replaceChildren(...present(children));
  if (focused) document.getElementById(focused)?.focus();
}

export const heading = (title, subtitle, ...actions) =>
  el(
    "div.heading",
    el("div", el("h1", title), subtitle && el("p.muted", subtitle)),
    el("div.actions", actions),
  );

export const panel = (title, ...children) =>
  el("section.panel", title && el("h2", title), children);

export const field = (label, control, hint) =>
  el("label.field", el("span", label), control, hint && el("small.muted", hint));

/** `options` are [value, text] pairs. */
export const select = (options, properties = {}) =>
  el(
    "select",
    properties,
    options.map(([value, text]) => el("option", { value }, text)),
  );

export const notice = (kind, title, ...text) =>
  el(
    `div.notice.${kind}`,
    { role: kind === "note" ? "status" : "alert" },
    el("strong", title),
    text,
  );

export const badge = (state, text = state) => el(`span.badge.${state}`, text);

export const empty = (title, ...advice) => el("div.panel.empty", el("h2", title), advice);

export const facts = (pairs) =>
  el(
    "dl.facts",
    pairs.map(([name, value]) => value && el("div", el("dt", name), el("dd", value))),
  );

export const tiles = (pairs) => Object.assign(facts(pairs), { className: "tiles" });

export const table = (headers, rows) =>
  el(
    "table",
    el(
      "thead",
      el(
        "tr",
        headers.map((text) => el("th", { scope: "col" }, text)),
      ),
    ),
    el(
      "tbody",
      rows.map((cells) =>
        el(
          "tr",
          cells.map((cell) => el("td", cell)),
        ),
      ),
    ),
  );
