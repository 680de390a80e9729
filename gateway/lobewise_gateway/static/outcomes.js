// Outcomes on the Models page: one at a time, or a laboratory's table after a preview.

import { Problem, action, call } from "./api.js";
import { ask, byId, fill, h, table, toast } from "./dom.js";
import { joined, pill } from "./format.js";

const STATES = {
  new: ["verified", "new"],
  same: ["", "already there"],
  differs: ["preliminary", "differing"],
  unmatched: ["failed", "not matched"],
};

export const filledIn = (form) => Object.fromEntries([...new FormData(form)].filter(([, value]) => String(value).trim()));

/** `address(path, parameters)` adds the site. Returns a way to drop a preview. */
export function takeOutcomes(address, refresh) {
  let file = null;
  let latest = 0;

  const send = async (more) =>
    (await call("POST", address("outcomes/table", { ...filledIn(byId("options")), ...more }), { body: file })).json();

  function close() {
    file = null;
    byId("import").hidden = true;
  }

  const apply = action(async ({ target }) => {
    target.disabled = true;
    const { recorded } = await send({ apply: true }).finally(() => (target.disabled = false));
    toast(`Outcomes recorded: ${recorded}.`);
    close();
    await refresh();
  });

  function shown({ columns, counts, rows }) {
    const state = (name, before = "") => pill(STATES[name][0] || "plain", before + STATES[name][1]);
    const row = (each) => [each.row, each.accession_number, each.patient_id, each.date_text, each.outcome, state(each.state), each.reason];
    const total = Object.values(counts).reduce((sum, count) => sum + count);
    return [
      h("p", Object.entries(counts).map(([name, count]) => state(name, `${count} `))),
      h("p.muted.small", joined(`Columns read: ${Object.values(columns).join(", ")}`, rows.length < total && `the first ${rows.length} rows are shown`)),
      h(".scroll", table(["Row", "Accession", "Patient ID", "Date", "Outcome", "Match", "Why"], rows.map(row))),
    ];
  }

  async function preview() {
    const turn = ++latest;
    fill(byId("preview"), h("p.muted", "Matching…"));
    const found = await send().catch((error) => (error instanceof Problem ? error : Promise.reject(error)));
    if (turn !== latest) return;
    const count = found.counts ? found.counts.new + (filledIn(byId("options")).replace ? found.counts.differs : 0) : 0;
    fill(
      byId("preview"),
      found.counts ? shown(found) : h("p.error", found.message),
      h(".pager", h("button", { onclick: close }, "Cancel"), h("button.primary", { disabled: !count, onclick: apply }, `Record ${count}`)),
    );
  }

  const picker = /** @type {HTMLInputElement} */ (byId("table"));
  byId("choose").onclick = () => picker.click();
  picker.onchange = async () => {
    const [chosen] = picker.files;
    if (!chosen) return;
    file = new Blob([await chosen.arrayBuffer()]); // What is recorded is what was previewed.
    picker.value = "";
    byId("file").textContent = `${chosen.name}: nothing is recorded yet`;
    byId("import").hidden = false;
    await preview();
    byId("import").scrollIntoView({ block: "nearest" });
  };
  byId("options").onchange = ({ currentTarget: form }) => /** @type {HTMLFormElement} */ (form).reportValidity() && preview();
  byId("options").onsubmit = (event) => event.preventDefault();

  byId("one").onsubmit = action(async (event) => {
    event.preventDefault();
    const body = filledIn(event.target);
    try {
      await call("POST", address("outcomes"), { body });
    } catch (error) {
      if (error.status !== 409) throw error;
      if (!(await ask("Replace the outcome?", [error.message], "Replace", "danger"))) return;
      await call("POST", address("outcomes"), { body: { ...body, replace: true } });
    }
    toast("The outcome is recorded.");
    event.target.reset();
    await refresh();
  });
  return close;
}
