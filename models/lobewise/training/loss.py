"""Cross-entropy plus Dice for labels that may allow several classes, and a loss for steadiness."""

import torch
from torch import Tensor

from lobewise.segmentation.tasks import GROUND_GLASS, LESIONS, LOBES, LUNGS, Task

# Tversky's weight. With plain Dice (0.5), lesions come out a seventh too small even in training.
MISSED_LESION_SHARE = 0.7
UNSTEADY_WEIGHT = 5
# Lungs and lobes are large and smooth, so every third voxel in y or x teaches as much as all.
_EVERY_YX = {LUNGS.name: (1, 3), LESIONS.name: (1, 1), LOBES.name: (3, 3)}
_SLACK_VOXELS = {LUNGS.name: 150, LESIONS.name: 500, LOBES.name: 500}
_DICE_WEIGHT = {"lesion": 1.0, "pleural effusion": 0.4, "pneumothorax": 0.05}
# Unweighted, these rare classes are learnt late, and free air not at all.
_VOXEL_WEIGHT = {"pleural effusion": 2.0, "pneumothorax": 6.0}


def partial_label_loss(logits: Tensor, bits: Tensor, task: Task) -> Tensor:
    """A voxel counts for a structure only where its label settles whether it belongs to it."""
    (y, x), slack = _EVERY_YX[task.name], _SLACK_VOXELS[task.name]
    logits, bits = logits[..., ::y, ::x], bits[..., ::y, ::x]
    chances = logits.float().softmax(1).unbind(1)
    allowed = torch.stack([c * ((bits[:, 0] >> n) & 1) for n, c in enumerate(chances)]).sum(0)
    labelled = bits[:, 0] > 0
    weight = labelled.float()
    for name, times in _VOXEL_WEIGHT.items() if task is LUNGS else ():
        weight[labelled & ((bits[:, 0] | task.label_bits[name]) == task.label_bits[name])] = times
    loss = -(allowed.clamp(min=1e-7).log() * weight).sum() / labelled.sum().clamp(min=1) * 2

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
        dice = (overlap + slack) / ((1 - missed) * predicted + missed * true + slack)
        loss = loss + (1 - dice.mean()) * _DICE_WEIGHT.get(name, 1 / len(task.scored))
    return loss


def unsteady_loss(logits: Tensor, plain_logits: Tensor) -> Tensor:
    """How far the lesions of rescanned patches stray from those found before rescanning."""
    found, plain = (
        each[..., ::2, ::2].float().softmax(1)[:, GROUND_GLASS:].sum(1).flatten(1)
        for each in (logits, plain_logits.detach())
    )
    size = (found.detach() + plain).sum(1) + 250
    return UNSTEADY_WEIGHT * ((found - plain).square().sum(1) / size).mean()
