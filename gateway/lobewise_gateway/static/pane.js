// One plane of the viewer: its canvas, its labels, and where the picture lies on it.

import { Problem } from "./api.js";
import { h } from "./dom.js";
import { joined, words } from "./format.js";
import { listen } from "./gestures.js";
import { greys, overlay, remembering } from "./picture.js";
import { PLANES } from "./slices.js";
import { withStrokes } from "./strokes.js";
import { huOf, labelsOf } from "./voxels.js";

/** @typedef {import("./voxels.js").Slice} Slice */
/** @typedef {import("./slices.js").Stack} Stack */
/**
 * What a pane shows, and tells of the reader's moves. The prior has no brush and no source slices.
 * @typedef {object} Host
 * @property {Stack | null} stack
 * @property {number[]} cursor
 * @property {import("./picture.js").Look} look
 * @property {string} tool
 * @property {import("./brush.js").Brush} [brush]
 * @property {import("./source.js").Source | null} [source]
 * @property {string} [caption]
 * @property {(index: number[], picked?: boolean) => void} moveTo
 * @property {(pane: Pane) => void} enlarge
 * @property {(width: number, level: number) => void} shiftWindow
 */

const CROSSHAIR_GAP = 12;
const MOST_ZOOM = 12;

export class Pane {
  canvas = /** @type {HTMLCanvasElement} */ (h("canvas"));
  /** Points of the picture are in voxels from its top left corner. @type {number[] | null} */
  pointer = null;
  /** @type {{from: number[], to: number[], depth: number} | null} */
  ruler = null;
  #title = h(".corner.top-left");
  #readout = h(".corner.bottom-left");
  /** `image` gives the greys: the slice, or a source image at `place`.
   * @type {{stack: Stack, depth: number, slice: Slice, image: Slice, place: DOMMatrix, label: string} | null} */
  #shown = null;
  #loading = false;
  #problem = "";
  #frame = 0;
  #zoom = 1;
  #middle = [0.5, 0.5]; // What lies in the middle of the pane, as a fraction of the picture.
  #stroked = remembering(withStrokes);
  #greys = remembering(greys);
  #overlay = remembering(overlay);

  /** @param {import("./slices.js").Plane} plane @param {Host} host @param {string} name */
  constructor(plane, host, name = plane) {
    this.plane = plane;
    this.host = host;
    this.axes = PLANES[plane].axes;
    this.slider = /** @type {HTMLInputElement} */ (h("input", { type: "range", min: 0, "aria-label": `${words(name)} slice` }));
    this.slider.oninput = () => host.moveTo(host.cursor.with(this.axes[2], this.slider.valueAsNumber));
    const sides = PLANES[plane].sides.map((letter, side) => h(`.side.side-${side}`, letter));
    const about = { "data-plane": name, tabindex: 0, role: "group", "aria-label": `${words(name)} image` };
    this.element = h(".pane", about, this.canvas, sides, this.#title, this.#readout, this.slider);
    listen(this);
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  get #source() {
    return this.plane === "axial" ? this.host.source : null;
  }

  get #depth() {
    return this.host.cursor[this.axes[2]];
  }

  /** Screen pixels for each voxel. */
  get scale() {
    const { width = 1, height = 1 } = this.#shown?.slice ?? {};
    return 0.98 * this.#zoom * Math.min(this.element.clientWidth / width, this.element.clientHeight / height);
  }

  /** From the picture to the pane. */
  get #placement() {
    const { width = 1, height = 1 } = this.#shown?.slice ?? {};
    return new DOMMatrix()
      .translate(this.element.clientWidth / 2, this.element.clientHeight / 2)
      .scale(this.scale)
      .translate(-this.#middle[0] * width, -this.#middle[1] * height);
  }

