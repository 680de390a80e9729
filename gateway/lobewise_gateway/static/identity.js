// Whose study it is: what a reader or an operator must know or decide, above the images.

import { ask, h } from "./dom.js";
import { day, joined, moment } from "./format.js";

export const person = (details) =>
  joined(
    details.patient,
    details.patient_id ? `ID ${details.patient_id}${details.issuer && ` (${details.issuer})`}` : "no ID",
    details.sex,
    details.birth_date ? `born ${day(details.birth_date)}` : "no birth date",
    details.accession_number,
  );

/** A button that asks first. `key` keeps it from being taken for another that reads the same. */
export function asking(label, key, title, paragraphs, go, kind = "primary") {
  const onclick = async () => (await ask(title, paragraphs, label, kind)) && go();
  return h("button.small", { onclick, "data-key": key }, label);
}

const notice = (kind, text, ...buttons) => h(`.notice.${kind}`, h("span", text), buttons);

function held(identity, may) {
  return identity.others
    .filter((other) => other.standing === "held")
    .map((other) =>
      notice(
        "failed",
        `${other.sender} sent images of another patient under this study's UID: ${person(other.details)}. ` +
          "They are held apart. The report cannot be signed until an operator has settled this.",
        may.operate && h("a.button.small", { href: "/queue" }, "Settle"),
      ),
    );
}

function corrected(identity, may, send) {
  const former = identity.others.filter((other) => other.standing === "former");
  const restore = (other) =>
    may.operate &&
    asking(
      "Use the former details",
      other.id,
      "Undo the correction?",
      [`The study will belong to ${person(other.details)}.`, "Do this only if the PACS has them again."],
      () => send("POST", `identity/${other.id}`, { action: "adopt" }),
    );
  const last = former.findLast((other) => other.sender);
  return [
    identity.correction_pending && notice("failed", "The details have been corrected. This report and its files still have the former ones."),
    last && notice("note", `Details corrected by ${last.sender}, ${moment(last.at)}. Before: ${person(last.details)}.`, !last.came_again_at && restore(last)),
    former
      .filter((other) => other.came_again_at)
      .map((other) => notice("note", `A copy came under former details, ${moment(other.came_again_at)}, and changed nothing: ${person(other.details)}.`, restore(other))),
  ];
}

function unconfirmed({ unconfirmed: waiting, details }, may, send) {
  if (!waiting) return null;
  const values = waiting.wording.join("; ");
  const put = (confirm) => () => send("PUT", "unconfirmed", { confirm });
  return notice(
    "warning",
    `Entered under the former patient ID, and not used until confirmed: ${values}.`,
    may.read && [
      asking("Confirm", values, `Are these ${details.patient}'s?`, [values, "What has been entered since stays."], put(true)),
      asking("Discard", values, "Discard these values?", [values], put(false), "danger"),
    ],
  );
}

function priors({ priors: all, details, comparison_outdated: outdated }, may, send) {
  const name = (prior) => h("a", { href: `/studies/${prior.study_instance_uid}` }, `study of ${day(prior.details.study_date)}`);
  const decide = (prior, label, same) =>
    may.read &&
    asking(
      label,
      `${prior.study_instance_uid} ${prior.state}`,
      same ? "Is this the same patient?" : "Is this another patient?",
      [`This study: ${person(details)}`, `The earlier one: ${person(prior.details)}`, "The comparison follows, in a new preliminary version."],
      () => send("PUT", `priors/${prior.study_instance_uid}`, { same_patient: same }),
    );
  const lines = {
    offered: (prior) =>
      notice(
        "warning",
        ["The ", name(prior), ` may be this patient's: ${person(prior.details)}. Not compared, since ${prior.doubts.join(" and ")}.`],
        decide(prior, "Same patient", true),
        decide(prior, "Another patient", false),
      ),
    accepted: (prior) => notice("note", ["A reader took the ", name(prior), " as this patient's."], decide(prior, "Another patient", false)),
    rejected: (prior) => notice("note", ["A reader took the ", name(prior), " as another patient's."], decide(prior, "Same patient", true)),
  };
  // Those before the study that is compared would change nothing.
  const used = all.findIndex((prior) => prior.compared);
  const update = h("button.small", { onclick: () => send("POST", "comparison") }, "Update in a new version");
  return [
    all.slice(0, used < 0 ? undefined : used + 1).filter((prior) => prior.state in lines).slice(0, 3).map((prior) => lines[prior.state](prior)),
    outdated && notice("warning", "The earlier studies have changed since this comparison was made.", may.read && update),
  ];
}

/** `may` is {read, operate}. `send` takes a method, a route below the study's and a body. */
export const identityNotices = (identity, may, send) => [held, unconfirmed, priors, corrected].map((part) => part(identity, may, send));
