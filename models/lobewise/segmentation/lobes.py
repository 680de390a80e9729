"""From the lobe network's logits to lobes."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lobe
from lobewise.segmentation.pieces import MIN_LOBE_SHARE
from lobewise.segmentation.tasks import LEFT, RIGHT
from lobewise.volume.grid import Mask

SURE = 0.9


def read_lobes(
    logits: Tensor, nearest_side: Mask, sides: Mask, plain: Collection[int]
) -> tuple[Mask, dict[Lobe, float]]:
    """Every voxel's likeliest lobe on its own side, lung or not, and how certain each lobe is.

    Certainty is a lobe's mean chance where it is the likeliest. On a side in `plain` view, a
    lobe exists only if the network is sure of enough of it: in place of a resected lobe it makes a
    hesitant guess.
    """
    sample, sampled_sides = logits[:, ::3, ::3, ::3].float().cpu(), sides[::3, ::3, ::3]
    labels = []
    certainty: dict[Lobe, float] = {}
    for each, members in ((LEFT, LEFT_LOBES), (RIGHT, RIGHT_LOBES)):
        inside = sample[:, torch.from_numpy(sampled_sides == each)]
        found = _existing(inside, list(members)) if each in plain else list(members)
        chance, best = inside[found].softmax(0).max(0)
        certainty |= {found[n]: chance[best == n].mean().item() for n in best.unique().tolist()}
        labels.append(np.array(found, np.uint8)[logits[found].max(0).indices.byte().cpu().numpy()])
    return np.where(nearest_side == LEFT, *labels), certainty


def _existing(logits: Tensor, members: list[Lobe]) -> list[Lobe]:
    """Drop the weakest lobe and look again, since its rival may then be sure of the space."""
    while len(members) > 1:
        sure = (logits[members].softmax(0) > SURE).float().mean(1).tolist()
        support = {lobe: s / MIN_LOBE_SHARE[lobe] for lobe, s in zip(members, sure, strict=True)}
        weakest = min(members, key=support.__getitem__)
        if not support[weakest] < 1:  # also for an absent lung, whose shares are NaN
            break
        members.remove(weakest)
    return members
