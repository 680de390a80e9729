// One model's record on the site's outcomes: its figures, its curves, and what may be done with it.

import { h, svg } from "./dom.js";
import { joined, moment, pill } from "./format.js";

const SIDE = 140;
const STANDINGS = {
  trial: ["preliminary", "On trial"],
  needs_confirmation: ["preliminary", "On trial until confirmed"],
  released: ["verified", "Released"],
  installed: ["verified", "Installed"],
};

/** A line in the unit square, with the diagonal. */
function curve(title, [across, up], xs, ys, dots = false) {
  const points = xs.map((x, index) => [x * SIDE, (1 - ys[index]) * SIDE]);
  const text = (x, y, words, turn = 0) => svg("text", { transform: `translate(${x} ${y}) rotate(${turn})` }, words);
  return svg(
    "svg",
    { viewBox: `-20 -16 ${SIDE + 28} ${SIDE + 34}`, role: "img", "aria-label": title },
    svg("rect", { width: SIDE, height: SIDE }),
    svg("line", { x1: 0, y1: SIDE, x2: SIDE, y2: 0 }),
    svg("polyline", { points: points.join(" ") }),
    dots && points.map(([cx, cy]) => svg("circle", { cx, cy, r: 3 })),
    [text(SIDE / 2, -6, title), text(SIDE / 2, SIDE + 13, across), text(-7, SIDE / 2, up, -90)],
    [text(-7, SIDE + 12, "0"), text(SIDE, SIDE + 12, "1"), text(-8, 6, "1")],
  );
}

function curves({ roc, calibration }) {
  return h(
    ".curves",
    curve("ROC", ["1 − specificity", "Sensitivity"], roc.false_positive_rate, roc.sensitivity),
    curve("Calibration", ["Predicted", "Observed"], calibration.predicted, calibration.observed, true),
  );
}

function decision(model, { release, undo }) {
  if (model.release) {
    const by = joined(`Released by ${model.release.actor}`, moment(model.release.at));
    return [h("span.muted.small", by), h("button.small.danger", { onclick: () => undo(model) }, "Undo release")];
  }
  const button = h("button.small.primary", { disabled: Boolean(model.refusal), onclick: () => release(model) }, "Release");
  return [h("span.muted.small", model.refusal ?? "Its record allows a release."), model.standing === "trial" && button];
}

export function modelCard(model, actions) {
  const { title, patients, auc, remarks } = model.wording;
  return h(
    "article.card.model",
    { "data-model": model.id },
    h("h4", title, h("small", model.fit_id ? `fit ${model.fit_id}` : model.origin), pill(...STANDINGS[model.standing])),
    h("p", h("strong", auc ?? "No AUC yet"), h("span.muted", ` on ${patients}`)),
    model.shortfall && h("p.error", model.shortfall),
    model.record.roc && curves(model.record),
    remarks.map((remark) => h("p.muted.small", remark)),
    !model.in_reports && h("p.muted.small", "Reports hold another model under this name."),
    h(".decision", decision(model, actions)),
  );
}
