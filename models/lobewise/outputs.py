"""Write an analysis to a folder, in every form."""

from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from lobewise.analysis import Analysis
from lobewise.forms.evidence import Evidence
from lobewise.forms.pictures import draw_pictures
from lobewise.forms.registry import FORMS
from lobewise.forms.seg import write_seg
from lobewise.profiles.table import write_features
from lobewise.volume.grid import Mask
from lobewise.volume.nifti import write_nifti
from lobewise.volume.resample import resample_mask


def write_outputs(analysis: Analysis, folder: str | PathLike[str]) -> None:
    """Write the report, the features and the masks and, for DICOM input, the SR and the SEG.

    They take the place of an earlier analysis in the folder only once all are complete.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".lobewise-", dir=folder) as staging:
        _write_all(analysis, Path(staging))
        for form in FORMS.values():
            if form.written and not Path(staging, form.file).exists():
                (folder / form.file).unlink(missing_ok=True)
        for path in Path(staging).iterdir():
            path.replace(folder / path.name)


def write_evidence(analysis: Analysis, folder: Path) -> Evidence:
    """Write only what needs the images: features.csv, seg.dcm and evidence.json.

    The SR and the PDF of any later version of the report can be drawn from the evidence.
    """
    evidence = _write_from_pixels(analysis, _masks_on_input_grid(analysis), folder)
    (folder / "evidence.json").write_text(evidence.model_dump_json(), encoding="utf-8")
    return evidence


def _write_all(analysis: Analysis, folder: Path) -> None:
    report, masks = analysis.report, _masks_on_input_grid(analysis)
    # zlib releases the GIL, so the masks are compressed while the rest is drawn.
    with ThreadPoolExecutor(1) as pool:
        writing = [
            pool.submit(write_nifti, folder / f"{name}.nii.gz", mask, analysis.volume.grid)
            for name, mask in masks.items()
        ]
        evidence = _write_from_pixels(analysis, masks, folder)
        for form in FORMS.values():
            if form.draw and form.written and (evidence.source or not form.needs_dicom):
                (folder / form.file).write_bytes(form.draw(report, evidence))
        for task in writing:
            task.result()


def _masks_on_input_grid(analysis: Analysis) -> dict[str, Mask]:
    segmentation, grid = analysis.segmentation, analysis.volume.grid
    masks = {
        "lobes": segmentation.lobes,
        "lesions": segmentation.lesions,
        "pleura": segmentation.pleura,
    }
    return {
        name: resample_mask(mask, segmentation.image.grid, grid)
        for name, mask in masks.items()
        if mask is not None
    }


def _write_from_pixels(analysis: Analysis, masks: dict[str, Mask], folder: Path) -> Evidence:
    report, source = analysis.report, analysis.volume.source
    write_features(analysis.features, folder / "features.csv")
    seg = write_seg(folder / "seg.dcm", report, source, **masks) if source else None
    return Evidence(source=source, seg=seg, pictures=draw_pictures(report, analysis.segmentation))
