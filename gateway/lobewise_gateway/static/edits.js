// What the reader has entered and the server has not stored. Nothing leaves this list unseen.
//
// An edit is "typing", "waiting" to be sent, in "conflict" with a colleague's value, or "stopped"
// until the reader acts. It remembers the stored value that it replaces, and replaces no other.

import { Problem } from "./api.js";
import { isLeaving, recall, remember } from "./session.js";

const PASSING = [0, 401, 412, 502, 503, 504];

function storedIn({ report, study }, { route, name }) {
  if (route === "outcome") return study.outcome;
  if (route === "impression") return report.impression;
  // A sign that no one has answered is undefined, and one that a reader has made unknown is null.
  return name in report.reader ? report.reader[name] : report.reader[route][name];
}

const patientIn = ({ study }) => `${study.patient_id} ${study.patient_name}`;

export class Edits extends EventTarget {
  /** `page` has `now()`, giving the report and the study, `put(route, body)` and `inTurn(work)`. */
  constructor(key, page) {
    super();
    this.key = key;
    this.page = page;
    const left = (edit) => ({ ...edit, state: "stopped", trouble: edit.fault ?? "The page was left before it was saved." });
    this.all = new Map((recall(key) ?? []).map((edit) => [edit.name, left(edit)]));
    addEventListener("beforeunload", (event) => this.all.size > 0 && !isLeaving() && event.preventDefault());
  }

  get troubled() {
    return [...this.all.values()].filter((edit) => edit.trouble);
  }

  stored(field) {
    return storedIn(this.page.now(), field);
  }

  /** `entry` is a `value`, or a `fault` if the typed `text` gives none. */
  type(field, entry) {
    const { base, patient } = this.all.get(field.name) ?? { base: this.stored(field), patient: patientIn(this.page.now()) };
    this.all.set(field.name, { ...field, ...entry, base, patient, state: "typing" });
    this.changed();
  }

  commit({ name }) {
    const edit = this.all.get(name);
    if (edit?.state !== "typing") return;
    this.mark(edit, edit.fault ? "stopped" : "waiting", edit.fault);
    this.flush();
  }

  choose(field, value) {
    this.type(field, { value });
    this.commit(field);
  }

  /** The field under the reader's cursor held `value`, and someone has replaced it. */
  contest(field, value) {
    const edit = { ...field, value, text: String(value), base: value, patient: patientIn(this.page.now()) };
    this.all.set(field.name, edit);
    this.mark(edit, "conflict", "Someone else has changed this.");
  }

  insist(edit) {
    this.all.delete(edit.name);
    this.type(edit, {});
    this.all.get(edit.name).trouble = undefined;
    this.commit(edit);
  }

  discard({ name }) {
    this.all.delete(name);
    this.changed();
  }

  /** Send what waits. Resolves to whether everything is stored. */
  flush() {
    return this.page.inTurn(async () => {
      for (const edit of [...this.all.values()]) {
        if (this.page.now().report && edit.state === "waiting") await this.save(edit);
      }
      return this.all.size === 0;
    });
  }

  async save(edit, mayRetry = true) {
    if (this.all.get(edit.name) !== edit) return;
    const stored = this.stored(edit);
    const blank = edit.text !== undefined && edit.value === null && stored === undefined;
    if (stored === edit.value || blank) return this.discard(edit);
    if (patientIn(this.page.now()) !== edit.patient) return this.mark(edit, "stopped", "The patient's details have changed.");
    if (stored !== edit.base) return this.mark(edit, "conflict", "Someone else has changed this.");
    try {
      const answer = await this.page.put(edit.route, { [edit.name]: edit.value });
      const latest = this.all.get(edit.name);
      if (latest === edit) this.discard(edit);
      else if (latest) latest.base = storedIn({ report: answer, study: answer }, edit);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      if (error.status === 412 && mayRetry && this.page.now().report) return this.save(edit, false);
      this.mark(edit, PASSING.includes(error.status) ? "waiting" : "stopped", error.message);
    }
  }

  mark(edit, state, trouble) {
    Object.assign(edit, { state, trouble });
    this.changed();
  }

  changed() {
    remember(this.key, [...this.all.values()]);
    this.dispatchEvent(new Event("change"));
  }
}
