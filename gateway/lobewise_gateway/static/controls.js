// The controls of the reader's form. Each has an `element` and `show(value)`, and gives what is
// entered to `edits`. No single click, arrow key or turn of the wheel erases or alters an answer.

import { h } from "./dom.js";

export function flagControl(field, edits) {
  const option = (value, text) => h("button", { onclick: () => edits.choose(field, value) }, text);
  const [yes, no] = [option(true, "Yes"), option(false, "No")];
  return {
    element: h(".segments", { role: "group", "aria-label": field.label }, yes, no),
    show(value) {
      yes.ariaPressed = value === true;
      no.ariaPressed = value === false;
    },
  };
}

export function choiceControl(field, edits, term) {
  const options = ["", ...term.choices].map((value) => h("option", { value }, term.choice_labels[value] ?? "Unknown"));
  const element = h("select", { "aria-label": field.label, onchange: () => edits.choose(field, element.value || null) }, options);
  // A closed list would take these keys as a new answer. Space and Enter open it.
  element.onkeydown = (event) => {
    const plain = !(event.altKey || event.ctrlKey || event.metaKey);
    if (plain && /^(Arrow.*|Page.*|Home|End|\S)$/.test(event.key)) event.preventDefault();
  };
  return { element, show: (value) => (element.value = value ?? "") };
}

/** @param {(text: string) => {value?: unknown, fault?: string}} [read] Is given no blank text. */
export function textControl(field, edits, tag, properties, read = (value) => ({ value })) {
  const element = h(tag, { "aria-label": field.label, autocomplete: "off", ...properties });
  let shown = null; // The stored value in the field; null while it holds an edit.
  element.oninput = () => {
    const text = element.value;
    edits.type(field, { text, ...(text.trim() ? read(text.trim()) : { value: null }) });
  };
  element.onchange = element.onblur = () => edits.commit(field);
  return {
    element,
    show(value) {
      const [edit, focused] = [edits.all.get(field.name), element === document.activeElement];
      const stored = edits.stored(field);
      if (!edit && focused && shown != null && shown !== stored) return edits.contest(field, shown);
      shown = edit ? null : stored;
      const text = edit?.text ?? String(value ?? "");
      element.ariaInvalid = Boolean(edit?.fault && edit.trouble);
      if (element.value === text) return;
      element.value = text;
      if (focused && tag === "input") element.select();
    },
  };
}

/** Plain text, since a number field steps with the wheel and drops a decimal comma. */
export function numberControl(field, edits, { limits: [min, max], whole }) {
  return textControl(field, edits, "input", { inputmode: "decimal" }, (text) => {
    if (/^[1-9]\d{0,2},\d{3}$/.test(text)) return { fault: "The comma could mark thousands or decimals. Leave it out, or use a point." };
    const value = /^-?(\d+[.,]?\d*|[.,]\d+)$/.test(text) ? Number(text.replace(",", ".")) : NaN;
    const fits = value >= min && value <= max && (!whole || Number.isInteger(value));
    return fits ? { value } : { fault: `Give a ${whole ? "whole " : ""}number from ${min} to ${max}.` };
  });
}

/** The second half of a double click may land on this as it appears, and does not count. */
export const withdrawal = (field, edits) =>
  h("button.link", { "aria-label": `Withdraw ${field.label}`, onclick: (event) => event.detail > 1 || edits.choose(field, null) }, "withdraw");
