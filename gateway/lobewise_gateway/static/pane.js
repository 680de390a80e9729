// One plane of the viewer: its canvas, its labels, and what the mouse does on it.

import { Problem } from "./api.js";
import { h } from "./dom.js";
import { joined, words } from "./format.js";
import { PLANES, huOf, labelsOf, paint } from "./slices.js";

const READ_AHEAD = [1, -1, 2, -2, 3, -3];
const WHEEL_STEP = 40; // A touchpad sends many small movements for each notch of a mouse.
const CROSSHAIR_GAP = 12;

export class Pane {
  #canvas = h("canvas");
  #title = h(".corner.top-left");
  #readout = h(".corner.bottom-left");
  #shown = null; // The slice on the canvas, with its depth and its stack.
  #loading = false;
  #wheel = 0;
  #place = { scale: 1, left: 0, top: 0 };
  zoom = 1;
  focus = [0.5, 0.5]; // The point of the picture that zooming keeps in its place.

  constructor(plane, viewer) {
    Object.assign(this, { plane, viewer, ...PLANES[plane] });
    this.slider = h("input", { type: "range", min: 0, "aria-label": `${words(plane)} slice` });
    const sides = this.sides.map((letter, side) => h(`.side.side-${side}`, letter));
    this.element = h(".pane", { "data-plane": plane }, this.#canvas, sides, this.#title, this.#readout, this.slider);
    this.slider.oninput = () => this.step(this.slider.valueAsNumber - this.depth);
    this.#canvas.addEventListener("wheel", (event) => this.#turn(event), { passive: false });
    this.#canvas.onpointerdown = (event) => {
      this.#canvas.setPointerCapture(event.pointerId);
      this.#move(event);
    };
    this.#canvas.onpointermove = (event) => this.#move(event);
    this.#canvas.onpointerleave = () => (this.#readout.textContent = "");
    this.#canvas.ondblclick = () => viewer.enlarge(this);
    this.#canvas.oncontextmenu = (event) => event.preventDefault();
    new ResizeObserver(() => this.#paint()).observe(this.element);
  }

  get depth() {
    return this.viewer.cursor[this.axes[2]];
  }

  step(slices) {
    if (!this.viewer.stack) return;
    this.viewer.moveTo(this.viewer.cursor.with(this.axes[2], this.depth + slices));
  }

  /** Zero while the cursor's slice is still on its way. */
  voxelAtCursor() {
    if (this.#shown?.depth !== this.depth) return 0;
    const [x, y] = this.axes.map((axis) => this.viewer.cursor[axis]);
    return this.#shown.voxels[this.#row(y) * this.#shown.width + x];
  }

  /** One slice is fetched at a time, so fast scrolling on a slow line skips rather than lags. */
  async draw() {
    if (this.#loading) return;
    this.#loading = true;
    try {
      do {
        const { depth, viewer: { stack } } = this;
        this.#shown = { ...(await stack.slice(this.plane, depth)), depth, stack };
        await new Promise(requestAnimationFrame);
        this.#paint();
      } while (this.#shown.depth !== this.depth || this.#shown.stack !== this.viewer.stack);
      if (this === this.viewer.main) this.#readAhead();
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      this.#readout.textContent = error.message;
    } finally {
      this.#loading = false;
    }
  }

  #readAhead() {
    const { stack } = this.viewer;
    for (const depth of READ_AHEAD.map((offset) => this.depth + offset)) {
      // A failure shows when that slice's turn comes.
      if (depth >= 0 && depth < stack.size[this.axes[2]]) stack.slice(this.plane, depth).catch(() => {});
    }
  }

  #row(index) {
    return this.headUp ? this.#shown.height - 1 - index : index;
  }

  #paint() {
    const slice = this.#shown;
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!slice || !width) return;
    const scale = 0.96 * this.zoom * Math.min(width / slice.width, height / slice.height);
    const corner = (room, extent, focus) => (room - extent / this.zoom) / 2 - focus * extent * (1 - 1 / this.zoom);
    const left = corner(width, scale * slice.width, this.focus[0]);
    const top = corner(height, scale * slice.height, this.focus[1]);
    this.#place = { scale, left, top };

    Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const context = this.#canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.transform(scale, 0, 0, scale, left, top);
    paint(context, slice, this.viewer.look, 1 / scale);
    this.#paintCrosshair(context, 1 / scale);

    const count = slice.stack.size[this.axes[2]];
    const { width: window, level } = this.viewer.look;
    const lines = [`${words(this.plane)} ${slice.depth + 1} / ${count}`];
    if (this === this.viewer.main) lines.push(`${slice.stack.spacing[0]} mm reformat`, `W ${window}  L ${level}`);
    this.#title.textContent = lines.join("\n");
    Object.assign(this.slider, { max: count - 1, value: this.depth });
    Object.assign(this.element.dataset, { depth: slice.depth, view: slice.stack.id });
  }

  #paintCrosshair(context, pixel) {
    const x = this.viewer.cursor[this.axes[0]] + 0.5;
    const y = this.#row(this.viewer.cursor[this.axes[1]]) + 0.5;
    context.beginPath();
    for (const [across, down] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      const at = (pixels) => [x + across * pixels * pixel, y + down * pixels * pixel];
      context.moveTo(...at(CROSSHAIR_GAP / 2));
      context.lineTo(...at(CROSSHAIR_GAP * 1.5));
    }
    for (const [strokeStyle, width] of [["#0008", 3], ["#fff", 1]]) {
      Object.assign(context, { strokeStyle, lineWidth: width * pixel }).stroke();
    }
  }

  #under(event) {
    const { scale, left, top } = this.#place;
    return [(event.offsetX - left) / scale, (event.offsetY - top) / scale];
  }

  #turn(event) {
    event.preventDefault();
    if (!this.#shown) return;
    if (event.ctrlKey) {
      const [x, y] = this.#under(event);
      const within = (fraction) => Math.max(0, Math.min(1, fraction));
      if (this.zoom === 1) this.focus = [within(x / this.#shown.width), within(y / this.#shown.height)];
      this.zoom = Math.max(1, Math.min(8, this.zoom * 2 ** (-event.deltaY / 300)));
      return this.#paint();
    }
    this.#wheel += event.deltaMode ? Math.sign(event.deltaY) * WHEEL_STEP : event.deltaY;
    if (Math.abs(this.#wheel) < WHEEL_STEP) return;
    this.step(-Math.sign(this.#wheel) * (event.shiftKey ? 5 : 1));
    this.#wheel = 0;
  }

  #move(event) {
    if (!this.#shown) return;
    const [x, y] = this.#under(event).map(Math.floor);
    const { width, height, voxels } = this.#shown;
    const inside = x >= 0 && x < width && y >= 0 && y < height;
    this.#readout.textContent = inside ? describe(voxels[y * width + x]) : "";
    if (!this.#canvas.hasPointerCapture(event.pointerId)) return;
    if (event.buttons & 2) {
      this.viewer.shiftWindow(4 * event.movementX, 4 * event.movementY);
    } else if (event.buttons & 1) {
      this.viewer.moveTo(this.viewer.cursor.with(this.axes[0], x).with(this.axes[1], this.#row(y)), true);
    }
  }
}

const describe = (voxel) => joined(`${huOf(voxel)} HU`, ...labelsOf(voxel));
