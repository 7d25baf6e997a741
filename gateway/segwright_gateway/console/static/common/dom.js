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

/**
 * As `fill`, for what polling draws again. An element whose tag and id are unchanged stays in the
 * page, with its handlers, so a click that has begun on it is not lost.
 */
export function update(parent, ...children) {
  const fresh = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const spare = [...parent.childNodes];
  const kept = fresh.map((node) => {
    const at = spare.findIndex((old) => old.nodeName === node.nodeName && old.id === node.id);
    return at < 0 ? node : become(spare.splice(at, 1)[0], node);
  });
  spare.forEach((old) => old.remove());
  kept.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

function become(old, node) {
  if (old === node) return old;
  if (node instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = node.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  update(old, ...node.childNodes);
  return old;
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
  el(
    "label.field",
    el("span", label),
    control,
    el("div.fault", { role: "alert" }),
    hint && el("small.muted", hint),
  );

/** Say what is wrong beside a field's control, until it is next changed. */
export function complain(control, message) {
  const show = (text) => {
    fill(control.closest(".field").querySelector(".fault"), text);
    control.ariaInvalid = text ? "true" : null;
  };
  show(message);
  control.addEventListener("input", () => show(), { once: true });
  control.closest("details")?.setAttribute("open", "");
  control.focus();
}

export const button = (selector, text, onclick, properties = {}) =>
  el(selector, { type: "button", onclick, ...properties }, text);

export const progress = (text, share) =>
  el(
    "label.progress",
    { role: "status" },
    text,
    el("progress", share === undefined ? {} : { value: share }),
  );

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

/** `ids` tell the rows apart for `update`. */
export const table = (headers, rows, ids = []) =>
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
      rows.map((cells, index) =>
        el(
          "tr",
          ids[index] ? { id: ids[index] } : {},
          cells.map((cell) => el("td", cell)),
        ),
      ),
    ),
  );
