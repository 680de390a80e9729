// Three planes through one point, with the key slices beside them and the tools above.

import { Problem, action, get, hasRole } from "./api.js";
import { Brush } from "./brush.js";
import { byId, fill, h } from "./dom.js";
import { Pane } from "./pane.js";
import { greys, overlay } from "./picture.js";
import { Prior } from "./prior.js";
import { Stack } from "./slices.js";
import { Source } from "./source.js";
import { FINDINGS, lesionOf } from "./voxels.js";

/** @type {Record<string, number>} */
const STEP_KEYS = { ArrowUp: 1, ArrowDown: -1, PageUp: 10, PageDown: -10 };
const LUNG = { width: 1600, level: -600 };
const ZOOM_STEP = 1.4;

const field = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (byId(id));

export class Viewer {
  /** @type {Stack | null} */
  stack = null;
  /** @type {Source | null} */
  source = null;
  cursor = [0, 0, 0];
  look = { ...LUNG, lobes: true, lesions: true };
  tool = "locate";
  #editable = false;
  #picked = false;
  #priorUid = "";

  /** @param {string} address @param {import("./masks.js").MaskActions} masks */
  constructor(address, masks) {
    this.address = address;
    this.brush = new Brush(masks, () => this.#restyle({}));
    this.panes = [new Pane("axial", this), new Pane("coronal", this), new Pane("sagittal", this)];
    this.prior = new Prior(this);
    this.main = this.panes[0];
    fill(byId("panes"), [...this.panes, this.prior.pane].map((pane) => pane.element));
    this.enlarge(this.main);
    byId("show-lobes").onchange = byId("show-lesions").onchange = () => this.#restyle({});
    byId("window").onchange = () => {
      const [width, level] = field("window").value.split("/").map(Number);
      this.#restyle({ width, level });
    };
    byId("show-source").onchange = this.#showSource;
    byId("show-prior").onchange = this.#showPrior;
    byId("link-prior").onchange = () => this.prior.link(field("link-prior").checked);
    for (const button of byId("tools").querySelectorAll("button")) button.onclick = () => this.#take(button.value);
    byId("tool-brush").hidden = !hasRole("reader");
    byId("zoom-in").onclick = () => this.main.zoomBy(ZOOM_STEP);
    byId("zoom-out").onclick = () => this.main.zoomBy(1 / ZOOM_STEP);
    byId("drop").onclick = () => this.stack && masks.drop(this.stack.toPoint(this.cursor));
    byId("relabel").onclick = () => this.stack && masks.relabel(this.stack.toPoint(this.cursor), this.#otherClass);
    byId("panes").addEventListener("drawn", () => this.#offerLesion());
    document.addEventListener("keydown", (event) => this.#press(event));
  }

  /**
   * Follow the report: a new analysis brings new slices, and the reader keeps their place.
   * @param {any} report @param {any} wording @param {boolean} editable
   */
  async show(report, wording, editable) {
    byId("fluid-key").hidden = !report.pleura;
    this.#editable = editable;
    const geometry = await get(this.address).catch((error) => {
      if (!(error instanceof Problem && error.status === 404)) throw error;
      byId("no-images").textContent = error.message;
    });
    byId("viewer").classList.toggle("without-images", !geometry);
    byId("no-images").hidden = Boolean(geometry);
    if (!geometry) return;
    const priorUid = report.change?.study_instance_uid ?? "";
    const known = this.stack?.id === geometry.id && this.stack;
    const stack = known || new Stack(this.address, geometry);
    if (!known) {
      const point = this.stack?.toPoint(this.cursor) ?? report.key_slices[0]?.point_mm;
      [this.stack, this.source] = [stack, null];
      this.moveTo(point ? stack.toIndex(point) : stack.size.map((size) => size / 2));
      fill(byId("key-slices"), report.key_slices.map((/** @type {any} */ key) => this.#thumbnail(stack, key.point_mm)));
      this.#showSource();
    }
    this.prior.caption = `Prior: ${wording.previous_study ?? "undated"}`;
    if (!known || priorUid !== this.#priorUid) {
      this.#priorUid = priorUid;
      this.#showPrior();
    }
    this.#caption(wording.key_slices);
    this.brush.follow(report, stack, editable);
    this.#offerLesion();
  }

  /** Key slices follow the reader: one whose sign was denied has no caption, and is hidden. @param {(string | null)[]} captions */
  #caption(captions) {
    for (const [index, button] of byId("key-slices").querySelectorAll("button").entries()) {
      button.hidden = !captions[index];
      button.title = button.children[1].textContent = captions[index] ?? "";
    }
  }

  /** @param {number[]} pointMm */
  goTo(pointMm) {
    if (!this.stack) return;
    this.moveTo(this.stack.toIndex(pointMm));
    for (const pane of this.panes) pane.reveal();
    byId("panes").scrollIntoView({ block: "nearest" });
  }

  /** @param {string} key */
  goToLobe(key) {
    return action(async () => {
      const point = (await this.stack?.landmarks())?.lobes[key];
      if (point) this.goTo(point);
    })();
  }

  /** `picked` says that the reader pointed at this very spot, and did not just scroll past it. @param {number[]} index */
  moveTo(index, picked = false) {
    if (!this.stack) return;
    this.#picked = picked;
    this.cursor = this.stack.clamp(index);
    this.#redraw();
  }

  /** @param {Pane} main */
  enlarge(main) {
    for (const pane of this.panes) pane.element.classList.toggle("main", pane === main);
    this.main = main;
  }

  /** @param {number} width @param {number} level */
  shiftWindow(width, level) {
    field("window").value = "";
    this.#restyle({ width: Math.round(Math.max(20, this.look.width + width)), level: Math.round(this.look.level + level) });
  }

  /** @param {string} tool */
  #take(tool) {
    this.tool = tool;
    for (const button of byId("tools").querySelectorAll("button")) button.ariaPressed = String(button.value === tool);
    this.brush.choose(tool === "brush");
    this.#redraw();
  }

  #showSource = action(async () => {
    const [box, stack] = [field("show-source"), this.stack];
    try {
      const source = box.checked && stack ? new Source(stack, await get(`${this.address}/source`)) : null;
      if (stack === this.stack) this.source = box.checked ? source : null;
    } catch (error) {
      box.checked = false;
      throw error;
    } finally {
      this.#redraw();
    }
  });

  #showPrior = action(async () => {
    const box = field("show-prior");
    byId("prior-toggle").hidden = !this.#priorUid;
    box.checked &&= Boolean(this.#priorUid);
    try {
      if (box.checked && this.stack) await this.prior.open(this.#priorUid, this.stack);
    } catch (error) {
      box.checked = false;
      throw error;
    } finally {
      if (box.checked) this.enlarge(this.panes[0]);
      byId("viewer").classList.toggle("comparing", box.checked);
      this.#redraw();
    }
  });

  /** The panes know a new look by its being a new object. @param {{width?: number, level?: number}} changes */
  #restyle(changes) {
    const look = { ...this.look, ...changes, lobes: field("show-lobes").checked, lesions: field("show-lesions").checked };
    if (JSON.stringify(look) !== JSON.stringify(this.look)) this.look = look;
    this.#redraw();
  }

  #redraw() {
    for (const pane of this.panes) pane.draw();
    this.prior.follow();
  }

