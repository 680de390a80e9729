// Three planes through one point, with the key slices under them.

import { Problem, action, get } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { Pane } from "./pane.js";
import { PLANES, Stack, lesionOf, paint } from "./slices.js";

const STEP_KEYS = { ArrowUp: 1, ArrowDown: -1, PageUp: 10, PageDown: -10 };
const LUNG = { width: 1600, level: -600 };

export class Viewer {
  stack = null;
  cursor = [0, 0, 0];
  look = { ...LUNG, lobes: true, lesions: true };
  mayDrop = false;
  #picked = false;

  /** `drop` is called with the point, in millimetres, of a lesion that the reader rejects. */
  constructor(address, drop) {
    this.address = address;
    this.panes = Object.keys(PLANES).map((plane) => new Pane(plane, this));
    fill(byId("panes"), this.panes.map((pane) => pane.element));
    this.enlarge(this.panes[0]);
    byId("show-lobes").onchange = ({ target }) => this.#restyle({ lobes: target.checked });
    byId("show-lesions").onchange = ({ target }) => this.#restyle({ lesions: target.checked });
    byId("window").onchange = ({ target }) => {
      const [width, level] = target.value.split("/").map(Number);
      this.#restyle({ width, level });
    };
    byId("drop").onclick = () => drop(this.stack.toPoint(this.cursor));
    document.addEventListener("keydown", (event) => this.#press(event));
  }

  /** Follow the report: a new analysis brings new slices, and the reader keeps their place. */
  async show(report, captions) {
    byId("fluid-key").hidden = !report.pleura;
    let geometry;
    try {
      geometry = await get(this.address);
    } catch (error) {
      if (!(error instanceof Problem && error.status === 404)) throw error;
      byId("no-images").textContent = error.message;
    }
    byId("viewer").classList.toggle("without-images", !geometry);
    byId("no-images").hidden = Boolean(geometry);
    if (!geometry) return;
    if (geometry.id === this.stack?.id) {
      this.#caption(captions);
      return this.#offerDrop();
    }
    const point = this.stack?.toPoint(this.cursor) ?? report.key_slices[0]?.point_mm;
    this.stack = new Stack(this.address, geometry);
    this.moveTo(point ? this.stack.toIndex(point) : this.stack.size.map((size) => size / 2));
    fill(byId("key-slices"), report.key_slices.map((key) => this.#thumbnail(key)));
    this.#caption(captions);
  }

  /** Key slices follow the reader: one whose sign was denied has no caption, and is hidden. */
  #caption(captions) {
    for (const [index, button] of [...byId("key-slices").children].entries()) {
      button.hidden = !captions[index];
      button.title = button.lastChild.textContent = captions[index] ?? "";
    }
  }

  goTo(pointMm) {
    if (this.stack) this.moveTo(this.stack.toIndex(pointMm));
  }

  /** `picked` says that the reader pointed at this very spot, and did not just scroll past it. */
  moveTo(index, picked = false) {
    this.#picked = picked;
    this.cursor = this.stack.clamp(index);
    this.#redraw();
  }

  enlarge(main) {
    for (const pane of this.panes) pane.element.classList.toggle("main", pane === main);
    this.main = main;
  }

  shiftWindow(width, level) {
    byId("window").selectedIndex = -1;
    this.#restyle({
      width: Math.round(Math.max(20, this.look.width + width)),
      level: Math.round(this.look.level + level),
    });
  }

  #restyle(changes) {
    Object.assign(this.look, changes);
    this.#redraw();
  }

  async #redraw() {
    if (!this.stack) return;
    await Promise.all(this.panes.map((pane) => pane.draw()));
    this.#offerDrop();
  }

  #offerDrop() {
    const voxel = this.panes[0].voxelAtCursor();
    byId("drop").hidden = !(this.mayDrop && this.#picked && this.look.lesions && lesionOf(voxel));
  }

  #thumbnail({ caption, point_mm: point }) {
    const canvas = h("canvas");
    const draw = action(async () => {
      const slice = await this.stack.slice("axial", this.stack.toIndex(point)[2]);
      Object.assign(canvas, { width: slice.width, height: slice.height });
      paint(canvas.getContext("2d"), slice, { ...LUNG, lesions: true }, 1.5);
    });
    draw();
    return h("button", { title: caption, onclick: () => this.goTo(point) }, canvas, h("span", caption));
  }

  #press(event) {
    const typing = event.target.matches("input:not([type=checkbox]), select, dialog *");
    if (!this.stack || typing || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in STEP_KEYS) {
      event.preventDefault();
      (this.panes.find((pane) => pane.element.matches(":hover")) ?? this.main).step(STEP_KEYS[event.key]);
    } else if (event.key === "l" || event.key === "o") {
      byId(event.key === "l" ? "show-lobes" : "show-lesions").click();
    } else if (event.key === "0") {
      for (const pane of this.panes) pane.zoom = 1;
      byId("window").selectedIndex = 0;
      this.#restyle(LUNG);
    }
  }
}
