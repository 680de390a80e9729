import { get, keepFresh } from "./api.js";
import { byId, h, meter, refill } from "./dom.js";
import { day, joined, moment, statePills } from "./format.js";

const form = byId("filters");
// The search stays out of the address, which would put patients' names in the browser's history.
const remembered = JSON.parse(sessionStorage.getItem("worklist") ?? "{}");
for (const [name, value] of Object.entries(remembered)) form.elements[name].value = value;

let cursors = []; // One for each page after the first, up to this one.
let next = null;
let newest = 0;

function row(study) {
  const address = `/studies/${study.study_instance_uid}`;
  const severity = study.wording.severity_score;
  const twoLines = (first, second) => h("td", h("", first), h(".muted.small", second));
  const open = (event) => event.target.closest("a") || location.assign(address);
  return h(
    "tr",
    { onclick: open },
    twoLines(
      h("a", { href: address }, study.wording.patient),
      joined(study.patient_id, study.sex, day(study.birth_date)),
    ),
    twoLines(study.description || "CT", joined(study.accession_number, day(study.study_date))),
    h("td", study.site),
    h("td", moment(study.received_at)),
    h("td", burden(study)),
    h("td.number", severity && [severity.number, h("span.muted", severity.suffix)]),
    twoLines(statePills(study), study.reason),
    h("td", study.outcome),
  );
}

function burden({ lesion_percent: share, wording }) {
  if (share == null) return null;
  const grade = share < 25 ? "mild" : share < 50 ? "moderate" : "severe";
  return h(".amount", h("span.number", wording.lesion_percent), meter([grade, share]));
}

async function load() {
  const filters = Object.fromEntries(new FormData(form));
  // A back-fill would bury the day's work, so fetched studies show only in a search.
  const query = Object.entries({ ...filters, fetched: !filters.search && "false", cursor: cursors.at(-1) }).filter(([, value]) => value);
  const ticket = ++newest;
  const page = await get(`/api/v1/studies?${new URLSearchParams(query)}`);
  if (ticket !== newest) return;
  sessionStorage.setItem("worklist", JSON.stringify(filters));
  next = page.next;
  refill(byId("studies"), page.items.map(row));
  byId("empty").hidden = page.items.length > 0;
  byId("empty").textContent =
    filters.search || filters.status
      ? "No study matches."
      : "No studies yet. They appear here as soon as a PACS sends them.";
  byId("previous").hidden = !cursors.length;
  byId("next").hidden = !next;
}

const refresh = keepFresh(load, () => 3000);

function turnTo(pages) {
  cursors = pages;
  next = null;
  scrollTo(0, 0);
  refresh();
}

let typing;
form.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => turnTo([]), 200);
};
form.onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => turnTo(cursors.slice(0, -1));
byId("next").onclick = () => next && turnTo([...cursors, next]);
