// The previous study beside this one, at the same level of the lungs.

import { get } from "./api.js";
import { Pane } from "./pane.js";
import { Stack } from "./slices.js";

export class Prior {
  /** @type {Stack | null} */
  stack = null;
  cursor = [0, 0, 0];
  caption = "";
  #linked = true;
  #offset = 0; // Slices by which the reader has shifted it while it was not linked.
  /** @type {(depth: number) => number} */
  #matching = (depth) => depth;

  /** @param {import("./viewer.js").Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.pane = new Pane("axial", this, "prior");
    this.pane.element.classList.add("prior");
  }

  get look() {
    return this.viewer.look;
  }

  get tool() {
    return this.viewer.tool === "brush" ? "locate" : this.viewer.tool;
  }

  /** Levels are matched by how far they lie from the lungs' base to their apex. @param {string} uid @param {Stack} current */
  async open(uid, current) {
    const address = `/api/v1/studies/${uid}/view`;
    const stack = new Stack(address, await get(address));
    const levels = async (/** @type {Stack} */ each) => (await each.landmarks()).lungs_z_mm.map((z) => each.toIndex([0, 0, z])[2]);
    const [[base, apex], [oldBase, oldApex]] = await Promise.all([current, stack].map(levels));
    this.#matching = (depth) => oldBase + ((depth - base) * (oldApex - oldBase)) / (apex - base || 1);
    this.stack = stack;
    this.#offset = 0;
    this.cursor = stack.clamp(stack.size.map((size) => size / 2));
  }

  /** @param {boolean} linked */
  link(linked) {
    this.#linked = linked;
    this.#offset = this.cursor[2] - this.#matching(this.viewer.cursor[2]);
  }

  follow() {
    const depth = this.#matching(this.viewer.cursor[2]) + this.#offset;
    if (this.stack && this.#linked) this.cursor = this.stack.clamp(this.cursor.with(2, depth));
    this.pane.draw();
  }

  /** @param {number[]} index */
  moveTo(index) {
    const slices = index[2] - this.cursor[2];
    this.cursor = this.stack?.clamp(index) ?? index;
    if (this.#linked && slices) this.viewer.panes[0].step(slices);
    this.follow();
  }

  enlarge() {} // It is as large as the current study's already.

  /** @param {number} width @param {number} level */
  shiftWindow(width, level) {
    this.viewer.shiftWindow(width, level);
  }
}
