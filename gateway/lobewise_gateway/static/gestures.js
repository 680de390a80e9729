// What the mouse, a finger and the keyboard do on one pane.

/** @typedef {import("./pane.js").Pane} Pane */
/** @typedef {(point: number[], moved: number[]) => void} Drag `moved` is in screen pixels. */

const WHEEL_STEP = 40; // A touchpad sends many small movements for each notch of a mouse.
/** @type {Record<string, number[]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** Each tool starts at a point of the picture, and returns what follows the drag. @type {Record<string, (pane: Pane, start: number[]) => Drag>} */
const TOOLS = {
  locate(pane, start) {
    const locate = (/** @type {number[]} */ point) => pane.host.moveTo(pane.indexAt(point), true);
    locate(start);
    return locate;
  },
  pan: (pane) => (_, moved) => pane.panBy(moved.map((pixels) => -pixels / pane.scale)),
  window: (pane) => (_, [across, down]) => pane.host.shiftWindow(4 * across, 4 * down),
  ruler(pane, from) {
    const measure = (/** @type {number[]} */ to) => {
      pane.ruler = { from, to, depth: pane.shownDepth ?? 0 };
      pane.draw();
    };
    measure(from);
    return measure;
  },
  brush(pane, start) {
    const { brush, stack } = pane.host;
    const extend = stack && brush?.begin(stack, pane.indexAt(start));
    return (point) => extend?.(pane.indexAt(point));
  },
};

/** @param {Pane} pane */
export function listen(pane) {
  listenToPointer(pane);
  listenToWheel(pane);
  listenToKeys(pane);
}

/** @param {Pane} pane */
function listenToPointer(pane) {
  const { canvas, host } = pane;
  /** @type {Drag | null} */
  let drag = null;
  let last = [0, 0];
  canvas.onpointerdown = (event) => {
    if (pane.shownDepth === undefined || !event.isPrimary) return;
    canvas.setPointerCapture(event.pointerId);
    const tool = [event.shiftKey ? "pan" : host.tool, "pan", "window"][event.button];
    drag = TOOLS[tool]?.(pane, pane.under(event));
    last = [event.clientX, event.clientY];
  };
  canvas.onpointermove = (event) => {
    if (!event.isPrimary) return;
    pane.pointer = pane.under(event);
    drag?.(pane.pointer, [event.clientX - last[0], event.clientY - last[1]]);
    last = [event.clientX, event.clientY];
    pane.draw();
  };
  canvas.onpointerup = canvas.onpointercancel = () => (drag = null);
  canvas.onpointerleave = () => {
    pane.pointer = null;
    pane.draw();
  };
  canvas.ondblclick = () => host.tool === "brush" || host.enlarge(pane);
  canvas.oncontextmenu = (event) => event.preventDefault();
}

/** @param {Pane} pane */
function listenToWheel(pane) {
  let turned = 0;
  const turn = (/** @type {WheelEvent} */ event) => {
    event.preventDefault();
    if (event.ctrlKey) return pane.zoomBy(2 ** (-event.deltaY / 300), pane.under(event));
    const delta = event.deltaY || (event.shiftKey ? event.deltaX : 0); // Shift turns the wheel sideways.
    turned += event.deltaMode ? Math.sign(delta) * WHEEL_STEP : delta;
    if (Math.abs(turned) < WHEEL_STEP) return;
    // A busy browser joins several notches of about 100 into one event.
    pane.step(-Math.sign(turned) * Math.max(1, Math.round(Math.abs(turned) / 110)) * (event.shiftKey ? 5 : 1));
    turned = 0;
  };
  pane.canvas.addEventListener("wheel", turn, { passive: false });
}

/** Shift and an arrow move the crosshair, and Space uses the tool there. @param {Pane} pane */
function listenToKeys(pane) {
  const { element, host } = pane;
  element.onfocus = element.onblur = () => pane.draw();
  element.onkeydown = (event) => {
    if (event.target !== element || event.ctrlKey || event.metaKey || event.altKey) return;
    const [x, y] = pane.crosshair;
    if (event.shiftKey && event.key in ARROWS) {
      const [across, down] = ARROWS[event.key].map((way) => way * (event.repeat ? 3 : 1));
      if (host.tool === "window") host.shiftWindow(20 * across, 20 * down);
      else if (host.tool === "pan") pane.panBy([10 * across, 10 * down]);
      else host.moveTo(pane.indexAt([x + across, y + down]), true);
      if (host.tool === "ruler" && pane.ruler) pane.ruler.to = pane.crosshair;
      if (host.tool !== "pan") pane.reveal();
    } else if (event.key === " ") {
      TOOLS[host.tool](pane, [x, y]);
    } else if (event.key === "Enter") {
      host.enlarge(pane);
    } else return;
    pane.pointer = null;
    event.preventDefault();
    event.stopPropagation();
  };
}
