// The axial images as they were sent, at their own resolution.

import { Slices } from "./slices.js";

/** @typedef {import("./slices.js").Stack} Stack */
/**
 * @typedef {{columns: number, rows: number, across_mm: number[], down_mm: number[], origins_mm: number[][],
 *   numbers: (number | null)[], wording: string}} Geometry
 */

export class Source {
  #index = 0;
  #depth = -1; // The cursor's level for which `#index` was chosen.

  /** @param {Stack} stack @param {Geometry} geometry */
  constructor(stack, geometry) {
    const { columns, rows, origins_mm: origins } = geometry;
    this.stack = stack;
    this.geometry = geometry;
    this.slices = new Slices((index) => `${stack.address}/source/slices/${index}`, [columns, rows, origins.length], 1);
    this.levels = origins.map((origin) => (origin[2] - stack.origin[2]) / stack.spacing[2]);
  }

  /** The image to show while the cursor is on a level of the stack. @param {number} depth */
  indexAt(depth) {
    if (depth !== this.#depth) {
      const distances = this.levels.map((level) => Math.abs(level - depth));
      [this.#index, this.#depth] = [distances.indexOf(Math.min(...distances)), depth];
    }
    return this.#index;
  }

  /** The stack's level that an image shows. @param {number} index */
  depthOf(index) {
    return this.stack.clamp([0, 0, this.levels[index]])[2];
  }

  /** Go some images towards the head, within the stack, and return the new level. @param {number} depth @param {number} images */
  step(depth, images) {
    const way = Math.sign(images) * Math.sign(this.levels[1] - this.levels[0]);
    let index = this.indexAt(depth);
    for (let left = Math.abs(images); left > 0; left--) {
      const level = this.levels[index + way];
      if (!(level > -0.5 && level < this.stack.size[2] - 0.5)) break;
      index += way;
    }
    [this.#index, this.#depth] = [index, this.depthOf(index)];
    return this.#depth;
  }

  /** From an image's pixels to the axial slice's voxels, each counted from its corner. @param {number} index */
  placement(index) {
    const { across_mm: across, down_mm: down, origins_mm: origins } = this.geometry;
    const { origin, spacing } = this.stack;
    return new DOMMatrix()
      .translate(0.5, 0.5)
      .scale(1 / spacing[0], 1 / spacing[1])
      .multiply(new DOMMatrix([across[0], across[1], down[0], down[1], origins[index][0] - origin[0], origins[index][1] - origin[1]]))
      .translate(-0.5, -0.5);
  }
}
