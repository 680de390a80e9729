// Images that are held apart, and an operator's four ways to settle them.

import { h } from "./dom.js";
import { moment } from "./format.js";
import { asking, person } from "./identity.js";

/** `settle` takes a path and an action. */
export function conflictCard({ study_instance_uid: uid, site, details, held }, settle) {
  const [ours, theirs] = [person(details), person(held.details)];
  const images = `${held.instances} held ${held.instances === 1 ? "image" : "images"}`;
  const choice = (label, action, text, kind) =>
    asking(label, `${held.id} ${ours}`, `${label}?`, text, () => settle(`/api/v1/studies/${uid}/identity/${held.id}`, action), kind);
  const analysed = "If they hold a better series, it replaces the report.";
  return h(
    ".conflict",
    h("p", h("span.muted", "The study is of"), h("a", { href: `/studies/${uid}` }, ours)),
    h("p", h("span.muted", `${images} of`), h("span", theirs)),
    h("p.muted.small", h("span", "Sent by"), h("span", `${held.sender}, ${moment(held.at)}, at the site ${site}`)),
    h(
      "p",
      h("span.muted", "Two people"),
      h(
        ".choices",
        choice("Make a study of their own", "separate", [`The ${images} will be analysed for ${theirs}, under a new study UID.`, "No PACS knows that UID, so its results are not sent. The first study stays as it is."]),
        choice("Discard the held images", "discard", [`The ${images} of ${theirs} will be gone for good. The first study stays as it is.`], "danger"),
      ),
    ),
    h(
      "p",
      h("span.muted", "One person"),
      h(
        ".choices",
        choice("Join under the study's details", "join", [`The ${images} will be taken as those of ${ours}.`, analysed]),
        choice("Join under the held details", "adopt", [`The whole study will be taken as that of ${theirs}, as in a correction.`, analysed]),
      ),
    ),
  );
}
