// The study page: keeps one study and its report fresh, and sends what the reader does.

import { Problem, action, call, get, hasRole, keepFresh } from "./api.js";
import { ask, byId, fill, h, refill, toast } from "./dom.js";
import { Edits } from "./edits.js";
import { burdenCard, card, changeCard, findingsCard, lesionsCard } from "./findings.js";
import { day, isPending, joined, moment, statePills } from "./format.js";
import { historyFolds } from "./history.js";
import { identityNotices } from "./identity.js";
import { maskActions } from "./masks.js";
import { presence } from "./presence.js";
import { ReadingForm } from "./reading.js";
import { scoresCard } from "./scores.js";
import { Signing } from "./signing.js";
import { Viewer } from "./viewer.js";
import { VOCABULARY } from "./vocabulary.js";

const ADDRESS = `/api/v1/studies/${byId("banner").dataset.uid}`;
const DOWNLOADS = [...VOCABULARY.downloads, ["JSON", "report"]];

let study = null;
let report = null;
let wording = null; // The report's figures and caveats, as the server words them.
let etag = null;
let surprises = 0; // How often the report has changed other than by this page's own requests.
let lastRequest = Promise.resolve();

const editable = () => Boolean(hasRole("reader") && report && !report.update_pending && !study?.images_removed_at);

/** Requests run one after another, so each can build on the answer to the one before. */
function inTurn(request) {
  const result = lastRequest.then(request);
  lastRequest = result.catch(() => {});
  return result;
}

/** `own` follows a change from this page. `always` draws even a report that has not changed. */
async function load({ own = false, always = own } = {}) {
  let response = null;
  try {
    response = await call("GET", `${ADDRESS}/report`, { headers: etag && !always && { "If-None-Match": etag } });
  } catch (error) {
    if (![404, 422].includes(error.status)) throw error;
  }
  if (response?.status === 304) return;
  const fresh = response?.status === 200 ? await response.json() : null;
  const unlessGone = (path) => get(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  const [details, said] = await Promise.all([unlessGone(ADDRESS), fresh && unlessGone(`${ADDRESS}/wording?version=${fresh.version}`)]);
  if (report && fresh && !own && (fresh.version !== report.version || details?.outcome !== study.outcome)) {
    surprises += 1;
    const last = details?.versions.at(-1);
    if (fresh.version !== report.version) toast(joined(`Now version ${fresh.version}: ${last?.cause}`, last?.author));
  }
  const same = !fresh && !report && JSON.stringify(details) === JSON.stringify(study) && study;
  [study, report, wording] = [details, said && fresh, said];
  if (!same) await draw();
  etag = fresh && response.headers.get("ETag"); // Last, so that a drawing that failed is tried again.
}

/** What the reader has before their eyes now. A change based on it fails if that is stale. */
const sight = () => ({ etag, surprises });

async function send(method, route, body, seen = sight()) {
  const headers = { "If-Match": seen.surprises === surprises ? etag : seen.etag };
  let answer;
  try {
    answer = await (await call(method, `${ADDRESS}/${route}`, { body, headers })).json();
  } catch (error) {
    await load({ always: true }).catch(() => {});
    if (error.status !== 412) throw error;
    throw new Problem(412, "The report changed meanwhile. Check it, then try again.");
  }
  await load({ own: true }).catch((error) => error instanceof Problem || Promise.reject(error));
  // Someone else may write between that answer and this look.
  if (report?.version !== answer.version) surprises += 1;
  return answer;
}

/** Resolves to true if the change was taken. */
function change(method, route, body, seen = sight()) {
  const unsaved = (error) => Promise.reject(error.status === 412 ? new Problem(412, `Not saved. ${error.message}`) : error);
  return action(() => inTurn(() => send(method, route, body, seen)).then(() => true, unsaved))();
}

function post(path) {
  return action(async () => {
    await call("POST", path);
    await inTurn(() => load({ always: true }));
  })();
}

const erase = action(async () => {
  const text = "Its images, reports and pending deliveries will be gone for good. The audit trail stays.";
  const held = study.held && "So will the other patient's images that are held under it. Settle those first to keep them.";
  if (await ask(`Erase the study of ${study.wording.patient}?`, [text, held], "Erase", "danger")) {
    const response = await call("DELETE", ADDRESS);
    if (response.status === 200) {
      const { quoted_by: signed } = await response.json();
      const names = signed.map((each) => `${each.accession_number || each.study_instance_uid}, version ${each.version}`);
      await ask("Erased", ["These signed reports were compared with it, and keep its figures:", ...names], "OK");
    }
    location.assign("/");
  }
});

async function runAgain() {
  const seen = sight();
  const text = "The report is signed. A preliminary version will follow it, to the PACS too, and will need signing.";
  if (study.report_status !== "verified") await post(`${ADDRESS}/retry`);
  else if (await ask("Run the study again?", [text], "Run again")) await change("POST", "retry", undefined, seen);
}

/** Other studies and senders change this with no new version, so it has a poll of its own. */
async function loadIdentity() {
  const identity = study && (await get(`${ADDRESS}/identity`).catch((error) => (error.status === 404 ? null : Promise.reject(error))));
  const may = { read: hasRole("reader"), operate: hasRole("operator") };
  refill(byId("identity"), identity && identityNotices(identity, may, change));
}

function siteViewerLink() {
  const values = { study_uid: study.study_instance_uid, accession_number: study.accession_number, patient_id: study.patient_id };
  const template = VOCABULARY.viewer_url ?? "";
  // With a value left empty, the other viewer might open any patient.
  if (!template || Object.entries(values).some(([name, value]) => !value && template.includes(`{${name}}`))) return null;
  const href = template.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(values[name]));
  return h("a.button.small", { href, target: "_blank", rel: "noreferrer" }, "Site viewer");
}

