"""A reader's changes to the masks. A worker then measures the study again."""

from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import numpy as np

from lobewise.errors import DeclinedError
from lobewise.findings.edits import Edit, Stroke, WholeLesion, apply_edits
from lobewise.findings.lesions import drop_lesions
from lobewise.forms.evidence import Evidence
from lobewise.report.model import PointMm, Report
from lobewise.segmentation.result import Segmentation
from lobewise.volume.masks import Drawing, read_mask
from lobewise.volume.model import Volume
from lobewise.volume.source import SourceSeries
from lobewise_services.errors import ConflictError, NotFoundError, VersionRequiredError
from lobewise_services.review.history import word_lesions, word_upload
from lobewise_services.review.reading import current_report
from lobewise_services.store.database import Store
from lobewise_services.store.files import StudyFolder
from lobewise_services.store.studies import find_study, find_version, read_report
from lobewise_services.store.tables import ReportVersion
from lobewise_services.store.view import View
from lobewise_services.studies.corrections import SUFFIX, Correction, Restoration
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
    report = _report_to_replace(store, uid, seen_version)
    file = file.rename(file.with_suffix(_suffix_for(file)))
    with _one_at_a_time:
        _read_upload(store, uid, report, file)
    submit_correction(store, uid, report.version, file, actor)


def upload_effects(store: Store, uid: str, file: Path) -> list[str]:
    """What `replace_mask` would do with a file, in sentences."""
    report = current_report(store, uid, None)
    with _one_at_a_time:
        drawing = _read_upload(store, uid, report, file.rename(file.with_suffix(_suffix_for(file))))
        return word_upload(report, drawing)


def edit_masks(
    store: Store, uid: str, seen_version: int | None, edits: list[Edit], actor: str
) -> None:
    """Edits add to the current masks. What can be seen to be wrong is declined here and now."""
    report = current_report(store, uid, seen_version)
    grid = current_view(store, uid).grid
    for stroke in edits:
        if isinstance(stroke, Stroke):
            stroke.check(grid, has_pleura=report.pleura is not None)
    _submit(store, uid, report.version, Correction(edits=edits), actor)


def edit_effects(store: Store, uid: str, edits: list[Edit]) -> list[str]:
    """The volumes that `edit_masks` would give, which need no worker."""
    report, view = current_report(store, uid, None), current_view(store, uid)
    with _one_at_a_time:
        lobes, lesions, fluid = view.masks()
        # The view does not know the fluid's sides, and no lesion's volume rests on them.
        pleura = (fluid, np.zeros(fluid.shape, bool)) if report.pleura else (None, None)
        image = Volume(view.hu(), view.grid)
        edited = apply_edits(Segmentation(image, lobes, lesions, view.coverage, (), *pleura), edits)
    return word_lesions(report, edited.lesions, view.grid)


def drop_lesion(
    store: Store, uid: str, seen_version: int | None, point_mm: PointMm, actor: str
) -> None:
    version = current_report(store, uid, seen_version).version
    lesion_ml_at(current_view(store, uid), point_mm)  # It declines a point on no lesion.
    edit = WholeLesion(tool="lesion", label="clear", point_mm=point_mm)
    _submit(store, uid, version, Correction(edits=[edit]), actor)


def restore_masks(
    store: Store, uid: str, seen_version: int | None, version: int, actor: str
) -> None:
    report = _report_to_replace(store, uid, seen_version)
    with store.read() as session:
        study = find_study(session, uid)
        wanted = find_version(session, study, version)
        current = find_version(session, study, report.version)
    earlier = read_report(wanted)
    if why := why_not_restorable(store.folder(study.folder), wanted, earlier, current, report):
        raise ConflictError(why)
    restore = Restoration(
        version=version,
        analysis=wanted.analysis,
        corrected=earlier.provenance.mask_corrected,
        networks=earlier.provenance.networks,
    )
    _submit(store, uid, report.version, Correction(restore=restore), actor)


def why_not_restorable(
    folder: StudyFolder, row: ReportVersion, report: Report, current: ReportVersion, latest: Report
) -> str | None:
    if row.analysis == current.analysis:
        return f"version {row.version} has the masks that the report has now"
    if row.fingerprint != current.fingerprint:
        return f"version {row.version} was measured on other images"
    # Release 0.1.0 kept the networks' masks for the latest analysis alone.
    redrawn = report.provenance.networks != latest.provenance.networks
    if redrawn and not folder.masks(row.analysis).exists():
        return f"the masks of version {row.version} were not kept"
    return None


def lesion_ml_at(view: View, point_mm: PointMm) -> float:
    with _one_at_a_time:
        lesions = view.lesions()
        kept = drop_lesions(lesions, view.grid, [point_mm])
    return round((np.count_nonzero(lesions) - np.count_nonzero(kept)) * view.grid.voxel_ml, 2)


def source_of(store: Store, uid: str, version: int | None = None) -> SourceSeries | None:
    evidence = form_path(store, uid, "seg.dcm", version).with_name(EVIDENCE)
    return Evidence.model_validate_json(evidence.read_bytes()).source


def _report_to_replace(store: Store, uid: str, seen_version: int | None) -> Report:
    report = current_report(store, uid, seen_version)
    if seen_version is None and report.provenance.mask_corrected:
        raise VersionRequiredError("this would replace a reader's mask")
    return report


def _submit(store: Store, uid: str, version: int, correction: Correction, actor: str) -> None:
    with TemporaryDirectory(dir=store.spool) as folder:
        file = Path(folder, f"correction{SUFFIX}")
        file.write_text(correction.model_dump_json())
        submit_correction(store, uid, version, file, actor)


def _read_upload(store: Store, uid: str, report: Report, file: Path) -> Drawing:
    limit = max(VOXELS_FOR_ANY_SCAN, VOXELS_A_SLICE * report.series.slice_count)
    source = source_of(store, uid, report.version)
    return read_mask(file, source.frame_of_reference_uid if source else None, limit)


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
