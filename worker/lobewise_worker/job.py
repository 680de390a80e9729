"""Analyse one claimed study. This is the only module of the service that needs torch."""

import logging
from functools import partial
from pathlib import Path

import numpy as np

from lobewise.analysis import Analysis, Models, correct, load_models, measure
from lobewise.errors import DeclinedError
from lobewise.findings.revision import revise
from lobewise.outputs import write_evidence
from lobewise.report.model import ReaderInput, Report
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.timing import timed
from lobewise.volume.dicom import load_series
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.masks import read_mask
from lobewise.volume.model import Volume
from lobewise.volume.nifti import read_nifti, write_nifti
from lobewise.volume.resample import resample_mask
from lobewise_services.review.view import save_view
from lobewise_services.settings import Settings
from lobewise_services.store import results
from lobewise_services.store.database import Store
from lobewise_services.store.files import make_folder
from lobewise_services.store.leases import Lease
from lobewise_services.store.results import CORRECTED_MASK, Assignment
from lobewise_services.store.tables import Verdict
from lobewise_worker.role import Work

log = logging.getLogger("lobewise.worker")

Timings = dict[str, float]
CUT_OFF = {
    Coverage.SLIVER_MISSING: (Verdict.SLIVER_MISSING, "A sliver of the lungs is cut off."),
    Coverage.PARTIAL: (Verdict.PARTIAL, "Much of the lungs is cut off."),
}


def load_work(settings: Settings) -> Work:
    models = load_models(
        settings.weights_dir, settings.models_dir, settings.device, settings.prevalence
    )
    return Work(partial(run_job, models), models.networks.device)


def run_job(models: Models, store: Store, lease: Lease) -> None:
    if (job := results.begin(store, lease)) is None:
        return
    log.info("analysing", extra={"study": lease.study_id, "instances": job.series.instances})
    timings_s: Timings = {}
    try:
        if analysis := analyze_assignment(store, job, models, timings_s):
            publish(store, job, analysis, models)
    except DeclinedError as refusal:  # The one place that catches "this input is declined".
        log.info("declined", extra={"study": lease.study_id})
        if job.new_mask:
            results.refuse_mask(store, job, str(refusal))
        else:
            results.pass_verdict(store, job, Verdict.DECLINED, as_sentence(str(refusal)))
    finally:
        results.tidy(store, job)


def analyze_assignment(
    store: Store, job: Assignment, models: Models, timings_s: Timings
) -> Analysis | None:
    """None when the lungs are cut off and more slices, or a better series, may yet help."""
    with timed(timings_s, "read"):
        volume = load_series(job.headers, job.warnings)
    with timed(timings_s, "segment"):
        segmentation = segment(volume, models.networks)
    cut_off = CUT_OFF.get(segmentation.coverage)
    if cut_off and not results.pass_verdict(store, job, *cut_off):
        return None
    if job.new_mask:
        mask = read_readers_mask(job.new_mask, volume)
    elif job.kept_mask:
        mask = carry_over(job.kept_mask, segmentation)
    else:
        return measure(volume, segmentation, models, timings_s)
    return correct(volume, segmentation, models, *mask, timings_s)


def read_readers_mask(path: Path, volume: Volume) -> tuple[Mask, Grid]:
    return read_mask(path, volume.source.frame_of_reference_uid if volume.source else None)


def carry_over(path: Path, segmentation: Segmentation) -> tuple[Mask, Grid]:
    """The reader's lesions as far as the reader saw, and the network's in later slices."""
    kept, kept_grid = read_nifti(path)
    grid = segmentation.image.grid
    shifted = resample_mask(kept + 1, kept_grid, grid)  # 0 is now "outside".
    return np.where(shifted > 0, shifted - 1, segmentation.lesions), grid


def publish(store: Store, job: Assignment, analysis: Analysis, models: Models) -> None:
    segmentation, timings_s = analysis.segmentation, dict(analysis.report.provenance.timings_s)
    with timed(timings_s, "outputs"):
        make_folder(job.output)
        write_evidence(analysis, job.output)
        save_view(job.folder.view(job.output.name), segmentation)
        if analysis.report.provenance.mask_corrected:
            write_nifti(job.output / CORRECTED_MASK, segmentation.lesions, segmentation.image.grid)

    def rescore(report: Report, reader: ReaderInput) -> Report:
        return revise(report, analysis.features, reader, models.diagnosis, models.prevalence)

    version = results.publish(store, job, analysis.report, rescore, timings_s)
    about = {"study": job.study.id, "version": version, "seconds": timings_s}
    log.info("reported" if version else "result no longer wanted", extra=about)


def as_sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."
