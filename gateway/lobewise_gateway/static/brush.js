// The brush: its controls, the strokes that are not saved yet, and undo and redo.

import { action, get } from "./api.js";
import { ask, byId, fill, h, toast } from "./dom.js";
import { joined } from "./format.js";
import { isLeaving } from "./session.js";
import { FINDINGS, LOBES } from "./voxels.js";

/** @typedef {import("./strokes.js").Stroke} Stroke */
/** @typedef {import("./slices.js").Stack} Stack */
/** @typedef {{update_pending: boolean, update_error: string | null, pleura: object | null}} Report */

const [AIR_HU, DENSEST_HU] = [-1024, 1023];

const field = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (byId(id));
const options = (/** @type {{key: string, label: string}[]} */ segments) =>
  segments.map(({ key, label }) => h("option", { value: key }, label));

export class Brush {
  /** A change makes a new list, by which the panes know to draw again. @type {Stroke[]} */
  strokes = [];
  /** @type {import("./strokes.js").Chest | null} */
  chest = null;
  /** @type {Stroke[]} */
  #undone = [];
  /** @type {"drawing" | "sending" | "measuring"} */
  #state = "drawing";
  /** @type {Report | null} */
  #report = null;
  /** @type {Stack | null} */
  #stack = null;
  #allowed = false;
  #chosen = false;

  /** @param {import("./masks.js").MaskActions} masks @param {() => void} redraw */
  constructor(masks, redraw) {
    this.masks = masks;
    this.redraw = redraw;
    const lung = [...LOBES, { key: "outside", label: "Not lung" }];
    fill(
      byId("brush-label"),
      options([...FINDINGS, { key: "clear", label: "Erase" }]),
      h("optgroup", { label: "Move lung to" }, options(lung)),
    );
    byId("resect-lobe").append(...options(LOBES));
    byId("resect").onclick = () => this.#resect();
    byId("undo").onclick = () => this.undo();
    byId("redo").onclick = () => this.redo();
    byId("save-strokes").onclick = () => this.#save([]);
    byId("discard-strokes").onclick = () => this.#change([], [...this.#undone, ...this.strokes.toReversed()]);
    byId("brush-reach").onchange = () => this.#loadChest();
    byId("brush-size").oninput = redraw;
    addEventListener("beforeunload", (event) => this.unsaved && !isLeaving() && event.preventDefault());
  }

  get unsaved() {
    return this.strokes.length > 0 && this.#state !== "measuring";
  }

  get radiusMm() {
    const { valueAsNumber: size, min, max } = field("brush-size");
    return Math.max(Number(min), Math.min(Number(max), size || 0)) / 2;
  }

