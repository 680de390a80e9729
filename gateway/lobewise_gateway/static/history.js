// Where a report came from and went: series, versions, deliveries and the journal.

import { h } from "./dom.js";
import { fold } from "./findings.js";
import { joined, moment, pill, words } from "./format.js";

const entry = (title, detail, extra) => h(".entry", h("", h("", title), h(".muted.small", detail)), extra);

/** `replay` is null for someone who may not send a result again. */
export function historyFolds(study, address, replay) {
  const series = study.series.map((each) =>
    entry(
      joined(each.description || "No description", each.modality, `${each.instances} instances`),
      each.reason,
      each.used && pill("verified", "Used"),
    ),
  );
  const versions = study.versions.toReversed().map((each) =>
    entry(
      [`${each.version}. ${words(each.cause)} `, each.verified && pill("verified")],
      joined(each.author ?? "Automatic", moment(each.created_at)),
      h("a", { href: `${address}/report.pdf?version=${each.version}` }, "PDF"),
    ),
  );
  const deliveries = study.deliveries.toReversed().map((each) =>
    entry(
      [`Version ${each.version} to ${each.destination} `, pill(each.state)],
      each.delivered_at ? moment(each.delivered_at) : each.error,
      replay && h("button.small", { onclick: () => replay(each.id) }, "Replay"),
    ),
  );
  const journal = study.events.toReversed().map((each) => entry(each.detail, joined(each.actor, moment(each.at))));
  return Object.entries({ series, versions, deliveries, journal }).map(
    ([name, entries]) => entries.length > 0 && fold(name, `${words(name)} (${entries.length})`, entries),
  );
}