  get #otherClass() {
    return FINDINGS[lesionOf(this.main.voxelAtCursor()) === 1 ? 1 : 0];
  }

  /** A whole lesion is what the server knows as one, so strokes that may have split it come first. */
  #offerLesion() {
    const offered = this.#editable && this.#picked && this.look.lesions && !this.brush.strokes.length;
    byId("picked").hidden = !(offered && lesionOf(this.main.voxelAtCursor()));
    byId("relabel").textContent = `All ${this.#otherClass.label.toLowerCase()}`;
  }

  /** @param {Stack} stack @param {number[]} point */
  #thumbnail(stack, point) {
    const canvas = /** @type {HTMLCanvasElement} */ (h("canvas"));
    const draw = action(async () => {
      const slice = await stack.planes.axial.get(stack.toIndex(point)[2]);
      const look = { ...LUNG, lobes: false, lesions: true };
      const context = Object.assign(canvas, { width: slice.width, height: slice.height }).getContext("2d");
      context?.drawImage(greys(slice, look), 0, 0);
      if (context) overlay(slice, look)(context, 1.5);
    });
    draw();
    return h("button", { onclick: () => this.goTo(point) }, canvas, h("span"));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const typing = /** @type {Element} */ (event.target).matches("input:not([type=checkbox]), textarea, select, dialog *");
    if (!this.stack || typing || event.altKey) return;
    const panes = [...this.panes, this.prior.pane];
    const pane = panes.find(({ pointer }) => pointer) ?? panes.find(({ element }) => element === event.target) ?? this.main;
    if (event.key === "Tab") for (const each of panes) each.pointer = null; // A parked mouse gives way.
    /** @type {Record<string, () => void>} */
    const keys = {
      l: () => byId("show-lobes").click(),
      o: () => byId("show-lesions").click(),
      0: () => this.#reset(),
      "+": () => pane.zoomBy(ZOOM_STEP),
      "=": () => pane.zoomBy(ZOOM_STEP),
      "-": () => pane.zoomBy(1 / ZOOM_STEP),
      "[": () => this.brush.resize(-2),
      "]": () => this.brush.resize(2),
      "ctrl+z": () => (event.shiftKey ? this.brush.redo() : this.brush.undo()),
      "ctrl+y": () => this.brush.redo(),
    };
    const key = event.ctrlKey || event.metaKey ? `ctrl+${event.key.toLowerCase()}` : event.key;
    if (key in STEP_KEYS) pane.step(STEP_KEYS[key]);
    else if (key in keys) keys[key]();
    else return;
    event.preventDefault();
  }

  #reset() {
    for (const pane of [...this.panes, this.prior.pane]) pane.reset();
    field("window").value = `${LUNG.width}/${LUNG.level}`;
    this.#restyle(LUNG);
  }
}
