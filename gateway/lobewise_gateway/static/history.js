// Where a report came from and went: series, versions, deliveries and the journal.

import { action, get } from "./api.js";
import { fill, h } from "./dom.js";
import { fold } from "./findings.js";
import { joined, moment, pill, words } from "./format.js";

const entry = (title, detail, extra) => h(".entry", h("", h("", title), h(".muted.small", detail)), extra);

/** @typedef {{version: number, changes: string[], restorable: boolean}} Changes */

/** What each version changed, as of the last one. It is fetched only when someone looks. @type {Changes[]} */
let known = [];

/** @param {any} study @param {string} address @param {false | ((version: number) => void)} restore */
function versionsFold(study, address, restore) {
  const list = h("");
  const row = (/** @type {any} */ each) => {
    const { changes = [], restorable = false } = known.find(({ version }) => version === each.version) ?? {};
    return entry(
      [`${each.version}. ${words(each.cause)} `, each.verified && pill("verified")],
      [joined(each.author ?? "Automatic", moment(each.created_at)), h("ul.changes", changes.map((line) => h("li", line)))],
      [
        restore && restorable && known.length === study.versions.length && h("button.small", { onclick: () => restore(each.version) }, "Restore masks"),
        h("a", { href: `${address}/report.pdf?version=${each.version}` }, "PDF"),
      ],
    );
  };
  const draw = () => fill(list, study.versions.toReversed().map(row));
  const part = fold("versions", `Versions (${study.versions.length})`, draw());
  part.ontoggle = action(async () => {
    if (!part.hasAttribute("open") || known.length === study.versions.length) return;
    known = (await get(`${address}/history`)).versions;
    draw();
  });
  return part;
}

/** `replay` and `restore` are false for someone who may not send a result again, or change the masks. */
export function historyFolds(study, address, replay, restore) {
  const series = study.series.map((each) =>
    entry(
      joined(each.description || "No description", each.modality, `${each.instances} instances`),
      each.reason,
      each.used && pill("verified", "Used"),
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
  const list = (name, entries) => entries.length > 0 && fold(name, `${words(name)} (${entries.length})`, entries);
  return [
    list("series", series),
    study.versions.length > 0 && versionsFold(study, address, restore),
    list("deliveries", deliveries),
    list("journal", journal),
  ];
}