  get #ready() {
    return this.#allowed && this.#state === "drawing";
  }

  /** @param {Report} report @param {Stack} stack @param {boolean} allowed */
  follow(report, stack, allowed) {
    if (stack !== this.#stack) this.chest = null;
    [this.#report, this.#stack, this.#allowed] = [report, stack, allowed];
    const fluid = /** @type {HTMLOptionElement} */ (byId("brush-label").querySelector("[value=fluid]"));
    fluid.disabled = !report.pleura;
    this.#settle();
    this.#loadChest();
  }

  /** @param {boolean} chosen */
  choose(chosen) {
    this.#chosen = chosen;
    this.#showState();
  }

  /** @param {number} steps */
  resize(steps) {
    field("brush-size").stepUp(steps);
    this.redraw();
  }

  /** Start a stroke at a voxel. Returns what carries it on to another. @param {Stack} stack @param {number[]} start */
  begin(stack, start) {
    const hu = [["brush-low", AIR_HU], ["brush-high", DENSEST_HU]].map(([id, end]) =>
      Math.max(AIR_HU, Math.min(DENSEST_HU, Math.round(Number(field(String(id)).value || end)))),
    );
    if (!this.#ready) return void toast("The brush waits until the study has been measured.");
    if (hu[0] > hu[1]) return void toast("The lowest HU lies above the highest.", "error");
    const [label, reach] = [field("brush-label").value, field("brush-reach").value];
    /** @type {Stroke} */
    const stroke = { tool: "brush", label, reach, hu, radius_mm: this.radiusMm, points_mm: [stack.toPoint(start)] };
    field(LOBES.some(({ key }) => key === label) || label === "outside" ? "show-lobes" : "show-lesions").checked = true;
    this.#change([...this.strokes, stroke], []);
    const gap = Math.max(1, stroke.radius_mm / 3);
    let from = start;
    return (/** @type {number[]} */ to) => {
      const length = Math.hypot(...to.map((value, axis) => value - from[axis]));
      if (length < gap || !this.#ready) return;
      for (let dabs = Math.ceil(length / gap), n = 1; n <= dabs; n++) {
        stroke.points_mm.push(stack.toPoint(stack.clamp(to.map((value, axis) => from[axis] + ((value - from[axis]) * n) / dabs))));
      }
      from = to;
      this.#change([...this.strokes], this.#undone);
    };
  }

  undo() {
    if (this.#state === "drawing") this.#change(this.strokes.slice(0, -1), [...this.#undone, ...this.strokes.slice(-1)]);
  }

  redo() {
    if (this.#state === "drawing") this.#change([...this.strokes, ...this.#undone.slice(-1)], this.#undone.slice(0, -1));
  }

  /** @param {Stroke[]} strokes @param {Stroke[]} undone */
  #change(strokes, undone) {
    [this.strokes, this.#undone] = [strokes, undone];
    this.#showState();
    this.redraw();
  }

  #loadChest = action(async () => {
    const stack = this.#stack;
    const needed = [field("brush-reach").value, ...this.strokes.map(({ reach }) => reach)].includes("chest");
    if (!stack || this.chest || !needed) return;
    const chest = await get(`${stack.address}/chest`);
    if (stack === this.#stack) this.chest = chest;
    this.redraw();
  });

  async #resect() {
    const lobe = LOBES.find(({ key }) => key === field("resect-lobe").value);
    if (!lobe) return toast("Choose the lobe that was resected.");
    const text = "What was taken for it goes to the other lobes of that lung. With none left, it is no longer lung.";
    const strokes = this.unsaved && "Your strokes are saved with this.";
    if (await ask(`Mark the ${lobe.label.toLowerCase()} as resected?`, [text, strokes], "Mark as resected")) {
      await this.#save([{ tool: "resect", lobe: lobe.key }]);
    }
  }

  /** @param {object[]} more */
  async #save(more) {
    this.#state = "sending";
    this.#showState();
    const edits = [...this.strokes, ...more];
    const figures = fill(byId("new-figures"));
    // If this fails, the save says why.
    this.masks.figures(edits).then((lines) => fill(figures, joined(...lines)), () => {});
    this.#state = (await this.masks.edit(edits)) ? "measuring" : "drawing";
    this.#settle();
  }

  /** Strokes stay on the images until the new masks have come, and are kept if none do. */
  #settle() {
    if (this.#state === "measuring" && !this.#report?.update_pending) {
      this.#state = "drawing";
      if (!this.#report?.update_error) this.#change([], []);
    }
    this.#showState();
  }

  #showState() {
    const count = this.strokes.length;
    const drawing = this.#state === "drawing";
    byId("new-figures").hidden = drawing;
    byId("brush").hidden = !(this.#chosen || count);
    byId("stroke-count").textContent = { drawing: count ? `${count} unsaved` : "", sending: "Saving…", measuring: "Measuring…" }[this.#state];
    field("undo").disabled = field("discard-strokes").disabled = !(drawing && count);
    field("redo").disabled = !(drawing && this.#undone.length);
    field("save-strokes").disabled = !(this.#ready && count);
    field("resect").disabled = !this.#ready;
  }
}
