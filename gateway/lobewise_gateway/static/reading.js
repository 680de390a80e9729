// The reader's form. It is built once and then updated, so that typing is never interrupted.

import { fill, h } from "./dom.js";
import { card, fold } from "./findings.js";
import { VOCABULARY } from "./vocabulary.js";

// The inputs of the published models come first. The rest are a click away.
const MAIN_SIGNS = [
  "ground_glass", "consolidation", "predominant_pattern", "distribution", "diffuse",
  "halo", "intralobular_reticulation", "fibrotic_band", "bronchial_wall_thickening",
];
const MAIN_CLINICAL = ["fever", "myalgia"];
const OUTCOMES = ["COVID-19", "Influenza", "Other pneumonia", "No pneumonia"];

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

function textControl(properties, send) {
  const element = h("input", properties);
  element.onchange = () => element.reportValidity() && send(element.value.trim() || null);
  return { element, show: (value) => element === document.activeElement || (element.value = value ?? "") };
}

function control(term, send) {
  if (term.choices.length) return choiceControl(term, send);
  if (!term.limits) return flagControl(term, send);
  const [min, max] = term.limits;
  return textControl({ type: "number", min, max, step: term.whole ? 1 : "any", "aria-label": term.label }, send);
}

function answerRow(term, send, goTo) {
  const input = control(term, (value) => send({ [term.name]: value }));
  const [label, source, grounds] = [h("span", term.label), h("span.source"), h(".evidence")];
  if (term.unit) label.append(h("span.muted", ` ${term.unit}`));
  const element = h(".answer", { "data-name": term.name }, h("", label, source, grounds), input.element);
  return {
    element,
    show({ value, source: origin, evidence }, keySlice) {
      element.dataset.source = origin;
      element.title = evidence ?? "";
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

export class ReadingForm {
  /** `send(route, body)` puts an answer. */
  constructor(root, send, goTo, editable) {
    const rows = (terms, route) =>
      new Map(terms.map((term) => [term.name, answerRow(term, (body) => send(route, body), goTo)]));
    this.signs = rows(VOCABULARY.signs.filter((term) => !(term.name in VOCABULARY.decided_by)), "signs");
    this.clinical = rows(VOCABULARY.clinical, "clinical");
    const list = (all, main, more) => [
      main.map((name) => all.get(name).element),
      fold(more, `${all.size - main.length} ${more}`, [...all].map(([name, row]) => !main.includes(name) && row.element)),
    ];
    this.levels = Object.entries(VOCABULARY.conclusions).map(([level, text]) => {
      const choose = () => send("signs", { conclusion: this.conclusion === +level ? null : +level });
      return h("button.level", { value: level, onclick: choose }, h("b", level), text);
    });
    this.outcome = textControl(
      { id: "outcome", list: "outcomes", maxlength: 100, placeholder: "PCR result or final diagnosis", "aria-label": "Outcome" },
      (outcome) => send("outcome", { outcome }),
    );
    this.element = h(
      "fieldset",
      { disabled: !editable },
      card("signs", ["CT signs", h("small", "click to confirm or change")], list(this.signs, MAIN_SIGNS, "more signs")),
      card("clinical", "Clinical", list(this.clinical, MAIN_CLINICAL, "more symptoms and values")),
      card("conclusion", "Conclusion", this.levels),
      card("final", "Outcome", this.outcome.element, h("datalist", { id: "outcomes" }, OUTCOMES.map((value) => h("option", { value })))),
    );
    root.append(this.element);
  }

  show(report, study) {
    for (const [name, row] of this.signs) {
      row.show(report.signs[name] ?? { source: "unknown" }, report.key_slices.find((key) => key.sign === name));
    }
    const fromImages = { age: report.patient.age_years, sex: { F: "female", M: "male", O: "other" }[report.patient.sex] };
    for (const [name, row] of this.clinical) {
      const given = report.reader.clinical[name];
      row.show({ value: given ?? fromImages[name], source: given == null ? "unknown" : "confirmed" });
    }
    this.conclusion = report.reader.conclusion;
    for (const level of this.levels) level.ariaPressed = +level.value === this.conclusion;
    this.outcome.show(study.outcome);
  }
}
