// Show brush strokes on a slice before they are saved, by the rules of lobewise/findings/edits.py.

import { PLANES } from "./slices.js";
import { FINDINGS, FLUID, LOBES, LUNG, huOf, lesionOf, lobeOf, partOf, relabelled } from "./voxels.js";

/** @typedef {import("./voxels.js").Slice} Slice */
/** @typedef {{tool: "brush", label: string, points_mm: number[][], radius_mm: number, hu: number[], reach: string}} Stroke */
/** @typedef {{normals_xy: number[][], levels: number[][]}} Chest */

/** @param {number} lobe */
const sideOf = (lobe) => LOBES[lobe - 1]?.key.split("_")[0];
/** @param {{key: string}[]} segments @param {string} label */
const numberOf = (segments, label) => segments.findIndex(({ key }) => key === label) + 1;

/** @param {string} label @returns {(voxel: number) => number} */
function painter(label) {
  const [lobe, lesion] = [numberOf(LOBES, label), numberOf(FINDINGS, label)];
  if (lobe) return (voxel) => relabelled(voxel, lobe, lesionOf(voxel));
  if (label === "fluid") return (voxel) => relabelled(voxel, FLUID, 0);
  if (lesion) return (voxel) => relabelled(voxel, lobeOf(voxel) || LUNG, lesion);
  return (voxel) => relabelled(voxel, label === "clear" ? lobeOf(voxel) : 0, 0);
}

/** @param {Stroke} stroke @param {Chest | null} chest @returns {(voxel: number, index: number[]) => boolean} */
function reachOf({ reach, label }, chest) {
  if (reach === "chest") {
    return (_, [x, y, z]) => Boolean(chest?.normals_xy.every(([a, b], n) => a * x + b * y <= chest.levels[z][n]));
  }
  const side = sideOf(numberOf(LOBES, label));
  const parts = Array.from({ length: LUNG + 1 }, (_, part) => part > 0 && (!side || sideOf(part) === side));
  return (voxel) => parts[partOf(voxel)] && (reach === "outline" || lesionOf(voxel) > 0 || partOf(voxel) === FLUID);
}

/**
 * @param {Slice} slice @param {import("./slices.js").Stack} stack @param {import("./slices.js").Plane} plane
 * @param {number} depth @param {Stroke[]} strokes @param {Chest | null} chest
 * @returns {Slice}
 */
export function withStrokes(slice, stack, plane, depth, strokes, chest) {
  if (strokes.length === 0) return slice;
  const { axes: [across, down, deep], headUp } = PLANES[plane];
  const { width, height } = slice;
  const voxels = slice.voxels.slice();
  const index = [0, 0, 0].with(deep, depth);
  for (const stroke of strokes) {
    const [paint, reaches, [lowest, highest]] = [painter(stroke.label), reachOf(stroke, chest), stroke.hu];
    const reach = Math.floor(stroke.radius_mm / Math.min(...stack.spacing));
    for (const centre of stroke.points_mm.map((point) => stack.toIndex(point))) {
      const apart = (/** @type {number} */ axis) => ((index[axis] - centre[axis]) * stack.spacing[axis]) ** 2;
      const room = stroke.radius_mm ** 2 - apart(deep);
      if (room < 0) continue;
      for (let y = Math.max(0, centre[down] - reach); y <= Math.min(height - 1, centre[down] + reach); y++) {
        for (let x = Math.max(0, centre[across] - reach); x <= Math.min(width - 1, centre[across] + reach); x++) {
          index[across] = x;
          index[down] = y;
          const at = (headUp ? height - 1 - y : y) * width + x;
          const hu = huOf(voxels[at]);
          if (apart(across) + apart(down) > room || hu < lowest || hu > highest) continue;
          if (reaches(voxels[at], index)) voxels[at] = paint(voxels[at]);
        }
      }
    }
  }
  return { width, height, voxels };
}
