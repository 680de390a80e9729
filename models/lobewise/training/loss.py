"""Cross-entropy plus Dice for labels that may allow several classes, and a loss for steadiness."""

import torch
from torch import Tensor

from lobewise.segmentation.tasks import GROUND_GLASS, LOBES, Task

# Tversky's weight. With plain Dice (0.5), lesions come out a seventh too small even in training.
MISSED_LESION_SHARE = 0.7
UNSTEADY_WEIGHT = 5


def partial_label_loss(logits: Tensor, bits: Tensor, task: Task) -> Tensor:
    """A voxel counts for a structure only where its label settles whether it belongs to it."""
    if task is LOBES:  # Lobes are large and smooth: a ninth of the voxels teaches as much.
        logits, bits = logits[..., ::3, ::3], bits[..., ::3, ::3]
    chances = logits.float().softmax(1).unbind(1)
    allowed = torch.stack([c * ((bits[:, 0] >> n) & 1) for n, c in enumerate(chances)]).sum(0)
    labelled = bits[:, 0] > 0
    loss = -(allowed.clamp(min=1e-7).log() * labelled).sum() / labelled.sum().clamp(min=1) * 2

    for name in task.scored:
        structure = task.label_bits[name]
        inside = labelled & ((bits[:, 0] | structure) == structure)
        known = inside | (labelled & ((bits[:, 0] & structure) == 0))
        members = [chance for n, chance in enumerate(chances) if structure >> n & 1]
        chance = sum(members[1:], members[0]) * known
        # Per patch, so that a small lesion weighs as much as a large one; the constant keeps a
        # patch without the structure from dominating.
        overlap, predicted, true = (t.sum((1, 2, 3)) for t in (chance * inside, chance, inside))
        missed = MISSED_LESION_SHARE if name == "lesion" else 0.5
        dice = (overlap + 500) / ((1 - missed) * predicted + missed * true + 500)
        loss = loss + (1 - dice.mean()) * (1 if name == "lesion" else 1 / len(task.scored))
    return loss


def unsteady_loss(logits: Tensor, plain_logits: Tensor) -> Tensor:
    """How far the lesions of rescanned patches stray from those found before rescanning."""
    found, plain = (
        each[..., ::2, ::2].float().softmax(1)[:, GROUND_GLASS:].sum(1).flatten(1)
        for each in (logits, plain_logits.detach())
    )
    size = (found.detach() + plain).sum(1) + 250
    return UNSTEADY_WEIGHT * ((found - plain).square().sum(1) / size).mean()