  get crosshair() {
    return [this.host.cursor[this.axes[0]] + 0.5, this.#row(this.host.cursor[this.axes[1]]) + 0.5];
  }

  /** The level on the canvas, if any. */
  get shownDepth() {
    return this.#shown?.depth;
  }

  /** @param {number} slices */
  step(slices) {
    const depth = this.#source?.step(this.#depth, slices) ?? this.#depth + slices;
    this.host.moveTo(this.host.cursor.with(this.axes[2], depth));
  }

  /** @param {MouseEvent} event */
  under({ offsetX: x, offsetY: y }) {
    const point = this.#placement.inverse().transformPoint({ x, y });
    return [point.x, point.y];
  }

  /** The voxel at a point of the picture, or the nearest one. @param {number[]} point */
  indexAt([x, y]) {
    const [across, down, deep] = this.axes;
    const index = [0, 0, 0].with(across, Math.floor(x)).with(down, this.#row(Math.floor(y))).with(deep, this.#shown?.depth ?? 0);
    return this.host.stack?.clamp(index) ?? index;
  }

  /** Zero while the cursor's slice is still on its way. */
  voxelAtCursor() {
    return (this.#shown?.depth === this.#depth && voxelAt(this.#shown.slice, this.crosshair)) || 0;
  }

  /** @param {number} factor @param {number[]} still The point of the picture that keeps its place. */
  zoomBy(factor, still = this.crosshair) {
    if (!this.#shown) return;
    const zoom = Math.max(1, Math.min(MOST_ZOOM, this.#zoom * factor));
    const size = [this.#shown.slice.width, this.#shown.slice.height];
    const shift = this.#middle.map((middle, axis) => (still[axis] - middle * size[axis]) * (1 - this.#zoom / zoom));
    this.#zoom = zoom;
    if (zoom === 1) this.#middle = [0.5, 0.5];
    this.panBy(zoom === 1 ? [0, 0] : shift);
  }

  /** @param {number[]} voxels */
  panBy(voxels) {
    if (!this.#shown) return;
    const size = [this.#shown.slice.width, this.#shown.slice.height];
    this.#middle = this.#middle.map((middle, axis) => Math.max(0, Math.min(1, middle + voxels[axis] / size[axis])));
    this.draw();
  }

  /** Pan to the crosshair, if it is out of sight. */
  reveal() {
    if (!this.#shown) return;
    const [across, down] = this.crosshair;
    const { x, y } = this.#placement.transformPoint({ x: across, y: down });
    if (x >= 0 && y >= 0 && x <= this.element.clientWidth && y <= this.element.clientHeight) return;
    this.#middle = [across / this.#shown.slice.width, down / this.#shown.slice.height];
    this.draw();
  }

  reset() {
    this.ruler = null;
    this.zoomBy(0);
  }

  draw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (!this.element.clientWidth) return;
      this.#choose();
      this.#paint();
      this.element.dispatchEvent(new Event("drawn", { bubbles: true }));
    });
  }

  /** Take the cursor's slice if it is here. Until it is, the last one stays. */
  #choose() {
    const { stack, brush } = this.host;
    if (!stack) return;
    const [source, slices] = [this.#source, stack.planes[this.plane]];
    const index = source?.indexAt(this.#depth) ?? 0;
    const depth = source?.depthOf(index) ?? this.#depth;
    const [stored, original] = [slices.peek(depth), source?.slices.peek(index)];
    const missing = !stored || (source && !original);
    // One at a time, so that dragging on a slow line skips rather than lags.
    if (missing && !this.#loading) this.#load([slices.get(depth), source?.slices.get(index)]);
    if (this.element.matches(".main, .prior, :hover, :focus")) {
      slices.readAhead(depth);
      source?.slices.readAhead(index);
    }
    if (!stored || missing) return;
    const slice = brush ? this.#stroked(stored, stack, this.plane, depth, brush.strokes, brush.chest) : stored;
    const label = source
      ? `Image ${source.geometry.numbers[index] ?? index + 1}\n${source.geometry.wording}`
      : `${words(this.plane)} ${depth + 1} / ${slices.count}\n${stack.spacing[0]} mm reformat`;
    this.#shown = { stack, depth, slice, label, image: original ?? stored, place: source?.placement(index) ?? new DOMMatrix() };
  }

  /** @param {(Promise<Slice> | undefined)[]} slices */
  async #load(slices) {
    this.#loading = true;
    try {
      await Promise.all(slices);
      this.#problem = "";
      this.draw();
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      this.#readout.textContent = this.#problem = error.message;
    } finally {
      this.#loading = false;
    }
  }

  /** @param {number} index */
  #row(index) {
    return PLANES[this.plane].headUp ? (this.host.stack?.size[2] ?? 0) - 1 - index : index;
  }

  #paint() {
    const context = this.canvas.getContext("2d");
    if (!this.#shown || !context) return;
    const { stack, depth, slice, image, place, label } = this.#shown;
    const { look, caption } = this.host;
    this.canvas.width = this.element.clientWidth * devicePixelRatio;
    this.canvas.height = this.element.clientHeight * devicePixelRatio;
    const placement = new DOMMatrix().scale(devicePixelRatio).multiply(this.#placement);
    context.imageSmoothingQuality = "high";
    context.setTransform(placement.multiply(place));
    context.drawImage(this.#greys(image, look), 0, 0);
    context.setTransform(placement);
    this.#overlay(slice, look)(context, 1 / this.scale);
    this.#paintMarks(context, 1 / this.scale, stack.spacing[0]);

    const large = this.element.matches(".main, .prior");
    const lines = [caption, large ? `${label}\nW ${look.width}  L ${look.level}` : label.split("\n")[0]];
    this.#title.textContent = lines.filter(Boolean).join("\n");
    this.#readout.textContent = (this.#loading && this.#problem) || this.#describe();
    Object.assign(this.slider, { max: stack.size[this.axes[2]] - 1, value: this.#depth });
    Object.assign(this.element.dataset, { depth, view: stack.id, tool: this.host.tool });
  }

  /** What lies under the pointer, or for the keyboard under the crosshair, and the ruler's length. */
  #describe() {
    if (!this.#shown) return "";
    const { stack, depth, slice, image, place } = this.#shown;
    const point = this.pointer ?? (this.element.matches(":focus") ? this.crosshair : [-1e6, -1e6]);
    const { x, y } = place.inverse().transformPoint({ x: point[0], y: point[1] });
    const pixel = voxelAt(image, [x, y]);
    const ruler = this.ruler?.depth === depth && this.ruler;
    const length = ruler && Math.hypot(...[0, 1].map((n) => (ruler.to[n] - ruler.from[n]) * stack.spacing[this.axes[n]]));
    const density = pixel !== undefined && `${huOf(pixel) === 1023 ? "≥ " : ""}${huOf(pixel)} HU`;
    return joined(length && `${length.toFixed(1)} mm`, density, ...labelsOf(voxelAt(slice, point) ?? 0));
  }

  /** The crosshair, the ruler and the brush's rim. @param {CanvasRenderingContext2D} context @param {number} pixel @param {number} voxelMm */
  #paintMarks(context, pixel, voxelMm) {
    const [x, y] = this.crosshair;
    const marks = new Path2D();
    for (const [across, down] of this.host.brush ? [[pixel, 0], [-pixel, 0], [0, pixel], [0, -pixel]] : []) {
      marks.moveTo(x + (across * CROSSHAIR_GAP) / 2, y + (down * CROSSHAIR_GAP) / 2);
      marks.lineTo(x + across * CROSSHAIR_GAP * 1.5, y + down * CROSSHAIR_GAP * 1.5);
    }
    const ring = (/** @type {number[]} */ [across, down], /** @type {number} */ radius) => {
      marks.moveTo(across + radius, down);
      marks.arc(across, down, radius, 0, 2 * Math.PI);
    };
    if (this.ruler && this.ruler.depth === this.shownDepth) {
      const { from, to } = this.ruler;
      marks.moveTo(from[0], from[1]);
      marks.lineTo(to[0], to[1]);
      for (const end of [from, to]) ring(end, 2.5 * pixel);
    }
    const centre = this.pointer ?? (this.element.matches(":focus") && this.crosshair);
    if (this.host.tool === "brush" && this.host.brush && centre) ring(centre, this.host.brush.radiusMm / voxelMm);
    for (const [strokeStyle, width] of Object.entries({ "#0008": 3, "#fff": 1 })) {
      Object.assign(context, { strokeStyle, lineWidth: width * pixel }).stroke(marks);
    }
  }
}

/** @param {Slice} slice @param {number[]} point */
function voxelAt({ width, height, voxels }, [x, y]) {
  return x >= 0 && x < width && y >= 0 && y < height ? voxels[Math.floor(y) * width + Math.floor(x)] : undefined;
}
