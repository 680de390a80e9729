// Build elements. Strings only ever become text nodes, so no value can be read as markup.

export const byId = (id) => document.getElementById(id);

function build(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** `h("td.number", {title: "x"}, child)`. The properties may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  return build(element, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

export function svg(tag, properties, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** Fill an element only if it would differ, which keeps focus, hover and selection. */
export function refill(element, ...children) {
  const fresh = fill(element.cloneNode(), children);
  if (!fresh.isEqualNode(element)) element.replaceChildren(...fresh.childNodes);
}

/** A column of buttons has "" for a heading, and is named for screen readers alone. */
export function table(headings, rows) {
  const cell = (tag) => (content) => (content?.matches?.("td, th") ? content : h(tag, content));
  return h(
    "table",
    h("thead", h("tr", headings.map((heading) => heading || h("span.unseen", "Action")).map(cell("th")))),
    h("tbody", rows.map((row) => h("tr", row.map(cell("td"))))),
  );
}

/** A bar of parts, each `[class, percent]`. */
export function meter(...parts) {
  return h(".meter", parts.map(([kind, percent]) => h(`i.${kind}`, { style: { width: `${percent}%` } })));
}

export function toast(message, kind = "note") {
  const line = h(`p.${kind}`, message);
  byId("toasts").append(line);
  setTimeout(() => line.remove(), kind === "error" ? 9000 : 5000);
}

/** Resolves to whether the user went ahead. A paragraph is text or an element. */
export function ask(title, paragraphs, action, kind = "primary") {
  const buttons = [h("button", { value: "" }, "Cancel"), h(`button.${kind}`, { value: "yes" }, action)];
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("h2", title),
    paragraphs.map((each) => (each && typeof each === "string" ? h("p.muted", each) : each)),
    h("form.pager", { method: "dialog" }, buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
