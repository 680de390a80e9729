// The share of lung involved in each of a patient's studies.

import { h, svg } from "./dom.js";
import { day } from "./format.js";

/** @typedef {{day: string, lesion_percent: number, words: string, severity: string}} Point */

const [WIDTH, HEIGHT, SIDE, TOP, BOTTOM] = [360, 110, 36, 20, 22];
const LABEL_WIDTH = 76;

/** Time runs to scale. Labels that would collide give way to later ones. @param {Point[]} points */
export function trendChart(points) {
  if (points.length < 2) return null;
  const times = points.map((point) => Date.parse(point.day));
  const [first, span] = [Math.min(...times), Math.max(...times) - Math.min(...times)];
  const highest = Math.max(1, ...points.map((point) => point.lesion_percent));
  const places = points.map((point, n) => ({
    point,
    x: SIDE + (WIDTH - 2 * SIDE) * (span ? (times[n] - first) / span : n / (points.length - 1)),
    y: HEIGHT - BOTTOM - ((HEIGHT - BOTTOM - TOP) * point.lesion_percent) / highest,
  }));
  const said = (/** @type {Point} */ point) => `${day(point.day)}: ${point.words}, ${point.severity}`;
  let taken = Infinity;
  const marks = places.toReversed().map(({ point, x, y }) => {
    const dot = svg("circle", { cx: x, cy: y, r: 3.5 }, svg("title", {}, said(point)));
    if (taken - x < LABEL_WIDTH) return dot;
    taken = x;
    return [dot, svg("text", { x, y: y - 8 }, point.words), svg("text", { x, y: HEIGHT - 5 }, day(point.day))];
  });
  const frame = { class: "trend", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": points.map(said).join(". ") };
  const axis = svg("line", { x1: 0, x2: WIDTH, y1: HEIGHT - BOTTOM, y2: HEIGHT - BOTTOM });
  const line = svg("polyline", { points: places.map(({ x, y }) => `${x},${y}`).join(" ") });
  return [h("p.muted.small", "Lung involved, over time"), svg("svg", frame, axis, line, marks)];
}
