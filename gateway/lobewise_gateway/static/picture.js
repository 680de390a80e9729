// Turn a slice into what a canvas draws: greys, tints and outlines.

import { FINDINGS, LOBES, findingOf, huOf, lobeOf } from "./voxels.js";

/** @typedef {import("./voxels.js").Slice} Slice */
/** @typedef {{width: number, level: number, lobes: boolean, lesions: boolean}} Look */

const TINT_ALPHA = 41;

/** @param {Slice} slice @param {(data: Uint8ClampedArray, at: number, voxel: number) => void} colour */
function bitmap({ width, height, voxels }, colour) {
  const image = new ImageData(width, height);
  for (let i = 0; i < voxels.length; i++) colour(image.data, 4 * i, voxels[i]);
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/** @param {Slice} slice @param {Look} look */
export function greys(slice, { width, level }) {
  return bitmap(slice, (data, at, voxel) => {
    data[at] = data[at + 1] = data[at + 2] = ((huOf(voxel) - level) / width + 0.5) * 255;
    data[at + 3] = 255;
  });
}

/** @param {Slice} slice */
function tints(slice) {
  return bitmap(slice, (data, at, voxel) => {
    if (!findingOf(voxel)) return;
    data.set(FINDINGS[findingOf(voxel) - 1].rgb, at);
    data[at + 3] = TINT_ALPHA;
  });
}

/**
 * Marching squares: for each label from 1, its border through the midpoints between voxels.
 * @param {Slice} slice @param {(voxel: number) => number} labelOf
 */
function borders({ width, height, voxels }, labelOf) {
  const labels = voxels.map(labelOf);
  const paths = LOBES.map(() => new Path2D());
  for (let y = 1; y < height; y++) {
    for (let x = 1, i = y * width + 1; x < width; x++, i++) {
      const here = labels[i];
      if (here === labels[i - 1] && here === labels[i - width] && here === labels[i - width - 1]) continue;
      const corners = [labels[i - width - 1], labels[i - width], here, labels[i - 1]];
      const midpoints = [[x, y - 0.5], [x + 0.5, y], [x, y + 0.5], [x - 0.5, y]];
      for (const label of new Set(corners.filter(Boolean))) {
        const crossed = midpoints.filter((_, side) => (corners[side] === label) !== (corners[(side + 1) % 4] === label));
        for (const [order, [across, down]] of crossed.entries()) paths[label - 1][order % 2 ? "lineTo" : "moveTo"](across, down);
      }
    }
  }
  return paths;
}

/**
 * Returns what draws a slice's masks on a context whose unit is a voxel. `pixel` is a screen pixel in that unit.
 * @param {Slice} slice @param {Look} look
 * @returns {(context: CanvasRenderingContext2D, pixel: number) => void}
 */
export function overlay(slice, look) {
  const tinted = look.lesions && tints(slice);
  const layers = [
    { paths: look.lesions && borders(slice, findingOf), segments: FINDINGS, width: 1 },
    { paths: look.lobes && borders(slice, lobeOf), segments: LOBES, width: 1.5 },
  ];
  return (context, pixel) => {
    if (tinted) context.drawImage(tinted, 0, 0);
    for (const { paths, segments, width } of layers) {
      if (!paths) continue;
      for (const [index, { rgb }] of segments.entries()) {
        Object.assign(context, { strokeStyle: `rgb(${rgb})`, lineWidth: width * pixel, lineCap: "round" });
        context.stroke(paths[index]);
      }
    }
  };
}

/**
 * Returns `make`, which remembers its last result for as long as the arguments are the same objects.
 * @template {unknown[]} A
 * @template R
 * @param {(...given: A) => R} make
 * @returns {(...given: A) => R}
 */
export function remembering(make) {
  /** @type {{given: A, result: R} | undefined} */
  let last;
  return (...given) => {
    if (!last?.given.every((each, index) => each === given[index])) last = { given, result: make(...given) };
    return last.result;
  };
}
