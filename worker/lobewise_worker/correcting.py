"""The masks that a job measures: the networks', with what readers have made of them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lobewise.errors import DeclinedError
from lobewise.findings.correction import (
    apply_drawing,
    carry_over,
    replace_lesions,
    revert_cleared_lung,
)
from lobewise.findings.edits import apply_edits
from lobewise.findings.parts import parts_of
from lobewise.segmentation.result import Segmentation
from lobewise.volume.masks import read_mask
from lobewise.volume.model import Volume
from lobewise.volume.nifti import read_nifti
from lobewise.volume.resample import resample_mask
from lobewise_services.store.files import StudyFolder
from lobewise_services.store.masks import StoredMasks, load_masks, read_masks
from lobewise_services.studies.corrections import SUFFIX, Correction
from lobewise_services.studies.results import Assignment


def asked_for(job: Assignment) -> Correction | None:
    """None if nothing was asked, or a file was uploaded."""
    if job.new_mask is None or job.new_mask.suffix != SUFFIX:
        return None
    return Correction.model_validate_json(job.new_mask.read_bytes())


def as_corrected(job: Assignment, volume: Volume, found: Segmentation) -> Segmentation | None:
    """None if the networks' masks are to be measured as they are."""
    asked = asked_for(job)
    if asked and asked.restore:
        if job.corrects is None:
            raise DeclinedError("The images have changed since that version.")
        if not asked.restore.corrected:
            return None
        return _kept(job.folder, job.folder.corrected(asked.restore.analysis), found)
    if job.new_mask is None:
        return _kept(job.folder, job.kept_mask, found) if job.kept_mask else None
    if asked:
        before = _kept(job.folder, job.kept_mask, found) if job.kept_mask else found
        after = apply_edits(before, asked.edits)
        same_lesions = np.array_equal(before.lesions, after.lesions)
        same_parts = same_lesions and np.array_equal(parts_of(before), parts_of(after))
        if same_parts and before.warnings == after.warnings:
            raise DeclinedError("The strokes change nothing.")
    else:
        before = _kept_or_found(job, found)
        frame_uid = volume.source.frame_of_reference_uid if volume.source else None
        after = apply_drawing(before, read_mask(job.new_mask, frame_uid), found.lesions)
    if not after.lobes.any():
        raise DeclinedError("No lung would be left.")
    return revert_cleared_lung(found, before, after)


def _kept_or_found(job: Assignment, found: Segmentation) -> Segmentation:
    """An upload is the way to mend a study whose corrected masks are damaged."""
    try:
        return _kept(job.folder, job.kept_mask, found) if job.kept_mask else found
    except DeclinedError:
        return found


def _kept(folder: StudyFolder, path: Path, found: Segmentation) -> Segmentation:
    """The masks as a reader left them in one analysis, on those that were `found` now."""
    if path.suffix != ".npz":  # Release 0.1.0 kept the lesions, and a reader could change no more.
        kept, kept_grid = read_nifti(path)
        grid = found.image.grid
        seen = resample_mask(kept + 1, kept_grid, grid)  # 0 is now "outside".
        return replace_lesions(found, np.where(seen, seen - 1, found.lesions), grid)
    if (corrected := read_masks(path)) is None:
        raise DeclinedError("The reader's stored masks are damaged. Restore an earlier version's.")
    before = load_masks(folder, path.parent.name, corrected=True)
    # If the networks' are damaged, nothing tells what the reader changed, so all of it is kept.
    empty = {name: np.zeros_like(mask) for name, mask in corrected.masks.items()}
    return carry_over(found, _bare(before or replace(corrected, masks=empty)), _bare(corrected))


def _bare(stored: StoredMasks) -> Segmentation:
    """Comparing masks takes no image."""
    blank = np.broadcast_to(np.float32(0), stored.grid.shape_zyx)
    return stored.with_image(Volume(blank, stored.grid))
