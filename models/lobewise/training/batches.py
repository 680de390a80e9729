"""Endless augmented batches, made on the training device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lobewise.report.anatomy import Lobe
from lobewise.segmentation import tasks
from lobewise.segmentation.tasks import AIR, FLUID, LEFT, LESIONS, LOBES, LUNGS, RIGHT, Task
from lobewise.training.breathing import (
    add_dependent_density,
    add_fissure_haze,
    add_motion,
    exhale,
)
from lobewise.training.cases import Case
from lobewise.training.cavity import (
    add_aorta,
    add_emphysema,
    add_free_air,
    add_pleural_fluid,
    fill_lung,
    lobar_region,
)
from lobewise.training.disease import (
    add_bowel_gas,
    add_ground_glass,
    add_opacity,
    class_by_density,
    is_lung,
    paste_lesions,
)
from lobewise.training.fields import Random, blur, smooth_noise
from lobewise.training.patches import OUTSIDE, PatchCutter
from lobewise.training.recipe import Recipe
from lobewise.training.scanner import rescan
from lobewise.volume.grid import AIR_HU

_CAVITY_SHARES = (0.38, 0.06, 0.24, 0.13, 0.19)
_LESION_SHARES = (0.14, 0.12, 0.74)


class Batch(NamedTuple):
    """In `bits`, `OUTSIDE` marks voxels that teach nothing. `plain_hu` is before rescanning."""

    inputs: Tensor
    bits: Tensor
    plain_hu: Tensor


class Batches:
    def __init__(
        self, cases: Sequence[Case], task: Task, recipe: Recipe, device: torch.device
    ) -> None:
        self.task, self.recipe, self.spacing = task, recipe, task.spacing_xyz_mm[::-1]
        self.cutters = [PatchCutter(case, task, device) for case in cases]
        self.donors = [cutter for cutter in self.cutters if len(cutter.lesion_xyz)]

    def draw(self, random: Random) -> Batch:
        samplers = {LUNGS.name: self._lungs, LESIONS.name: self._lesions, LOBES.name: self._lobes}
        sample = samplers[self.task.name]
        samples = [sample(_pick(self.cutters, random), random) for _ in range(self.recipe.batch)]
        return Batch(*map(torch.cat, zip(*samples, strict=True)))

    def _lungs(self, cutter: PatchCutter, random: Random) -> Batch:
        hu, bits, _ = cutter.cut(self.recipe.patch_zyx, random)
        hu, plain = hu.masked_fill(bits == OUTSIDE, AIR_HU), random.random() < 0.18
        if random.random() < 0.15:
            hu = add_bowel_gas(hu, bits, self.spacing, random)
        if random.random() < 0.15:
            hu = add_emphysema(hu, is_lung(bits), self.spacing, random)
        elif random.random() < 0.2:
            hu = exhale(hu, self.spacing, random)
        if self.recipe.hard_cases and random.random() < 0.4:
            side = int(random.choice([LEFT, RIGHT], p=(0.8, 0.2)))
            if _is_seen(lung := bits == 1 << side):
                hu, aorta = add_aorta(hu, lung, side, self.spacing, random)
                bits = bits.masked_fill(aorta, LUNGS.label_bits["background"])
        if not plain:
            hu, bits = self._fill_cavities(hu, bits, random)
        elif random.random() < 0.2:  # The check of a header's orientation needs these lungs too.
            axis = int(random.choice([2, 3]))
            hu, bits = hu.flip(axis), bits.flip(axis)
        rescanned = rescan(hu, self.spacing, random, true_tissue=not plain)
        return Batch(tasks.chest_windows(rescanned), bits, hu)

    def _fill_cavities(self, hu: Tensor, bits: Tensor, random: Random) -> tuple[Tensor, Tensor]:
        # Both sides often hold the same, so each draws from one seed or from its own.
        seeds = random.integers(2**62, size=2 if random.random() < 0.75 else 1)
        for side, seed in zip((LEFT, RIGHT), np.resize(seeds, 2), strict=True):
            lung, own = bits == 1 << side, np.random.default_rng(seed)
            if not _is_seen(lung):
                continue
            kind = own.choice(["dense", "patchy", "fluid", "air", ""], p=_CAVITY_SHARES)
            if kind == "dense" or (kind == "fluid" and own.random() < 0.2):
                hu = fill_lung(hu, lung, lobar_region(lung, self.spacing, own), self.spacing, own)
            if kind == "patchy" or (kind == "air" and own.random() < 0.2):
                level_hu = own.uniform(-60, 50) if own.random() < 0.6 else own.uniform(-650, -150)
                hu, _ = add_opacity(hu, lung, level_hu, self.spacing, own)
            if kind == "fluid":
                level_hu = own.normal(12 if self.recipe.hard_cases else 6, 7)
                hu, fluid = add_pleural_fluid(hu, lung, level_hu, self.spacing, own)
                bits = bits.masked_fill(fluid, 1 << FLUID + side)
            if kind == "air":
                hu, air = add_free_air(hu, lung, self.spacing, own)
                bits = bits.masked_fill(air, 1 << AIR + side)
        return hu, bits

    def _lesions(self, cutter: PatchCutter, random: Random) -> Batch:
        at_base, clear = random.random() < 0.15, not len(cutter.lesion_xyz)
        hu, bits, _ = cutter.cut(self.recipe.patch_zyx, random, at_base=at_base)
        lung = is_lung(bits)
        hu = self._breathe(hu, lung, clear, random)
        if self.donors and random.random() < (0.35 if clear else 0.1):
            donor = _pick(self.donors, random).cut(self.recipe.patch_zyx, random, on_lesion=True)
            strength = min(random.uniform(0.25, 1.3), 1)
            hu, bits = paste_lesions(hu, bits, donor.hu, donor.bits, strength)
        kind = random.choice(["faint", "patchy", ""], p=_LESION_SHARES)
        if kind == "faint":
            hu, veiled = add_ground_glass(hu, lung, self.spacing, random)
            healthy = bits == LESIONS.label_bits["clear lung"]
            bits = bits.masked_fill(veiled & healthy, LESIONS.label_bits["ground glass"])
        elif kind == "patchy":
            hu, filled = add_opacity(hu, lung, random.uniform(-60, 50), self.spacing, random)
            bits = bits.masked_fill(filled, LESIONS.label_bits["consolidation"])
        bits = class_by_density(hu, bits, self.spacing)
        if random.random() < (0.25 if at_base else 0.05):
            hu = add_bowel_gas(hu, bits, self.spacing, random)
        return Batch(tasks.windows(rescan(hu, self.spacing, random, kernel_share=0.7)), bits, hu)

    def _breathe(self, hu: Tensor, lung: Tensor, clear: bool, random: Random) -> Tensor:
        if random.random() < 0.06:
            hu = add_emphysema(hu, lung, self.spacing, random)
        elif random.random() < 0.3:
            hu = exhale(hu, self.spacing, random)
        if clear:  # beside a real lesion, these would blur its border
            if random.random() < 0.3:
                hu = add_dependent_density(hu, self.spacing, random)
            if random.random() < 0.25:
                hu = add_fissure_haze(hu, self.spacing, random)
            if random.random() < 0.25:
                hu = add_motion(hu, self.spacing, random)
        return hu

    def _lobes(self, cutter: PatchCutter, random: Random) -> Batch:
        hu, bits, lungs_zyx = cutter.cut(self.recipe.patch_zyx, random)
        lung = is_lung(bits)
        if random.random() < 0.3:
            hu = exhale(hu, self.spacing, random)
        if random.random() < 0.2:
            hu = add_motion(hu, self.spacing, random)
        for chance in (0.4, 0.15):
            if random.random() < chance:
                # A fissure often stops an infection, and then marks its edge.
                lobe = 1 << int(random.integers(1, len(Lobe) + 1))
                allowed = bits == lobe if random.random() < 0.35 else lung
                hu, _ = add_opacity(hu, allowed, random.uniform(-750, 50), self.spacing, random)

        # At run time the lungs come from the other networks, and the scan may cut them off.
        wobble = smooth_noise(hu, 25, self.spacing) * random.uniform(0, 0.12)
        seen = blur(lung.float(), (1, 1, 1)) > (random.uniform(0.35, 0.6) + wobble).clamp(0.1, 0.9)
        if random.random() < 0.2:
            end = random.choice([-1, 1])
            edge = np.quantile(end * np.concatenate(lungs_zyx)[:, 0], random.uniform(0.2, 0.95))
            seen &= (end * torch.arange(hu.shape[2], device=hu.device) <= edge)[:, None, None]
            lungs_zyx = [points[end * points[:, 0] <= edge] for points in lungs_zyx]
        centres = np.array([points.sum(0) / max(len(points), 1) for points in lungs_zyx])
        centres += random.normal(0, 1.5, centres.shape)
        left, right = (
            blur((lung & ((bits & LOBES.label_bits[name]) > 0)).float(), (1, 1, 1))
            for name in ("left lung", "right lung")
        )
        sides = torch.where(left > right, LEFT, RIGHT) * seen
        inputs = tasks.lobe_inputs(rescan(hu, self.spacing, random), sides, centres)
        return Batch(inputs, bits.masked_fill(~(lung & seen), OUTSIDE), hu)


def _is_seen(lung: Tensor) -> bool:
    return bool(lung[..., ::4, ::4, ::4].sum() >= 30)


def _pick(cutters: Sequence[PatchCutter], random: Random) -> PatchCutter:
    weights = np.array([cutter.weight for cutter in cutters])
    return cutters[random.choice(len(cutters), p=weights / weights.sum())]
