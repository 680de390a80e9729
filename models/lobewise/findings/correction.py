"""Put what a reader drew in the place of the networks' masks, and keep it when they change."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from lobewise.errors import DeclinedError
from lobewise.findings.edits import Resection, apply_edits, note_resections, resected_lobes
from lobewise.findings.parts import LUNG, REACH_MM, nearest_lobes, parts_of, with_parts
from lobewise.report.anatomy import FLUID, Lesion
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Grid, Mask, bounding_box
from lobewise.volume.masks import Drawing
from lobewise.volume.resample import resample_mask

MAX_STRAY_SHARE = 0.1
ONE_LABEL = "The mask has one label, so what was consolidation before was kept."
_LEFT_OUT = "of the mask lay outside the lungs and was left out."


def apply_drawing(
    segmentation: Segmentation, drawing: Drawing, automatic: Mask | None = None
) -> Segmentation:
    """The segmentation with a file's lesions, and with the changes in its lobes and fluid.

    `automatic` are the networks' lesions, if the segmentation's own are a reader's.
    """
    lesions, grid, chest = drawing.lesions, drawing.grid, segmentation.image.grid
    classes = segmentation.lesions
    if automatic is not None:
        classes = np.where(classes, classes, automatic)
    # A file that comes back unchanged from a coarser grid must not blur what it was made from.
    unchanged = np.array_equal(lesions, resample_mask(segmentation.lesions, chest, grid))
    if drawing.named and unchanged and lesions.any():
        lesions, grid = segmentation.lesions, chest
    if drawing.anatomy and drawing.paint_anatomy:
        segmentation = _replace_anatomy(segmentation, drawing, drawing.paint_anatomy())
    corrected = replace_lesions(segmentation, lesions, grid)
    # One unnamed label outlines the lesions, and does not say that none is consolidation.
    dense = Lesion.CONSOLIDATION.value
    if drawing.named or (lesions == dense).any():
        return corrected
    restored = (corrected.lesions != 0) & (classes == dense)
    corrected.lesions[restored] = dense
    return replace(corrected, warnings=corrected.warnings + (ONE_LABEL,) * bool(restored.any()))


def _replace_anatomy(segmentation: Segmentation, drawing: Drawing, drawn: Mask) -> Segmentation:
    """Only what differs on the file's own grid is taken, so untouched borders stay as they are."""
    chest, grid = segmentation.image.grid, drawing.grid
    listed = np.zeros(256, bool)
    listed[list(drawing.anatomy)] = True
    listed[FLUID] &= segmentation.pleura is not None  # Or the other cavity would pass for dry.
    parts = parts_of(segmentation)
    before = resample_mask(parts, chest, grid)
    # A part that the file lacks stays, and so does the lobe that an editor cut out under a lesion.
    drawn = np.where(listed[drawn], drawn, before * (~listed[before] | (drawing.lesions != 0)))
    changed = drawn != before
    if not changed.any():
        return segmentation
    around = bounding_box(changed, 1)
    changed[around] = ndimage.maximum_filter(changed[around], 3)
    new = resample_mask((drawn + 1) * changed, grid, chest)  # 0 is now "unchanged".
    parts = np.where(new, new - 1, parts)
    for label in np.flatnonzero(listed).tolist():
        if (before == label).any() and not (drawn == label).any():
            parts[parts == label] = 0
    return note_resections(with_parts(segmentation, parts, segmentation.lesions))


def replace_lesions(segmentation: Segmentation, mask: Mask, grid: Grid) -> Segmentation:
    """The segmentation with this lesion mask, which may be on any grid in the scan's space.

    What the reader marks beside the lungs becomes part of the nearest lobe, and is no longer
    fluid or free air.
    """
    chest = segmentation.image.grid
    lesions, parts = resample_mask(mask, grid, chest), parts_of(segmentation)
    outside = np.argwhere((lesions != 0) & (parts == 0))
    parts[tuple(outside.T)] = nearest_lobes(segmentation.lobes, outside, REACH_MM)
    # What was taken for fluid is lung of that side, however far the aerated lung has shrunk.
    parts[(lesions != 0) & (parts >= FLUID)] = LUNG
    corrected = with_parts(segmentation, parts, lesions)

    # Measured on the mask's own grid, where resampling cannot pass for a loss.
    in_lung = resample_mask((corrected.lobes != 0).view(np.uint8), chest, grid)
    marked = np.count_nonzero(mask)
    stray = marked - np.count_nonzero(mask * in_lung)
    warnings = [w for w in segmentation.warnings if not w.endswith((ONE_LABEL, _LEFT_OUT))]
    if stray > MAX_STRAY_SHARE * marked:
        raise DeclinedError(
            f"{stray / marked:.0%} of the lesion mask lies far outside the lungs. "
            "Does it belong to this series?"
        )
    if stray > marked / 50:
        warnings.append(f"{stray / marked:.0%} {_LEFT_OUT}")
    return replace(corrected, warnings=tuple(warnings))


def revert_cleared_lung(
    found: Segmentation, before: Segmentation, after: Segmentation
) -> Segmentation:
    """What became lung only by being marked as a lesion is lung no longer, once that is cleared."""
    cleared = (before.lesions != 0) & (after.lesions == 0) & (after.lobes != 0) & (found.lobes == 0)
    if not cleared.any():
        return after
    return with_parts(after, np.where(cleared, parts_of(found), parts_of(after)), after.lesions)


def carry_over(found: Segmentation, before: Segmentation, corrected: Segmentation) -> Segmentation:
    """A reader's changes to the masks `before`, made again on those that were `found` since.

    The lesions are the reader's as far as the reader saw, and the networks' in later slices.
    """
    old, grid = corrected.image.grid, found.image.grid
    theirs, earlier, parts = parts_of(corrected), parts_of(before), parts_of(found)
    if np.array_equal(old.affine, grid.affine) and np.array_equal(earlier, parts):
        return replace(corrected, image=found.image)
    changes = resample_mask((theirs + 1) * (theirs != earlier), old, grid)  # 0 is "unchanged".
    seen = resample_mask(corrected.lesions + 1, old, grid)  # 0 is "outside".
    lesions = np.where(seen, seen - 1, found.lesions)
    carried = with_parts(found, np.where(changes, changes - 1, parts), found.lesions)
    resections = [
        Resection.model_validate({"tool": "resect", "lobe": lobe.key})
        for lobe in resected_lobes(corrected.warnings)
    ]
    return apply_edits(replace_lesions(carried, lesions, grid), resections)
