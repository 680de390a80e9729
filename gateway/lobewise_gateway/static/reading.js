// The reader's form. It is built once and then updated, so that typing is never interrupted.

import { fill, h } from "./dom.js";
import { card, fold } from "./findings.js";
import { joined } from "./format.js";
import { VOCABULARY } from "./vocabulary.js";

// What any chest CT report speaks of comes first. The rest are a click away.
const MAIN_SIGNS = [
  "ground_glass", "consolidation", "distribution", "pleural_effusion", "pneumothorax", "lymphadenopathy", "halo",
];
const OUTCOMES = ["No pneumonia", "Bacterial pneumonia", "COVID-19", "Influenza", "Other pneumonia"];

// Each control has an element and `show(value, confirmed)`, and calls `send` with a new value.

function flagControl(term, send) {
  let chosen = null;
  const option = (value, text) =>
    h("button", { onclick: () => send(chosen === value ? null : value) }, text);
  const [yes, no] = [option(true, "Yes"), option(false, "No")];
  return {
    element: h(".segments", { role: "group", "aria-label": term.label }, yes, no),
    show(value, confirmed) {
      chosen = confirmed ? value : null;
      yes.ariaPressed = value === true;
      no.ariaPressed = value === false;
    },
  };
}

function choiceControl(term, send) {
  const options = ["", ...term.choices].map((value) => h("option", { value }, term.choice_labels[value] ?? "Unknown"));
  const element = h("select", { "aria-label": term.label, onchange: () => send(element.value || null) }, options);
  return { element, show: (value) => (element.value = value ?? "") };
}

function textControl(properties, send, tag = "input") {
  const element = h(tag, properties);
  element.onchange = () => element.reportValidity() && send(element.value.trim() || null);
  return { element, show: (value) => element === document.activeElement || (element.value = value ?? "") };
}

function control(term, send) {
  if (term.choices.length) return choiceControl(term, send);
  if (!term.limits) return flagControl(term, send);
  const [min, max] = term.limits;
  return textControl({ type: "number", min, max, step: term.whole ? 1 : "any", "aria-label": term.label }, send);
}

/** An `explained` row shows its definition, which others keep in their tooltip. */
function answerRow(term, send, goTo, explained = false) {
  const input = control(term, (value) => send({ [term.name]: value }));
  const [label, source, grounds] = [h("span", term.label), h("span.source"), h(".evidence")];
  if (term.unit) label.append(h("span.muted", ` ${term.unit}`));
  const definition = explained && term.definition && h(".evidence", term.definition);
  const name = { [explained ? "data-asked" : "data-name"]: term.name };
  const element = h(".answer", name, h("", label, source, grounds), input.element, definition);
  return {
    element,
    show({ value, source: origin, evidence }, keySlice) {
      element.dataset.source = origin;
      element.title = joined(term.definition, evidence);
      fill(grounds, origin === "suggested" && value && evidence);
      input.show(value, origin === "confirmed");
      const automatic = origin === "measured" || origin === "suggested";
      fill(
        source,
        origin !== "unknown" && origin,
        keySlice && h("button.link", { onclick: () => goTo(keySlice.point_mm) }, "show"),
        automatic && term.choices.length > 0 && h("button.link", { onclick: () => send({ [term.name]: value }) }, "confirm"),
      );
    },
  };
}

/** The levels of one published scale, in a fold whose summary gives the chosen one. */
function scaleControl([name, title, levels], send) {
  let chosen = null;
  const given = h("span.chosen");
  const buttons = levels.map(([level, text]) => {
    const choose = () => send({ [name]: chosen === level ? null : level });
    return h("button.level", { onclick: choose }, Number.isInteger(level) && h("b", level), text);
  });
  return {
    element: fold(`scale-${name}`, [title, given], buttons),
    show(reader) {
      chosen = reader[name] ?? null;
      levels.forEach(([level], index) => (buttons[index].ariaPressed = level === chosen));
      fill(given, levels.find(([level]) => level === chosen)?.[1]);
    },
  };
}

export class ReadingForm {
  /** `send(route, body)` puts an answer. */
  constructor(root, send, goTo, editable) {
    const rows = (terms, route, explained) =>
      new Map(terms.map((term) => [term.name, answerRow(term, (body) => send(route, body), goTo, explained)]));
    const signs = VOCABULARY.signs.filter((term) => !(term.name in VOCABULARY.decided_by));
    this.signs = rows(signs, "signs");
    this.clinical = rows(VOCABULARY.clinical, "clinical");
    this.asked = new Map([...rows(signs, "signs", true), ...rows(VOCABULARY.clinical, "clinical", true)]);
    const elements = (all, wanted = () => true) => [...all].map(([name, row]) => wanted(name) && row.element);
    this.scales = VOCABULARY.scales.map((scale) => scaleControl(scale, (body) => send("signs", body)));
    this.impression = textControl(
      { id: "impression", rows: 3, maxlength: VOCABULARY.impression_length, placeholder: "Stands first in the report", "aria-label": "Impression" },
      (impression) => send("impression", { impression }),
      "textarea",
    );
    this.outcome = textControl(
      { id: "outcome", list: "outcomes", maxlength: 100, placeholder: "Final diagnosis or test result", "aria-label": "Outcome" },
      (outcome) => send("outcome", { outcome }),
    );
    [this.inputs, this.left] = [h(""), h("span.chosen")];
    this.published = fold(
      "published",
      ["Schuster's PCR models", this.left],
      h("p.muted.small", "A model enters the report once you have confirmed each of its inputs. The second adds fever and myalgia."),
      this.inputs,
    );
    this.element = h(
      "fieldset",
      { disabled: !editable },
      card("words", "Impression", this.impression.element),
      card(
        "signs",
        ["CT signs", h("small", "click to confirm or change")],
        MAIN_SIGNS.map((name) => this.signs.get(name).element),
        fold("signs", `${this.signs.size - MAIN_SIGNS.length} more signs`, elements(this.signs, (name) => !MAIN_SIGNS.includes(name))),
      ),
      card("clinical", "Clinical", fold("clinical", "Symptoms and laboratory values", elements(this.clinical))),
      card("conclusion", ["If COVID-19 is the question", h("small", "optional")], this.scales.map((scale) => scale.element), this.published),
      card("final", "Outcome", this.outcome.element, h("datalist", { id: "outcomes" }, OUTCOMES.map((value) => h("option", { value })))),
    );
    root.append(this.element);
  }

  show(report, study, { asked, to_confirm: left, key_slices: captions }) {
    const fromImages = { age: report.patient.age_years, sex: { F: "female", M: "male", O: "other" }[report.patient.sex] };
    for (const [name, row] of [...this.signs, ...this.clinical, ...this.asked]) {
      const given = report.reader.clinical[name];
      const clinical = { value: given ?? fromImages[name], source: given == null ? "unknown" : "confirmed" };
      row.show(report.signs[name] ?? clinical, report.key_slices.find((key, index) => key.sign === name && captions[index]));
    }
    if (this.inputs.dataset.names !== asked.join()) {
      this.inputs.dataset.names = asked.join();
      fill(this.inputs, asked.map((name) => this.asked.get(name).element));
    }
    this.published.hidden = asked.length === 0;
    fill(this.left, left.length > 0 ? `${left.length} to confirm` : "in the report");
    for (const scale of this.scales) scale.show(report.reader);
    this.impression.show(report.impression);
    this.outcome.show(study.outcome);
  }
}