function banner() {
  const signature = report?.verification;
  const file = ([label, name]) =>
    h("a.button.small", { href: `${ADDRESS}/${name}?version=${report.version}`, download: "" }, label);
  return [
    h(
      ".identity",
      h("h1", study.wording.patient),
      h("p.muted", joined(study.patient_id, study.sex, wording?.age, day(study.birth_date))),
    ),
    h(
      ".identity",
      h("p", joined(study.description || "CT", day(study.study_date))),
      h("p.muted", joined(study.accession_number, study.site, wording?.series, report?.series.contrast && "contrast")),
    ),
    h(
      ".state",
      h("p", statePills(study)),
      report && h("p.muted.small", joined(`Version ${report.version}`, signature?.name, moment(signature?.at ?? report.created_at))),
    ),
    report && h(".downloads", siteViewerLink(), DOWNLOADS.map(file)),
  ];
}

function alerts() {
  const signed = study.verified_version;
  const signedCopy = h("a", { href: `${ADDRESS}/report.pdf?version=${signed}` }, `version ${signed}`);
  return [
    report.update_pending && h("p.working", "The study is being looked at again. This is the last report."),
    report.update_error && h("p.failed", `The last rerun gave no new report: ${report.update_error}`),
    signed && signed < report.version && h("p", "Changed since ", signedCopy, " was signed."),
    wording.cautions.map((caution) => h("p", caution)),
  ];
}

function historyCard() {
  const operator = hasRole("operator");
  const replay = operator && ((id) => post(`/api/v1/deliveries/${id}/replay`));
  const button = (label, verb) => h("button.small", { onclick: () => post(`${ADDRESS}/${verb}`) }, label);
  return card(
    "history",
    "History",
    historyFolds(study, ADDRESS, replay, editable() && masks.restore),
    h(
      ".actions",
      isPending(study) ? button("Move to the front", "expedite") : operator && h("button.small", { onclick: runAgain }, "Run again"),
      operator && h("button.small.danger", { onclick: erase }, "Erase study"),
    ),
  );
}

function withoutReport() {
  if (!study) return h("p.card.empty", "There is no such study. If it is on its way, it will appear here.");
  const waiting = { receiving: "Receiving images…", queued: "Waiting for a worker…", running: "Analysing…" };
  return [h("p.card.empty", waiting[study.status] ?? `No report. ${study.reason ?? ""}`), historyCard()];
}

async function draw() {
  const open = new Set([...document.querySelectorAll("details")].filter((part) => part.open).map((part) => part.dataset.key));
  if (!report) open.add("series").add("journal");
  const ready = Boolean(study && report);
  byId("workspace").hidden = !ready;
  byId("no-report").hidden = ready;
  refill(about, study && banner());
  signing.show();
  fill(byId("alerts"), ready && alerts());
  fill(byId("no-report"), !ready && withoutReport());
  if (ready) {
    fill(
      byId("findings"),
      findingsCard(report, wording),
      burdenCard(report, wording, (key) => viewer.goToLobe(key)),
      lesionsCard(report, wording, goTo, editable() && masks),
      [changeCard, scoresCard].map((make) => make(report, wording)),
      historyCard(),
    );
    form.show();
  }
  for (const part of document.querySelectorAll("details")) part.open = open.has(part.dataset.key);
  await loadIdentity();
  if (ready) await viewer.show(report, wording, editable());
}

const goTo = (point) => viewer.goTo(point);
const masks = maskActions(ADDRESS, change, sight, goTo);
const viewer = new Viewer(`${ADDRESS}/view`, masks);
const page = {
  now: () => ({ study, report, wording, mayRead: hasRole("reader") }),
  hasStrokes: () => viewer.brush.unsaved,
  sight,
  inTurn,
  put: (route, body) => send("PUT", route, body),
  verify: (seen) => inTurn(() => send("POST", "verify", undefined, seen)),
};
const edits = new Edits(ADDRESS, page);
const form = new ReadingForm(byId("reading"), page, edits, goTo);
const signing = new Signing(page, edits);
const about = h("", { id: "about" });
byId("banner").append(about, presence(ADDRESS), signing.element);
byId("banner").after(signing.notices);
keepFresh(() => inTurn(() => load()).then(() => edits.flush()), () => (study && isPending(study) ? 700 : 2500));
keepFresh(() => inTurn(loadIdentity), () => 10000);
