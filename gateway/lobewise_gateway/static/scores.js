// The diagnostic scores, each with its grounds and the share of each term.

import { h } from "./dom.js";
import { card, fold } from "./findings.js";
import { chance, joined, midSentence, number, words } from "./format.js";
import { VOCABULARY, labelOf } from "./vocabulary.js";

const FIRST = ["pcr_radiological", "pcr_clinical", "tree_radiological", "tree_clinical"];

const at = (fraction) => `${100 * fraction}%`;

/** The probability as a mark on a line, over the range that unknown inputs leave open. */
function gauge({ probability, range, cutoff }) {
  const [low, high] = range ?? [probability, probability];
  return h(
    ".gauge",
    h("i.range", { style: { left: at(low), width: at(high - low) } }),
    cutoff != null && h("i.cutoff", { style: { left: at(cutoff) }, title: `Cut-off ${chance(cutoff)}` }),
    h("i.mark", { style: { left: at(probability) } }),
  );
}

function termValue({ known, value }) {
  if (!known) return "unknown";
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "number" ? Number(value.toPrecision(3)) : words(value ?? "").toLowerCase();
}

function terms(score) {
  const largest = Math.max(...score.terms.map((term) => term.share)) || 1;
  const row = (term) => {
    const side = term.log_odds < 0 ? "right" : "left";
    const bar = h(`i.${term.log_odds < 0 ? "against" : "for"}`, {
      style: { [side]: "50%", width: at(term.share / largest / 2), opacity: term.known ? 1 : 0.45 },
    });
    return [
      h("span.name", { title: term.label }, term.label, " ", h("span.muted", termValue(term))),
      h(".swing", { title: `${number(term.log_odds, 2, "exceptZero")} in log-odds` }, bar),
      h("span.number", `${Math.round(100 * term.share)}%`),
    ];
  };
  const heading = [h("span.muted", "Term"), h("span.muted.centred", "against · for"), h("span.muted", "Share")];
  return h(".terms", heading, score.terms.toSorted((a, b) => b.share - a.share).map(row));
}

function grounds({ cohort, validation, notes, path }) {
  const lines = [
    path.join(" → "),
    ...notes,
    cohort && `Fitted on: ${cohort}`,
    validation?.method,
    ...(validation?.notes ?? []),
  ];
  return lines.map((line) => line && h("p.muted.small", line));
}

/** What must be read with the probability, and so is never folded away. */
function essentials({ radscore, validation, prevalence }) {
  const interval = validation?.auc_interval?.map((auc) => number(auc, 2)).join(" to ");
  return [
    radscore != null && `Radscore ${number(radscore, 2)}`,
    validation?.auc != null && `AUC ${number(validation.auc, 2)}${interval ? ` (${interval})` : ""}`,
    prevalence != null && `At ${Number((100 * prevalence).toPrecision(2))}% prevalence`,
  ];
}

function entry(name, score) {
  const title = h("span", VOCABULARY.score_titles[name]);
  const open = score.range && chance(score.range[0]) !== chance(score.range[1]);
  const ask = open && score.ask_next && `Check ${midSentence(labelOf(score.ask_next))}`;
  const summary = [
    h(".line", title, open && h("span.muted.small", score.range.map(chance).join(" to ")), h("strong", chance(score.probability))),
    gauge(score),
    score.verdict && h("p.verdict", `Favours ${score.verdict}`),
    score.outside_range.length > 0 && h("p.caution.small", "Far outside the fitted range: unreliable."),
    h("p.muted.small", joined(...essentials(score), ask)),
  ];
  return h(".score", { "data-score": name }, fold(name, summary, score.terms.length > 0 && terms(score), grounds(score)));
}

/** The two diagnoses that a score separates. */
function question([, { classes, reference }]) {
  return joined(`${classes.positive} versus ${classes.negative}`, reference && "research score");
}

export function scoresCard({ scores }) {
  const named = Object.entries(scores).sort(([a], [b]) => FIRST.includes(b) - FIRST.includes(a));
  const given = named.filter(([, score]) => score.probability != null);
  const withheld = named.filter(([, score]) => score.probability == null);
  return card(
    "scores",
    ["Scores", given.length > 0 && h("small", "open one for its terms and cohort")],
    [...Map.groupBy(given, question)].map(([heading, group]) => [h("h3", heading), group.map((each) => entry(...each))]),
    withheld.length > 0 && h("h3", "Not scored"),
    [...Map.groupBy(withheld, ([, score]) => score.reason)].map(([reason, group]) =>
      h("p", group.map(([name]) => VOCABULARY.score_titles[name]).join(", "), h(".muted.small", reason)),
    ),
  );
}
