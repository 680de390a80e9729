// The reader's form. It is built once and then updated, so that typing is never interrupted.

import { action } from "./api.js";
import { choiceControl, flagControl, numberControl, textControl, withdrawal } from "./controls.js";
import { fill, h, refill, toast } from "./dom.js";
import { card, fold } from "./findings.js";
import { joined } from "./format.js";
import { VOCABULARY } from "./vocabulary.js";

// What any chest CT report speaks of comes first. The rest are a click away.
const MAIN_SIGNS = [
  "ground_glass", "consolidation", "distribution", "pleural_effusion", "pneumothorax", "lymphadenopathy", "halo",
];
const OUTCOMES = ["No pneumonia", "Bacterial pneumonia", "COVID-19", "Influenza", "Other pneumonia"];

/** An `explained` row shows its definition, which others keep in their tooltip. */
function answerRow(term, route, edits, goTo, explained = false) {
  const field = { route, name: term.name, label: term.label };
  const control = term.choices.length ? choiceControl : term.limits ? numberControl : flagControl;
  const input = control(field, edits, term);
  const [label, source, grounds] = [h("span", term.label), h("span.source"), h(".evidence")];
  if (term.unit) label.append(h("span.muted", ` ${term.unit}`));
  const definition = explained && term.definition && h(".evidence", term.definition);
  const name = { [explained ? "data-asked" : "data-name"]: term.name };
  const element = h(".answer", name, h("", label, source, grounds), input.element, definition);
  let shown = {};
  return {
    element,
    show({ value, source: stored, evidence }, keySlice) {
      const edit = edits.all.get(term.name);
      const origin = edit ? "unsaved" : stored;
      shown = { value, keySlice };
      element.dataset.source = origin;
      element.title = joined(term.definition, evidence);
      fill(grounds, origin === "suggested" && value && evidence);
      const automatic = origin === "measured" || origin === "suggested";
      refill(
        source,
        origin !== "unknown" && origin,
        keySlice && h("button.link", { onclick: () => goTo(shown.keySlice.point_mm) }, "show"),
        automatic && term.choices.length > 0 && h("button.link", { onclick: () => edits.choose(field, shown.value) }, "confirm"),
        origin === "confirmed" && withdrawal(field, edits),
      );
      input.show(edit ? edit.value : value);
    },
  };
}

/** The levels of one published scale, in a fold whose summary gives the chosen one. */
function scaleControl([name, title, levels], edits) {
  const field = { route: "signs", name, label: title };
  const [given, withdraw] = [h("span.chosen"), withdrawal(field, edits)];
  const buttons = levels.map(([level, text]) =>
    h("button.level", { onclick: () => edits.choose(field, level) }, Number.isInteger(level) && h("b", level), text),
  );
  return {
    element: fold(`scale-${name}`, [title, given], buttons, withdraw),
    show() {
      const edit = edits.all.get(name);
      const chosen = (edit ? edit.value : edits.stored(field)) ?? null;
      for (const [index, [level]] of levels.entries()) buttons[index].ariaPressed = level === chosen;
      withdraw.hidden = chosen === null;
      fill(given, joined(levels.find(([level]) => level === chosen)?.[1], edit && "unsaved"));
    },
  };
}

/** Free text in a card of its own, whose heading says when it is not stored. */
function textCard(id, name, label, edits, tag, properties, ...more) {
  const field = { route: name, name, label };
  const [input, mark] = [textControl(field, edits, tag, { id: name, ...properties }), h("small.unsaved", "unsaved")];
  return {
    field,
    input: input.element,
    element: card(id, [label, mark], input.element, more),
    show() {
      mark.hidden = !edits.all.has(name);
      input.show(edits.stored(field));
    },
  };
}

export class ReadingForm {
  /** `page` has `now()`, which gives the report and its wording. */
  constructor(root, page, edits, goTo) {
    this.page = page;
    const rows = (terms, route, explained) => new Map(terms.map((term) => [term.name, answerRow(term, route, edits, goTo, explained)]));
    const signs = VOCABULARY.signs.filter((term) => !(term.name in VOCABULARY.decided_by));
    this.signs = rows(signs, "signs");
    this.clinical = rows(VOCABULARY.clinical, "clinical");
    this.asked = new Map([...rows(signs, "signs", true), ...rows(VOCABULARY.clinical, "clinical", true)]);
    const elements = (all, wanted = (_name) => true) => [...all].map(([name, row]) => wanted(name) && row.element);
    this.scales = VOCABULARY.scales.map((scale) => scaleControl(scale, edits));
    const addFindings = () => {
      const text = [this.impression.input.value.trim(), page.now().wording.findings].filter(Boolean).join("\n");
      edits.type(this.impression.field, { text, value: text });
      this.impression.input.focus();
    };
    const copy = action(async () => {
      if (!(await edits.flush())) return toast("Not copied: something is not saved yet.", "error");
      await navigator.clipboard.writeText(page.now().wording.text).then(() => toast("Copied the report."), () => toast("The browser refused to copy.", "error"));
    });
    this.impression = textCard(
      "words", "impression", "Impression", edits, "textarea",
      { rows: 3, maxlength: VOCABULARY.impression_length, placeholder: "Stands first in the report" },
      h(
        ".actions",
        h("button.small", { onclick: addFindings }, "Insert the findings"),
        navigator.clipboard && h("button.small", { onclick: copy }, "Copy the report"),
      ),
    );
    this.outcome = textCard(
      "final", "outcome", "Outcome", edits, "input",
      { list: "outcomes", maxlength: 100, placeholder: "Final diagnosis or test result" },
      h("datalist", { id: "outcomes" }, OUTCOMES.map((value) => h("option", { value }))),
    );
    this.inputs = h("");
    this.left = h("span.chosen");
    this.published = fold(
      "published",
      ["Schuster's PCR models", this.left],
      h("p.muted.small", "A model enters the report once you have confirmed each of its inputs. The second adds fever and myalgia."),
      this.inputs,
    );
    this.element = h(
      "fieldset",
      { disabled: !page.now().mayRead },
      this.impression.element,
      card(
        "signs",
        ["CT signs", h("small", "click to confirm or change")],
        MAIN_SIGNS.map((name) => this.signs.get(name).element),
        fold("signs", `${this.signs.size - MAIN_SIGNS.length} more signs`, elements(this.signs, (name) => !MAIN_SIGNS.includes(name))),
      ),
      card("clinical", "Clinical", fold("clinical", "Symptoms and laboratory values", elements(this.clinical))),
      card("conclusion", ["If COVID-19 is the question", h("small", "optional")], this.scales.map((scale) => scale.element), this.published),
      this.outcome.element,
    );
    root.append(this.element);
    edits.addEventListener("change", () => this.show());
  }

  show() {
    const { report, wording } = this.page.now();
    if (!report) return;
    const { asked, to_confirm: left, key_slices: captions } = wording;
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
    for (const part of [...this.scales, this.impression, this.outcome]) part.show();
  }
}
