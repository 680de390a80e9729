// Fetch slices of the analysed chest, and paint them with their overlays.

import { call } from "./api.js";
import { VOCABULARY } from "./vocabulary.js";

// `axes` are the volume's axes along the picture's width, height and depth.
export const PLANES = {
  axial: { axes: [0, 1, 2], headUp: false, sides: ["R", "L", "A", "P"] },
  coronal: { axes: [0, 2, 1], headUp: true, sides: ["R", "L", "S", "I"] },
  sagittal: { axes: [1, 2, 0], headUp: true, sides: ["A", "P", "S", "I"] },
};
// In the order of their labels, from 1.
const { lobes: OUTLINED, findings: TINTED } = VOCABULARY;
const LESION_OPACITY = 0.16;
const KEPT_SLICES = 600;

export const huOf = (voxel) => (voxel & 0x7ff) - 1024;
const isFluid = (voxel) => ((voxel >> 11) & 7) === 6;
const lobeOf = (voxel) => (isFluid(voxel) ? 0 : (voxel >> 11) & 7);
export const lesionOf = (voxel) => voxel >> 14;
const findingOf = (voxel) => (isFluid(voxel) ? 3 : lesionOf(voxel));
export const labelsOf = (voxel) => [OUTLINED[lobeOf(voxel) - 1]?.label, TINTED[findingOf(voxel) - 1]?.label];

export class Stack {
  #slices = new Map();

  constructor(address, geometry) {
    Object.assign(this, { address, id: geometry.id, size: geometry.size_xyz });
    Object.assign(this, { spacing: geometry.spacing_xyz_mm, origin: geometry.origin_mm });
  }

  clamp(index) {
    return index.map((value, axis) => Math.max(0, Math.min(this.size[axis] - 1, Math.round(value))));
  }

  toIndex(pointMm) {
    return this.clamp(pointMm.map((mm, axis) => (mm - this.origin[axis]) / this.spacing[axis]));
  }

  toPoint(index) {
    return index.map((value, axis) => this.origin[axis] + value * this.spacing[axis]);
  }

  /** Resolves to `{width, height, voxels}`. */
  slice(plane, depth) {
    const key = `${plane}/${depth}`;
    const slice = this.#slices.get(key) ?? this.#fetch(plane, key);
    this.#slices.delete(key); // A Map keeps its order, so the first key is the longest unused.
    this.#slices.set(key, slice);
    if (this.#slices.size > KEPT_SLICES) this.#slices.delete(this.#slices.keys().next().value);
    return slice;
  }

  async #fetch(plane, key) {
    try {
      const response = await call("GET", `${this.address}/${key}`);
      const [width, height] = PLANES[plane].axes.map((axis) => this.size[axis]);
      return { width, height, voxels: new Uint16Array(await response.arrayBuffer()) };
    } catch (error) {
      this.#slices.delete(key);
      throw error;
    }
  }
}

function picture({ width, height, voxels }, look) {
  const image = new ImageData(width, height);
  const black = look.level - look.width / 2;
  for (let i = 0; i < voxels.length; i++) {
    const grey = Math.max(0, Math.min(255, ((huOf(voxels[i]) - black) * 255) / look.width));
    const tint = look.lesions && findingOf(voxels[i]) && TINTED[findingOf(voxels[i]) - 1].rgb;
    for (let channel = 0; channel < 3; channel++) {
      image.data[4 * i + channel] = tint ? grey + (tint[channel] - grey) * LESION_OPACITY : grey;
    }
    image.data[4 * i + 3] = 255;
  }
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** Marching squares: for each label from 1, its border through the midpoints between voxels. */
function borders({ width, height, voxels }, labelOf) {
  const paths = [];
  for (let y = 1; y < height; y++) {
    for (let x = 1, i = y * width + 1; x < width; x++, i++) {
      const [a, b] = [labelOf(voxels[i - width - 1]), labelOf(voxels[i - width])];
      const [c, d] = [labelOf(voxels[i]), labelOf(voxels[i - 1])];
      if (a === b && b === c && c === d) continue;
      const corners = [a, b, c, d];
      const midpoints = [[x, y - 0.5], [x + 0.5, y], [x, y + 0.5], [x - 0.5, y]];
      for (const label of new Set(corners.filter(Boolean))) {
        const path = (paths[label - 1] ??= new Path2D());
        midpoints
          .filter((_, side) => (corners[side] === label) !== (corners[(side + 1) % 4] === label))
          .forEach((point, order) => (order % 2 ? path.lineTo(...point) : path.moveTo(...point)));
      }
    }
  }
  return paths;
}

/** Paint a slice on a context whose unit is one voxel. `pixel` is a screen pixel in that unit. */
export function paint(context, slice, look, pixel) {
  context.imageSmoothingQuality = "high";
  context.drawImage(picture(slice, look), 0, 0);
  const outline = (labelOf, segments, width) =>
    borders(slice, labelOf).forEach((path, index) => {
      Object.assign(context, { strokeStyle: `rgb(${segments[index].rgb})`, lineWidth: width * pixel, lineCap: "round" });
      context.stroke(path);
    });
  if (look.lesions) outline(findingOf, TINTED, 1);
  if (look.lobes) outline(lobeOf, OUTLINED, 1.5);
}
