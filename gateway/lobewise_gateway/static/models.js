// The Models page: a site's outcomes, its fits, and every model's record and release.

import { action, call, get, keepFresh } from "./api.js";
import { ask, byId, h, meter, refill, table, toast } from "./dom.js";
import { joined, moment, pill } from "./format.js";
import { filledIn, takeOutcomes } from "./outcomes.js";
import { modelCard } from "./records.js";

const LISTED_OUTCOMES = 12;
const COUNTS_AS = new Map([[true, "positive"], [false, "negative"], [null, "neither"]]);

let site = new URLSearchParams(location.search).get("site");
let busy = false;
const opened = new Set();

const address = (path, parameters) => `/api/v1/${path}?${new URLSearchParams({ ...(site && { site }), ...parameters })}`;

/** An action that asks first. `question` gives the dialog's title, text, verb and kind. */
const decide = (question, method, path) =>
  action(async (subject) => {
    const target = path(subject);
    if (!(await ask(...question(subject)))) return;
    await call(method, target).finally(refresh);
  });

const release = decide(
  ({ wording: said }) => [
    `Release “${said.title}”?`,
    [
      `${said.auc} on ${said.patients}.`,
      `From now on, this site's reports give clinicians its probability of ${said.question}. You can undo this.`,
    ],
    "Release",
  ],
  "PUT",
  ({ id }) => address(`models/${id}/release`),
);

const undo = decide(
  ({ wording: said }) => [
    `Put “${said.title}” back on trial?`,
    ["New versions of reports will leave it out. Versions that hold it already stay as they are."],
    "Undo release",
    "danger",
  ],
  "DELETE",
  ({ id }) => address(`models/${id}/release`),
);

const discard = decide(
  ({ id }) => [`Discard fit ${id}?`, ["Its models and its report will be gone. The outcomes stay."], "Discard", "danger"],
  "DELETE",
  ({ id }) => `/api/v1/fits/${id}`,
);

function fitRow(fit) {
  const progress = {
    queued: pill("queued", "Waiting for the scheduler"),
    running: [h("span.muted.small", fit.stage), meter(["mild", fit.total && (100 * fit.done) / fit.total])],
    done: h("a", { href: `/api/v1/fits/${fit.id}/report.html`, target: "_blank" }, "Open its report"),
    failed: pill("failed"),
  };
  return h(
    ".fit",
    { "data-fit": fit.id },
    h("", `Fit ${fit.id}: ${fit.positive} versus ${fit.negative}`, h(".muted.small", joined(fit.actor, moment(fit.created_at))), fit.error && h(".error.small", fit.error)),
    progress[fit.state],
    h("button.small", { onclick: () => discard(fit) }, "Discard"),
  );
}

function meanings({ classes, meanings: all }, counts) {
  const names = { positive: classes.positive, negative: classes.negative, neither: "Neither: left out" };
  const choice = (outcome) => {
    const onchange = action(({ target }) =>
      call("PUT", address("outcomes/meaning"), { body: { ...classes, outcome, counts_as: target.value } }).finally(refresh),
    );
    const option = ([value, text]) => h("option", { value, selected: value === COUNTS_AS.get(all[outcome]) }, text);
    return h("select", { "aria-label": `${outcome} counts as`, onchange }, Object.entries(names).map(option));
  };
  const named = (meaning) => Object.keys(all).filter((outcome) => all[outcome] === meaning);
  const brief = [...COUNTS_AS].map(([meaning, word]) => {
    const some = named(meaning);
    return some.length > 0 && `${word}: ${some.slice(0, 4).join(", ")}${some.length > 4 ? ", …" : ""}`;
  });
  const key = JSON.stringify(classes);
  return h(
    "details",
    { open: opened.has(key), ontoggle: ({ target }) => (target.open ? opened.add(key) : opened.delete(key)) },
    h("summary", `Counted as ${joined(...brief)}`),
    h(".meanings.scroll", table(["Outcome", "Studies", "Counts as"], Object.keys(all).map((each) => [each, counts[each], choice(each)]))),
  );
}

/** Models that answer one question stand together, under what each outcome counts as. */
function questions({ questions: all, models, outcomes }) {
  const answering = ({ classes }) => models.filter((model) => JSON.stringify(model.classes) === JSON.stringify(classes));
  return all.map((question) => {
    const own = answering(question);
    return [
      h("h3", own[0].wording.question),
      Object.keys(outcomes).length > 0 && meanings(question, outcomes),
      h(".records", own.map((model) => modelCard(model, { release, undo }))),
    ];
  });
}

async function load() {
  const asked = site;
  const found = await get(address("models"));
  if (asked !== site) return;
  site = found.site;
  busy = found.waiting > 0 || found.fits.some(({ state }) => state === "queued" || state === "running");
  const outcomes = Object.entries(found.outcomes);
  const more = outcomes.length - LISTED_OUTCOMES;
  const parts = {
    site: found.sites.map((value) => h("option", { value, selected: value === site }, value)),
    state: found.waiting > 0 && pill("running", `Scoring: ${found.waiting} studies to go`),
    shortfalls: found.models.map((each) => each.shortfall && h("p", `The released “${each.wording.title}” falls short. ${each.shortfall}`)),
    counts: outcomes.length
      ? [outcomes.slice(0, LISTED_OUTCOMES).map(([name, count]) => pill("plain", `${name}: ${count}`)), more > 0 && `and ${more} more`]
      : h("span.muted", "None yet. Readers can also record one on a study's page."),
    known: outcomes.map(([value]) => h("option", { value })),
    fits: found.fits.map(fitRow),
    models: questions(found),
  };
  for (const [id, content] of Object.entries(parts)) refill(byId(id), content);
  byId("site").hidden = found.sites.length < 2;
}

const refresh = keepFresh(load, () => (busy ? 1000 : 15000));
const dropPreview = takeOutcomes(address, refresh);

byId("site").onchange = ({ target }) => {
  site = /** @type {HTMLSelectElement} */ (target).value;
  history.replaceState(null, "", `?${new URLSearchParams({ site })}`);
  dropPreview();
  refresh();
};

byId("fit").onsubmit = action(async (event) => {
  event.preventDefault();
  const { keep_back_percent: percent, ...classes } = filledIn(event.target);
  await call("POST", address("fits"), { body: { ...classes, keep_back_percent: Number(percent) } });
  toast("The fit has started. Its models will start on trial.");
  await refresh();
});
