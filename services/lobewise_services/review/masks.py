"""A reader's changes to the lesion mask. A worker then measures the study again."""

from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import numpy as np

from lobewise.errors import DeclinedError
from lobewise.findings.lesions import drop_lesions
from lobewise.forms.evidence import Evidence
from lobewise.report.model import PointMm
from lobewise.volume.masks import read_mask
from lobewise.volume.nifti import write_nifti
from lobewise_services.errors import NotFoundError, VersionRequiredError
from lobewise_services.review.reading import current_report
from lobewise_services.store.database import Store
from lobewise_services.store.view import View
from lobewise_services.studies.forms import EVIDENCE, form_path, view_folder
from lobewise_services.studies.requests import submit_correction

HEAD_BYTES = 352
VOXELS_A_SLICE = 1024 * 1024
VOXELS_FOR_ANY_SCAN = 2**28  # Room for a thick-slice scan that was redrawn on a fine grid.

# A whole mask can take hundreds of megabytes, so a process holds one at a time.
_one_at_a_time = Lock()


def current_view(store: Store, uid: str, check: bool = False) -> View:
    folder = view_folder(store, uid)
    try:
        return View.from_folder(folder, check)
    except (FileNotFoundError, EOFError, ValueError):
        raise NotFoundError("the viewer's images are missing; run the study again") from None


def replace_mask(store: Store, uid: str, seen_version: int | None, file: Path, actor: str) -> None:
    """Hand in a SEG or a NIfTI file. One that cannot be read is declined here and now."""
    report = current_report(store, uid, seen_version)
    if seen_version is None and report.provenance.mask_corrected:
        raise VersionRequiredError("this would replace a reader's mask")
    file = file.rename(file.with_suffix(_suffix_for(file)))
    limit = max(VOXELS_FOR_ANY_SCAN, VOXELS_A_SLICE * report.series.slice_count)
    with _one_at_a_time:
        read_mask(file, _frame_of_reference(store, uid, report.version), limit)
    submit_correction(store, uid, report.version, file, actor)


def drop_lesion(
    store: Store, uid: str, seen_version: int | None, point_mm: PointMm, actor: str
) -> None:
    version = current_report(store, uid, seen_version).version
    view = current_view(store, uid, check=True)
    with TemporaryDirectory(dir=store.spool) as folder:
        file = Path(folder, "mask.nii.gz")
        with _one_at_a_time:
            write_nifti(file, drop_lesions(view.lesions(), view.grid, [point_mm]), view.grid)
        submit_correction(store, uid, version, file, actor)


def lesion_ml_at(view: View, point_mm: PointMm) -> float:
    with _one_at_a_time:
        lesions = view.lesions()
        kept = drop_lesions(lesions, view.grid, [point_mm])
    return round((np.count_nonzero(lesions) - np.count_nonzero(kept)) * view.grid.voxel_ml, 2)


def _frame_of_reference(store: Store, uid: str, version: int) -> str | None:
    evidence = form_path(store, uid, "seg.dcm", version).with_name(EVIDENCE)
    source = Evidence.model_validate_json(evidence.read_bytes()).source
    return source.frame_of_reference_uid if source else None


def _suffix_for(file: Path) -> str:
    """An HTTP body has no name, so its format is told from each one's magic bytes."""
    with file.open("rb") as opened:
        head = opened.read(HEAD_BYTES)
    if head[128:132] == b"DICM":
        return ".dcm"
    if head.startswith(b"\x1f\x8b"):
        return ".nii.gz"
    if head[344:347] == b"n+1" or head[4:7] == b"n+2":
        return ".nii"
    raise DeclinedError("the mask is neither NIfTI nor a DICOM segmentation")
