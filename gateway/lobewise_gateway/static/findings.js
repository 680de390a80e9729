// The measurements of a report: burden, lobes, change and separate lesions.

import { h, meter, table } from "./dom.js";
import { day, joined, millilitres, number, percent, words } from "./format.js";
import { LOBES } from "./slices.js";

const LOBE_ORDER = ["right_upper", "right_middle", "right_lower", "left_upper", "left_lower"];
const LISTED_LESIONS = 50;

export const card = (id, title, ...content) => h("section.card", { id }, h("h2", title), content);

/** A part that starts closed. The page keeps those with the same key open when it redraws. */
export const fold = (key, summary, ...content) =>
  h("details", { "data-key": key }, h("summary", summary), content);

const figure = (value, unit, label) => h("", h("strong", value, h("small", unit)), h("span.muted.small", label));

function burdenMeter({ ground_glass_ml: glass, consolidation_ml: solid, volume_ml: whole, lesion_percent: share }) {
  if (share == null || !whole) return null;
  return meter(["ground-glass", (100 * glass) / whole], ["consolidation", (100 * solid) / whole]);
}

export function burdenCard(report) {
  const { lungs } = report;
  const row = (name, burden) => [
    name,
    h("td.number", burden.volume_ml ? millilitres(burden.volume_ml) : "none"),
    h("td.number", millilitres(burden.ground_glass_ml)),
    h("td.number", millilitres(burden.consolidation_ml)),
    h("td.number", percent(burden.lesion_percent), burdenMeter(burden)),
    h("td.number", number(burden.severity_score)),
  ];
  const headings = { Volume: "ml", GGO: "Ground glass, ml", "Cons.": "Consolidation, ml", Affected: null, Score: "0 to 5" };
  const dot = (lobe) => h("i.dot", { style: { background: LOBES[lobe] } });
  return card(
    "burden",
    ["Lesion burden", report.provenance.mask_corrected && h("small", "mask corrected by a reader")],
    h(
      ".figures",
      figure(number(lungs.lesion_percent, 1), "%", "of the lungs"),
      figure(millilitres(lungs.lesion_ml), "ml", "lesion volume"),
      figure(number(lungs.severity_score), "/ 25", "severity score"),
    ),
    table(
      ["Lobe (ml)", ...Object.entries(headings).map(([text, title]) => h("th.number", { title }, text))],
      [...LOBE_ORDER.map((lobe) => row([dot(lobe), words(lobe)], report.lobes[lobe])), row("Both lungs", lungs)],
    ),
    h("p.muted.small", report.not_assessed),
  );
}

export function changeCard({ change }) {
  if (!change) return null;
  const signed = (value, digits) => number(value, digits, "exceptZero");
  const { lungs, previous, study_instance_uid: uid } = change;
  const when = joined(day(change.performed_on), change.days != null && `${change.days} days before`);
  return card(
    "change",
    ["Since the previous study", h("small", h("a", { href: `/studies/${uid}` }, when || "open"))],
    h(
      ".figures.lesser",
      figure(signed(lungs.lesion_percent, 1), "points", `from ${percent(previous.lesion_percent)}`),
      figure(signed(lungs.lesion_ml), "ml", `from ${millilitres(previous.lesion_ml)} ml`),
      figure(signed(lungs.severity_score), "", `from a score of ${number(previous.severity_score)}`),
    ),
    change.caveats.map((caveat) => h("p.muted.small", caveat)),
    fold(
      "change",
      "By lobe",
      table(
        ["Lobe (ml)", ...["GGO", "Cons.", "Points"].map((text) => h("th.number", text))],
        LOBE_ORDER.map((lobe) => {
          const { ground_glass_ml: glass, consolidation_ml: solid, lesion_percent: points } = change.lobes[lobe];
          return [words(lobe), ...[signed(glass), signed(solid), signed(points, 1)].map((text) => h("td.number", text))];
        }),
      ),
    ),
  );
}

/** `edit` is null for someone who may not change the mask. */
export function lesionsCard(report, goTo, edit) {
  const row = (lesion) => [
    h("button.link", { onclick: () => goTo(lesion.point_mm) }, `${lesion.id}. ${words(lesion.lobe)}`),
    h("td.number", millilitres(lesion.volume_ml)),
    h("td.number", number(lesion.mean_hu)),
    h("td.number", edit && h("button.small", { onclick: () => edit.drop(lesion.point_mm) }, "Drop")),
  ];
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
  const { lesions } = report;
  return card(
    "lesions",
    "Lesions",
    lesions.length
      ? fold(
          "lesions",
          lesions.length > LISTED_LESIONS ? `The largest ${LISTED_LESIONS} of ${lesions.length}` : `${lesions.length} separate`,
          table(["Lobe", h("th.number", "ml"), h("th.number", "Mean HU"), ""], lesions.slice(0, LISTED_LESIONS).map(row)),
        )
      : h("p.muted", "None large enough to see."),
    edit && [
      h("p.muted.small", "Click a false lesion in the images to drop it, or give a SEG or NIfTI mask."),
      h("p", picker, h("button.small", { onclick: () => picker.click() }, "Upload a corrected mask")),
    ],
  );
}
