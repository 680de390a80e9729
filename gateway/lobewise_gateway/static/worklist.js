import { keepFresh } from "./api.js";
import { byId, h, meter, refill } from "./dom.js";
import { day, joined, moment, pill, statePills } from "./format.js";
import { remember } from "./session.js";
import { lastPlace, listStudies } from "./worklist-query.js";

const form = /** @type {HTMLFormElement} */ (byId("filters"));
const search = form.querySelector("input");
const place = lastPlace();
for (const [name, value] of Object.entries(place.filters)) if (form.elements[name]) form.elements[name].value = value;

let cursors = place.cursors; // One for each page after the first, up to this one.
let opened = place.opened; // The link to give the focus back to.
let next = null;
let newest = 0;

const links = () => [...byId("studies").querySelectorAll("a")];
const filters = () => Object.fromEntries(new FormData(form));

function row(study) {
  const address = `/studies/${study.study_instance_uid}`;
  const severity = study.wording.severity_score;
  const twoLines = (first, second) => h("td", h("", first), h(".muted.small", second));
  const open = (event) => {
    remember("worklist", { filters: filters(), cursors, opened: address });
    if (!event.target.closest("a")) location.assign(address);
  };
  return h(
    "tr",
    { onclick: open },
    twoLines(
      h("a", { href: address }, study.wording.patient),
      joined(study.patient_id, study.sex, day(study.birth_date)),
    ),
    twoLines(study.description || "CT", joined(study.accession_number, day(study.study_date))),
    h("td.wide", study.site),
    h("td.wide", moment(study.received_at)),
    h("td", burden(study)),
    h("td.number", severity && [severity.number, h("span.muted", severity.suffix)]),
    twoLines([statePills(study), study.open_by.map((name) => pill("running", `Open: ${name}`))], study.reason),
    h("td.wide", study.outcome),
  );
}

function burden({ lesion_percent: share, wording }) {
  if (share == null) return null;
  const grade = share < 25 ? "mild" : share < 50 ? "moderate" : "severe";
  return h(".amount", h("span.number", wording.lesion_percent), meter([grade, share]));
}

async function load() {
  const chosen = filters();
  // A search looks everywhere. Otherwise fetched studies are left out: a back-fill would bury the day's work.
  const scope = chosen.search ? { signed: chosen.signed === "true" && "true" } : { fetched: "false" };
  const ticket = ++newest;
  const page = await listStudies({ ...chosen, ...scope, cursor: cursors.at(-1) });
  if (ticket !== newest) return;
  remember("worklist", { filters: chosen, cursors });
  if (!page.items.length && cursors.length) return turnTo(cursors.slice(0, -1));
  next = page.next;
  const focused = opened ?? links().find((link) => link === document.activeElement)?.pathname;
  refill(byId("studies"), page.items.map(row));
  links().find((link) => link.pathname === focused)?.focus({ preventScroll: !opened });
  opened = null;
  const narrowed = Object.entries(chosen).some(([name, value]) => value && name !== "sort" && value !== "false");
  byId("no-match").hidden = page.items.length > 0 || !narrowed;
  byId("empty").hidden = page.items.length > 0 || narrowed;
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
  cursors = [];
  typing = setTimeout(() => form.checkValidity() && turnTo([]), 200);
};
form.onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => turnTo(cursors.slice(0, -1));
byId("next").onclick = () => next && turnTo([...cursors, next]);

addEventListener("keydown", (event) => {
  const inField = document.activeElement.matches("input, select");
  const fromSearch = event.target === search && event.key === "ArrowDown";
  if ((inField && !fromSearch) || event.altKey || event.ctrlKey || event.metaKey) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const here = links().findIndex((link) => link.matches(":focus"));
  const target = event.key === "/" ? search : step && links()[here + step];
  if (!target) return;
  event.preventDefault();
  target.focus();
});
