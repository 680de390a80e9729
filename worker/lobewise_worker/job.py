"""Analyse one claimed study. Only this module and the warm-up need torch."""

import logging
from dataclasses import replace
from functools import partial

from lobewise.analysis import VERDICTS, Analysis, Models, load_models, measure
from lobewise.diagnosis.revision import revise
from lobewise.errors import DeclinedError
from lobewise.outputs import write_evidence
from lobewise.report.model import ReaderInput, Report
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.result import Segmentation
from lobewise.timing import timed
from lobewise.volume.choice import Verdict
from lobewise.volume.dicom import load_series
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_linear
from lobewise_services.settings import Settings
from lobewise_services.store.database import Store
from lobewise_services.store.files import make_folder
from lobewise_services.store.masks import StoredMasks, load_masks, save_masks
from lobewise_services.store.studies import read_report
from lobewise_services.store.view import save_view
from lobewise_services.studies import results
from lobewise_services.studies.leases import Lease
from lobewise_services.studies.models import models_in_use
from lobewise_services.studies.reissue import Reissue, publish_reissue
from lobewise_services.studies.results import Assignment
from lobewise_worker.correcting import as_corrected, asked_for
from lobewise_worker.role import Work
from lobewise_worker.warm_up import warm_up

log = logging.getLogger("lobewise.worker")

Timings = dict[str, float]
CUT_OFF = {
    Verdict.SLIVER_MISSING: "A sliver of the lungs is cut off.",
    Verdict.PARTIAL: "Much of the lungs is cut off.",
}


def load_work(settings: Settings) -> Work:
    models = load_models(
        settings.weights_dir, settings.models_dir, settings.device, settings.prevalence
    )
    warm_up(models)
    return Work(partial(run_job, models), models.networks.device)


def run_job(models: Models, store: Store, lease: Lease) -> None:
    if (job := results.begin(store, lease)) is None:
        return
    if isinstance(job, Reissue):
        reissue(store, job, models)
        return
    log.info("analysing", extra={"study": lease.study_id, "instances": job.series.instances})
    timings_s: Timings = {}
    try:
        with timed(timings_s, "read"):
            volume = load_series(job.headers, job.warnings)
        with timed(timings_s, "segment"):
            found, models = find_masks(job, volume, models)
        # When the lungs are cut off, more slices or a better series may yet help.
        verdict = VERDICTS.get(found.coverage)
        if not verdict or results.record_verdict(store, job, verdict, CUT_OFF[verdict]):
            report_on(store, job, volume, found, models, timings_s)
    except DeclinedError as refusal:  # The one place that catches "this input is declined".
        log.info("declined", extra={"study": lease.study_id})
        if job.new_mask:
            results.refuse_mask(store, job, str(refusal))
        else:
            results.record_verdict(store, job, Verdict.DECLINED, as_sentence(str(refusal)))
    finally:
        results.remove_unused_analyses(store, job)


def reissue(store: Store, job: Reissue, models: Models) -> None:
    """The same findings under corrected details. It needs neither the images nor the networks."""
    try:
        version = publish_reissue(store, job, models.diagnosis, models.prevalence)
        log.info("reissued", extra={"study": job.study.id, "version": version})
    finally:
        results.remove_unused_analyses(store, job)


def find_masks(job: Assignment, volume: Volume, models: Models) -> tuple[Segmentation, Models]:
    """What the networks find, and the models under which to report that.

    A reader corrects what they saw. So a correction takes the stored masks, if they are intact,
    and its report names the networks that drew them, even if others have been installed since.
    """
    if job.corrects:
        made = read_report(job.corrects).provenance
        analysis, versions = job.corrects.analysis, made.networks
        restore = (asked := asked_for(job)) and asked.restore
        # Release 0.1.0 kept the networks' masks with the latest analysis alone.
        if restore and job.folder.masks(restore.analysis).exists():
            analysis, versions = restore.analysis, restore.networks
        if stored := load_masks(job.folder, analysis, made.mask_corrected):
            image = Volume(resample_linear(volume.hu, volume.grid, stored.grid), stored.grid)
            networks = replace(models.networks, versions=versions)
            return stored.with_image(image), replace(models, networks=networks)
        if restore:
            raise DeclinedError(f"The masks of version {restore.version} are damaged.")
    return segment(volume, models.networks), models


def report_on(
    store: Store,
    job: Assignment,
    volume: Volume,
    found: Segmentation,
    models: Models,
    timings_s: Timings,
) -> None:
    """Measure what the networks `found`, or a reader's mask in its place, and publish that."""
    if corrected := as_corrected(job, volume, found):
        analysis = measure(volume, corrected, models, timings_s, uncorrected=found)
    else:
        analysis = measure(volume, found, models, timings_s)
    if (asked := asked_for(job)) and asked.restore:
        cause = f"a reader restored the masks of version {asked.restore.version}"
        job = replace(job, new_mask_cause=cause)
    publish(store, job, analysis, found, models)


def publish(
    store: Store, job: Assignment, analysis: Analysis, found: Segmentation, models: Models
) -> None:
    segmentation, timings_s = analysis.segmentation, dict(analysis.report.provenance.timings_s)
    with timed(timings_s, "outputs"):
        make_folder(job.output)
        write_evidence(analysis, job.output)
        save_masks(job.folder.masks(job.output.name), StoredMasks.from_segmentation(found))
        save_view(job.folder.view(job.output.name), segmentation)
        if analysis.report.provenance.mask_corrected:
            save_masks(
                job.folder.corrected(job.output.name), StoredMasks.from_segmentation(segmentation)
            )

    with store.read() as session:
        used = models_in_use(session, models.diagnosis, job.study.site)

    def rescore(report: Report, reader: ReaderInput) -> Report:
        return revise(report, analysis.features, reader, used, models.prevalence)

    version = results.publish(
        store, job, rescore(analysis.report, ReaderInput()), rescore, timings_s
    )
    about = {"study": job.study.id, "version": version, "seconds": timings_s}
    log.info("reported" if version else "result no longer wanted", extra=about)


def as_sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."
