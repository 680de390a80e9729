// The measurements of a report: burden, lobes, change and separate lesions.

import { h, meter, table, toast } from "./dom.js";
import { trendChart } from "./trend.js";
import { LOBES } from "./voxels.js";

const LEADING = ["lesion_percent", "lesion_ml", "severity_score"];
const CHANGES = ["ground_glass_ml", "consolidation_ml", "lesion_percent"];

export const card = (id, title, ...content) => h("section.card", { id }, h("h2", title), content);

/** A part that starts closed. The page keeps those with the same key open when it redraws. */
export const fold = (key, summary, ...content) =>
  h("details", { "data-key": key }, h("summary", summary), content);

const figure = ({ number, suffix }, label) => h("", h("strong", number, h("small", suffix)), h("span.muted.small", label));

/** `cell(row, field)` gives what stands under each column. */
function figureTable({ title, columns, rows }, cell, { unitOf = (column) => column.unit, labelOf = (row) => row.label } = {}) {
  const heading = (column) => h("th.number", { title: column.heading }, column.brief, h("small", unitOf(column)));
  const name = (row) => h(row.total ? "td.total" : "td", row.rgb && h("i.dot", { style: { background: `rgb(${row.rgb})` } }), labelOf(row));
  return table(
    [title, ...columns.map(heading)],
    rows.map((row) => [name(row), ...columns.map(({ field }) => h("td.number", cell(row, field)))]),
  );
}

function amount({ cells, shares: [glass, solid] }, field) {
  const bar = field === "lesion_percent" && glass != null;
  return [cells[field], bar && meter(["ground-glass", 100 * glass], ["consolidation", 100 * solid])];
}

const measured = (each, options) => [each.rows.length > 0 && figureTable(each, amount, options), each.note && h("p.muted.small", each.note)];

export function findingsCard(_, { findings, not_assessed: notAssessed }) {
  const copy = () =>
    navigator.clipboard.writeText(findings).then(() => toast("Copied the findings."), () => toast("The browser refused to copy.", "error"));
  return card(
    "dictation",
    ["Findings", navigator.clipboard && h("button.link", { onclick: copy }, "Copy")],
    h("p", findings),
    h("p.muted.small", notAssessed),
  );
}

export function burdenCard(report, { headline, tables: { burden, pleura, ...others } }, goToLobe) {
  const labelOf = ({ label }) => {
    const lobe = LOBES.find((each) => each.label === `${label} lobe`);
    return lobe && report.lobes[lobe.key].volume_ml > 0 ? h("button.link", { onclick: () => goToLobe(lobe.key) }, label) : label;
  };
  return card(
    "burden",
    ["Lesion burden", report.provenance.mask_corrected && h("small", "mask corrected by a reader")],
    h(".figures", LEADING.map((field) => figure(headline[field].value, headline[field].label))),
    measured(burden, { labelOf }),
    measured(pleura),
    Object.entries(others).map(([key, each]) => (each.rows.length > 0 ? fold(key, each.title, measured(each)) : measured(each))),
  );
}

const changes = (each) => figureTable(each, (row, field) => row.changes[field], { unitOf: (column) => column.change_unit });

export function changeCard({ change }, { headline, tables: { burden, pleura }, previous_study: when, trend }) {
  if (!change) return null;
  const given = LEADING.map((field) => headline[field]).filter((each) => each.change);
  const columns = burden.columns.filter(({ field }) => CHANGES.includes(field));
  return card(
    "change",
    ["Since the previous study", h("small", h("a", { href: `/studies/${change.study_instance_uid}` }, when || "open"))],
    h(".figures.lesser", given.map((each) => figure(each.change, ["from ", each.previous.number, each.previous.suffix]))),
    trendChart(trend),
    change.caveats.map((caveat) => h("p.muted.small", caveat)),
    given.length > 0 &&
      fold("change", "By lobe and side", changes({ ...burden, columns }), change.pleura && changes(pleura)),
  );
}

/** `edit` is null for someone who may not change the mask. */
export function lesionsCard(report, { lesions, lesion_count: count }, goTo, edit) {
  const row = (lesion, index) => {
    const point = report.lesions[index].point_mm;
    return [
      [h("button.link", { onclick: () => goTo(point) }, lesion.name), h(".muted.small", lesion.shares)],
      h("td.number", lesion.volume_ml),
      h("td.number", lesion.mean_hu),
      h("td.number", edit && h("button.small", { onclick: () => edit.drop(point) }, "Drop")),
    ];
  };
  const picker = h("input", {
    id: "mask",
    type: "file",
    hidden: true,
    onchange: ({ target }) => {
      const [file] = target.files;
      target.value = "";
      if (file) edit.upload(file);
    },
  });
  return card(
    "lesions",
    "Lesions",
    lesions.length
      ? fold("lesions", count, table(["Mostly in", h("th.number", "ml"), h("th.number", "Mean HU"), ""], lesions.map(row)))
      : h("p.muted", "None large enough to see."),
    edit && [
      h("p.muted.small", "Click a lesion in the images to drop or relabel it, use the brush, or give a SEG or NIfTI mask."),
      h("p", picker, h("button.small", { onclick: () => picker.click() }, "Upload a corrected mask")),
    ],
  );
}
