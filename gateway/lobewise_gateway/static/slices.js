// Fetch slices of the analysed chest, ahead of the reader's scrolling.

import { call, get } from "./api.js";

/** @typedef {import("./voxels.js").Slice} Slice */
/** @typedef {"axial" | "coronal" | "sagittal"} Plane */
/** @typedef {{id: string, size_xyz: number[], spacing_xyz_mm: number[], origin_mm: number[]}} Geometry */
/** @typedef {{lungs_z_mm: number[], lobes: Record<string, number[]>}} Landmarks */

// `axes` are the volume's axes along the picture's width, height and depth.
export const PLANES = {
  axial: { axes: [0, 1, 2], headUp: false, sides: ["R", "L", "A", "P"] },
  coronal: { axes: [0, 2, 1], headUp: true, sides: ["R", "L", "S", "I"] },
  sagittal: { axes: [1, 2, 0], headUp: true, sides: ["A", "P", "S", "I"] },
};
const KEPT_SLICES = 200;
const RUN = 8; // Slices in one request, so that a slow line's delay is paid once for all of them.
const RUNS_AHEAD = 7;
const REQUESTS_AHEAD = 3; // Of a browser's six connections to a host.

/** The slices along one axis. */
export class Slices {
  /** @type {Map<number, Slice>} */
  #kept = new Map();
  /** @type {Map<number, Promise<Slice>>} */
  #coming = new Map();
  #requests = 0;
  #around = 0;

  /**
   * @param {(first: number, count: number) => string} addressOf
   * @param {number[]} size Width, height and count.
   * @param {number} run
   */
  constructor(addressOf, [width, height, count], run = RUN) {
    this.addressOf = addressOf;
    this.width = width;
    this.height = height;
    this.count = count;
    this.run = run;
  }

  /** The slice, if it is here already. @param {number} depth */
  peek(depth) {
    const slice = this.#kept.get(depth);
    // A Map keeps its order, so the first key is the longest unused.
    if (slice && this.#kept.delete(depth)) this.#kept.set(depth, slice);
    return slice;
  }

  /** @param {number} depth @returns {Promise<Slice>} */
  async get(depth) {
    return this.peek(depth) ?? this.#coming.get(depth) ?? this.#fetch(depth, 1)[0];
  }

  /** Fetch the nearest runs first. A failure shows when that slice's turn comes. @param {number} depth */
  readAhead(depth) {
    this.#around = depth;
    for (let n = 0; n <= 2 * RUNS_AHEAD && this.#requests < REQUESTS_AHEAD; n++) {
      const first = this.run * (Math.floor(depth / this.run) + (n % 2 ? (n + 1) / 2 : -n / 2));
      const missing = Array.from({ length: this.run }, (_, offset) => first + offset).filter(
        (each) => each >= 0 && each < this.count && !this.#kept.has(each) && !this.#coming.has(each),
      );
      if (missing.length === 0) continue;
      this.#requests += 1;
      Promise.all(this.#fetch(missing[0], Math.max(...missing) - missing[0] + 1))
        .finally(() => (this.#requests -= 1))
        .then(() => this.readAhead(this.#around), () => {});
    }
  }

  /** @param {number} first @param {number} count */
  #fetch(first, count) {
    const { width, height } = this;
    const bytes = call("GET", this.addressOf(first, count)).then((response) => response.arrayBuffer());
    return Array.from({ length: count }, (_, n) => {
      const slice = bytes
        .then((buffer) => this.#keep(first + n, new Uint16Array(buffer, 2 * n * width * height, width * height)))
        .finally(() => this.#coming.delete(first + n));
      this.#coming.set(first + n, slice);
      return slice;
    });
  }

  /** @param {number} depth @param {Uint16Array} voxels */
  #keep(depth, voxels) {
    const slice = { width: this.width, height: this.height, voxels };
    this.#kept.set(depth, slice);
    const [oldest] = this.#kept.keys();
    if (this.#kept.size > KEPT_SLICES) this.#kept.delete(oldest);
    return slice;
  }
}

/** One analysis' chest, in three planes. */
export class Stack {
  /** @type {Landmarks | undefined} */
  #landmarks;

  /** @param {string} address @param {Geometry} geometry */
  constructor(address, geometry) {
    this.address = address;
    this.id = geometry.id;
    this.size = geometry.size_xyz;
    this.spacing = geometry.spacing_xyz_mm;
    this.origin = geometry.origin_mm;
    const along = (/** @type {Plane} */ plane) =>
      new Slices(
        (first, count) => `${address}/${plane}/${first}?count=${count}`,
        PLANES[plane].axes.map((axis) => this.size[axis]),
      );
    this.planes = { axial: along("axial"), coronal: along("coronal"), sagittal: along("sagittal") };
  }

  /** @returns {Promise<Landmarks>} */
  async landmarks() {
    const landmarks = this.#landmarks ?? (await get(`${this.address}/landmarks`));
    this.#landmarks = landmarks;
    return landmarks;
  }

  /** @param {number[]} index */
  clamp(index) {
    return index.map((value, axis) => Math.max(0, Math.min(this.size[axis] - 1, Math.round(value))));
  }

  /** @param {number[]} pointMm */
  toIndex(pointMm) {
    return this.clamp(pointMm.map((mm, axis) => (mm - this.origin[axis]) / this.spacing[axis]));
  }

  /** @param {number[]} index */
  toPoint(index) {
    return index.map((value, axis) => this.origin[axis] + value * this.spacing[axis]);
  }
}
