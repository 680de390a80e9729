// A voxel's 16 bits: 11 of HU above air, 3 of the part of the chest, and 2 of the lesion's class.

import { VOCABULARY } from "./vocabulary.js";

/** @typedef {{width: number, height: number, voxels: Uint16Array}} Slice */
/** @typedef {{key: string, label: string, rgb: number[]}} Segment */

// Parts 1 to 5 are the lobes. LUNG is lung that a stroke has added, whose lobe the server decides.
export const FLUID = 6;
export const LUNG = 7;

/** In the order of their labels, from 1. @type {Segment[]} */
export const LOBES = VOCABULARY.lobes;
/** Ground glass, consolidation and fluid. @type {Segment[]} */
export const FINDINGS = VOCABULARY.findings;

/** @param {number} voxel */
export const huOf = (voxel) => (voxel & 0x7ff) - 1024;
/** @param {number} voxel */
export const partOf = (voxel) => (voxel >> 11) & 7;
/** @param {number} voxel */
export const lesionOf = (voxel) => voxel >> 14;
/** @param {number} voxel */
export const lobeOf = (voxel) => (partOf(voxel) < FLUID ? partOf(voxel) : 0);
/** @param {number} voxel */
export const findingOf = (voxel) => (partOf(voxel) === FLUID ? 3 : lesionOf(voxel));
/** @param {number} voxel */
export const labelsOf = (voxel) => [LOBES[lobeOf(voxel) - 1]?.label, FINDINGS[findingOf(voxel) - 1]?.label];

/** @param {number} voxel @param {number} part @param {number} lesion */
export const relabelled = (voxel, part, lesion) => (voxel & 0x7ff) | (part << 11) | (lesion << 14);
