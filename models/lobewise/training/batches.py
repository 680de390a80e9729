"""Endless augmented batches, made on the training device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lobewise.report.anatomy import Lobe
from lobewise.segmentation import tasks
from lobewise.segmentation.tasks import LEFT, LESIONS, LOBES, RIGHT, Task
from lobewise.training.breathing import (
    add_dependent_density,
    add_fissure_haze,
    add_motion,
    exhale,
)
from lobewise.training.cases import Case
from lobewise.training.disease import (
    add_bowel_gas,
    add_effusion,
    add_opacity,
    is_lung,
    paste_lesions,
)
from lobewise.training.fields import Random, blur, smooth_noise
from lobewise.training.patches import OUTSIDE, Source
from lobewise.training.recipe import Recipe
from lobewise.training.scanner import rescan

BACKGROUND = 1  # as a bit set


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
        self.sources = [Source(case, task, device) for case in cases]
        self.donors = [source for source in self.sources if len(source.lesion_xyz)]

    def draw(self, random: Random) -> Batch:
        sample = self._lobes if self.task is LOBES else self._lungs_or_lesions
        samples = [sample(_pick(self.sources, random), random) for _ in range(self.recipe.batch)]
        return Batch(*map(torch.cat, zip(*samples, strict=True)))

    def _lungs_or_lesions(self, source: Source, random: Random) -> Batch:
        hard = self.recipe.hard_cases
        at_base = hard and random.random() < 0.2
        hu, bits, _ = source.cut(self.recipe.patch_zyx, random, at_base=at_base)
        if self.task is LESIONS:
            hu = self._breathe(hu, not len(source.lesion_xyz), random)
        if self.donors and random.random() < (0.1 if len(source.lesion_xyz) else 0.4):
            donor = _pick(self.donors, random).cut(self.recipe.patch_zyx, random, on_lesion=True)
            strength = min(random.uniform(0.3, 1.4), 1)
            hu, bits = paste_lesions(hu, bits, donor.hu, donor.bits, strength)
        if random.random() < (0.12 if self.task is LESIONS else 0.4):
            solid = self.task is LESIONS or random.random() < 0.6
            level_hu = random.uniform(-60, 50) if solid else random.uniform(-650, -150)
            hu, filled = add_opacity(hu, is_lung(bits), level_hu, self.spacing, random)
            if self.task is LESIONS:
                bits = bits.masked_fill(filled, LESIONS.label_bits["consolidation"])
        if random.random() < 0.08:
            hu, fluid = add_effusion(hu, is_lung(bits), self.spacing, random)
            bits = bits.masked_fill(fluid, BACKGROUND)
        if random.random() < (0.05 if self.task is LESIONS and not at_base else 0.25):
            hu = add_bowel_gas(hu, bits, self.spacing, random)
        rescanned = rescan(hu, self.spacing, random, kernel_share=0.8 if hard else 0.5)
        return Batch(tasks.windows(rescanned), bits, hu)

    def _breathe(self, hu: Tensor, clear: bool, random: Random) -> Tensor:
        if random.random() < 0.3:
            hu = exhale(hu, self.spacing, random)
        if clear:  # beside a real lesion, these would blur its border
            if random.random() < 0.35:
                hu = add_dependent_density(hu, self.spacing, random)
            if self.recipe.hard_cases and random.random() < 0.35:
                hu = add_fissure_haze(hu, self.spacing, random)
            if random.random() < 0.25:
                hu = add_motion(hu, self.spacing, random)
        return hu

    def _lobes(self, source: Source, random: Random) -> Batch:
        hu, bits, lungs_zyx = source.cut(self.recipe.patch_zyx, random)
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


def _pick(sources: Sequence[Source], random: Random) -> Source:
    weights = np.array([source.weight for source in sources])
    return sources[random.choice(len(sources), p=weights / weights.sum())]
