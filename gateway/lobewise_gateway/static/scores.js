// The diagnostic scores, each with its grounds and the share of each term.

import { h } from "./dom.js";
import { card, fold } from "./findings.js";
import { joined } from "./format.js";

const at = (fraction) => `${100 * fraction}%`;

/** The probability as a mark on a line, over the range that unknown inputs leave open. */
function gauge({ cutoff }, said) {
  const [low, probability, high] = said.gauge;
  return h(
    ".gauge",
    h("i.range", { style: { left: at(low), width: at(high - low) } }),
    cutoff != null && h("i.cutoff", { style: { left: at(cutoff) }, title: said.cutoff }),
    h("i.mark", { style: { left: at(probability) } }),
  );
}

function terms(score, said) {
  const largest = Math.max(...score.terms.map((term) => term.share)) || 1;
  const row = (term) => {
    const { value, log_odds: odds, share } = said.terms[score.terms.indexOf(term)];
    const side = term.log_odds < 0 ? "right" : "left";
    const bar = h(`i.${term.log_odds < 0 ? "against" : "for"}`, {
      style: { [side]: "50%", width: at(term.share / largest / 2), opacity: term.known ? 1 : 0.45 },
    });
    return [
      h("span.name", { title: term.label }, term.label, " ", h("span.muted", value)),
      h(".swing", { title: odds }, bar),
      h("span.number", share),
    ];
  };
  const heading = [h("span.muted", "Term"), h("span.muted.centred", "against · for"), h("span.muted", "Share")];
  return h(".terms", heading, score.terms.toSorted((a, b) => b.share - a.share).map(row));
}

/** What must be read with the probability is in the summary, and so is never folded away. */
function entry([name, score, said]) {
  const summary = [
    h(".line", h("span", said.title), said.range && h("span.muted.small", said.range), h("strong", said.probability)),
    gauge(score, said),
    said.verdict && h("p.verdict", said.verdict),
    said.caution && h("p.caution.small", said.caution),
    h("p.muted.small", joined(...said.details)),
  ];
  const grounds = said.grounds.map((line) => h("p.muted.small", line));
  return h(".score", { "data-score": name }, fold(name, summary, score.terms.length > 0 && terms(score, said), grounds));
}

const byQuestion = (named) =>
  [...Map.groupBy(named, ([, , said]) => said.question)].map(([heading, group]) => [h("h3", heading), group.map(entry)]);

const byReason = (named) => [...Map.groupBy(named, ([, , said]) => said.reason)];

/** Only scores with grounds stand in the open. */
export function scoresCard({ scores }, wording) {
  const named = Object.entries(scores).map(([name, score]) => [name, score, wording.scores[name]]);
  const { given = [], trial = [], withheld = [] } = Object.groupBy(named, ([, , said]) =>
    said.on_trial ? "trial" : said.probability ? "given" : "withheld",
  );
  const onTrial = byReason(trial).map(([reason, group]) => [h("p.caution.small", reason), byQuestion(group)]);
  const unscored = byReason(withheld).map(([reason, group]) =>
    h("p", group.map(([, , said]) => said.title).join(", "), h(".muted.small", reason)),
  );
  return card(
    "scores",
    ["Scores", h("small", given.length > 0 ? "open one for its terms and cohort" : "none in the report")],
    byQuestion(given),
    trial.length > 0 && fold("trial", `${trial.length} on trial: not for clinical use`, onTrial),
    withheld.length > 0 && fold("unscored", `${withheld.length} not scored`, unscored),
  );
}
