// The queue page's two charts.

import { h, meter, svg } from "./dom.js";
import { clock, words } from "./format.js";

const ENDS = ["reported", "skipped", "failed"];
const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [640, 220, 34, 10, 22];

/** The least of 1, 2, 5, 10, 20... that reaches a value in four steps. */
function gridStep(highest) {
  const power = 10 ** Math.floor(Math.log10(Math.max(highest / 4, 1)));
  return power * [1, 2, 5, 10].find((factor) => 4 * factor * power >= highest);
}

export function throughputChart(hours) {
  const step = gridStep(Math.max(...hours.map((hour) => hour.reported + hour.skipped + hour.failed)));
  const y = (count) => HEIGHT - BOTTOM - (count / (4 * step)) * (HEIGHT - BOTTOM - TOP);
  const slot = (WIDTH - LEFT) / hours.length;
  const grid = [0, 1, 2, 3, 4].map((line) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y(line * step), y2: y(line * step) }),
    svg("text", { x: LEFT - 8, y: y(line * step) + 4, "text-anchor": "end" }, line * step),
  ]);
  const bars = hours.map((hour, index) => {
    const x = LEFT + index * slot;
    let below = 0;
    const stack = ENDS.filter((end) => hour[end]).map((end) => {
      below += hour[end];
      const box = { x: x + 3, width: slot - 6, y: y(below), height: y(0) - y(hour[end]) };
      return svg("rect", { class: end, ...box }, svg("title", {}, `${clock(hour.start)}: ${hour[end]} ${end}`));
    });
    const place = { x: x + slot / 2, y: HEIGHT - 5, "text-anchor": "middle" };
    return [stack, index % 3 === 1 && svg("text", place, clock(hour.start))];
  });
  const frame = { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Studies an hour" };
  return [svg("svg", frame, grid, bars), h(".legend", ENDS.map((end) => [h(`i.${end}`), words(end)]))];
}

export function stageChart(all, said) {
  // The total holds the quiet period too, and would dwarf the stages.
  const stages = all.filter((stage) => stage.name !== "total");
  const total = all.find((stage) => stage.name === "total");
  const times = (stage) => [h("span.number", said[stage.name][0]), h("span.number.muted", said[stage.name][1])];
  const scale = 100 / Math.max(...stages.map((stage) => stage.p95_s), 0.001);
  return h(
    ".stages",
    stages.map((stage) => [
      h("span", words(stage.name)),
      meter(["median", stage.median_s * scale], ["tail", (stage.p95_s - stage.median_s) * scale]),
      times(stage),
    ]),
    total && [h("b", "Total"), h("span.muted", "from the last image to the report"), times(total)],
  );
}
