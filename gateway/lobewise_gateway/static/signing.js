// Signing, and the notices of whatever stands in its way.

import { Problem } from "./api.js";
import { ask, byId, h, refill, toast } from "./dom.js";
import { words } from "./format.js";
import { nextToRead } from "./worklist-query.js";

const ME = byId("caller").textContent;

function said(value) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  return value == null ? "nothing" : `“${typeof value === "string" ? words(value) : value}”`;
}

export class Signing {
  /** `page` has `now()`, `hasStrokes()`, `sight()` and `verify(seen)`. */
  constructor(page, edits) {
    this.page = page;
    this.edits = edits;
    this.refusal = null;
    this.busy = false;
    this.only = h("button.primary", { id: "sign", title: "Key: Alt+S", onclick: () => this.sign(false) }, "Sign report");
    this.onward = h("button", { title: "Key: Alt+N", onclick: () => this.sign(true) }, "Sign and next");
    this.element = h(".signing", { hidden: true }, this.only, this.onward);
    this.notices = h("", { id: "unsaved", role: "alert" });
    edits.addEventListener("change", () => this.show());
    addEventListener("keydown", (event) => {
      const button = event.altKey && !event.ctrlKey && { KeyS: this.only, KeyN: this.onward }[event.code];
      // On a Mac these keys type letters.
      const types = document.activeElement.matches("input, textarea") && !/^[sn]$/i.test(event.key);
      if (!button || types || this.element.hidden || document.querySelector("dialog[open]")) return;
      event.preventDefault();
      button.focus();
      button.click();
    });
  }

  show() {
    const { report, study, mayRead } = this.page.now();
    const troubled = report ? this.edits.troubled : [];
    this.element.hidden = !(report && mayRead);
    const signed = report?.verification?.name === ME;
    this.only.disabled = this.onward.disabled = !report || report.update_pending || study.held || signed || troubled.length > 0;
    refill(this.notices, troubled.map((edit) => this.notice(edit)), this.refusal && !signed && h("p", `Not signed. ${this.refusal}`));
  }

  notice(edit) {
    const conflict = edit.state === "conflict";
    // The notice may outlive this edit, if the next one reads the same.
    const button = (text, act) => h("button.small", { onclick: () => act(this.edits.all.get(edit.name)) }, text);
    return h(
      "p",
      h("span", `Not saved: ${edit.label}, ${said(edit.text ?? edit.value)}. ${edit.trouble}`, conflict && ` The report has ${said(this.edits.stored(edit))}.`),
      edit.state !== "waiting" && !edit.fault && button(conflict ? "Keep mine" : "Save", (each) => this.edits.insist(each)),
      button(conflict ? "Use theirs" : "Discard", (each) => this.edits.discard(each)),
    );
  }

  async sign(goOn) {
    if (this.busy) return;
    [this.busy, this.refusal] = [true, null];
    try {
      if ((await this.confirmAndSign()) && goOn) await this.openNext();
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      this.refusal = error.message;
    } finally {
      this.busy = false;
      this.show();
    }
  }

  async confirmAndSign() {
    if (this.page.hasStrokes()) throw new Problem(0, "Save or undo your brush strokes first.");
    for (const edit of [...this.edits.all.values()]) this.edits.commit(edit);
    if (!(await this.edits.flush())) throw new Problem(0, "Something that you entered was not saved yet.");
    const [seen, { report, study, wording }] = [this.page.sight(), this.page.now()];
    const content = [
      `${study.wording.patient}, version ${report.version}, will be verified in the name of ${ME}.`,
      ...wording.before_signing.map((caution) => h("p.caution", caution)),
      h("pre", { tabindex: 0, role: "region", "aria-label": "The report" }, wording.text),
    ];
    if (!(await ask("Sign this report?", content, "Sign"))) return false;
    await this.page.verify(seen);
    return true;
  }

  async openNext() {
    try {
      const next = await nextToRead(this.page.now().study);
      location.assign(next ? `/studies/${next.study_instance_uid}` : "/");
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      toast(`Signed, but the next study could not be opened. ${error.message}`, "error");
    }
  }
}
