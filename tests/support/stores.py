"""Take studies through a real Store one step at a time, with no processes and no networks.

The studies are tiny blocks and their reports are made by hand. tests/system has the real worker.
"""

from copy import deepcopy
from datetime import timedelta
from functools import cache
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import generate_uid
from sqlalchemy import select

from lobewise.diagnosis.loading import load_diagnosis_models
from lobewise.diagnosis.revision import answer, revise, supersede, verify
from lobewise.findings.identity import describe_patient, describe_series, describe_study
from lobewise.phantom.series import make_datasets
from lobewise.profiles.table import write_features
from lobewise.report import model
from lobewise.report.anatomy import Lobe
from lobewise.volume.dicom import load_series
from lobewise_services.intake.transfer import Receipt, Sender, Transfer
from lobewise_services.scheduler.completion import Completion
from lobewise_services.settings import Settings
from lobewise_services.store.database import Store
from lobewise_services.store.files import make_folder
from lobewise_services.store.studies import find_study, find_version, read_report
from lobewise_services.store.tables import Study
from lobewise_services.studies import leases, results
from lobewise_services.studies.reissue import publish_reissue
from lobewise_services.studies.revisions import publish_revision
from tests.support.dicom import block, encode

PACS = Sender("PACS")
# So long that only `age` makes them pass.
SETTLE_S, QUIET_S = 100, 1000
diagnosis_models = cache(load_diagnosis_models)


def open_store(folder: Path, **settings) -> Store:
    defaults = {"min_free_disk_mb": 1, "settle_s": SETTLE_S, "quiet_s": QUIET_S}
    return Store(Settings(data_dir=folder / "data", **defaults | settings))


def new_series(slices: int = 12, step_mm: float = 2.5, **attributes) -> list[Dataset]:
    """A series of a new study, unless StudyInstanceUID is given."""
    volume = block((slices, 14, 18), (0.8, 0.9, step_mm))
    return make_datasets(volume, **{"StudyInstanceUID": generate_uid()} | attributes)


def keep(transfer: Transfer, file: Dataset | bytes, **options) -> Receipt:
    with transfer.spool() as part:
        part.write(file if isinstance(file, bytes) else encode(file))
        return transfer.keep(part, **options)


def receive(store: Store, files, sender: Sender = PACS, **options) -> str:
    """Store files in one transfer, and return their study's UID."""
    with Transfer(store, sender) as transfer:
        return [keep(transfer, file, **options) for file in files][-1].study_uid


def study(store: Store, uid: str) -> Study:
    with store.read() as session:
        return find_study(session, uid)


def rows(store: Store, table, uid: str) -> list:
    with store.read() as session:
        query = select(table).filter_by(study_id=find_study(session, uid).id)
        return list(session.scalars(query.order_by(*table.__table__.primary_key)))


def stored_files(store: Store, uid: str) -> list[Path]:
    return sorted(store.folder(study(store, uid).folder).images.glob("*"))


def age(store: Store, uid: str, seconds: float) -> Study:
    """Let time pass since the study's last instance, and have the scheduler look."""
    with store.write() as session:
        find_study(session, uid).last_received_at -= timedelta(seconds=seconds)
    Completion(store).look()
    return study(store, uid)


def start_job(store: Store, holder: str = "worker") -> results.Assignment:
    return results.begin(store, leases.claim(store, holder))


def rescore(report: model.Report, reader: model.ReaderInput) -> model.Report:
    return revise(report, {}, reader, diagnosis_models())


def finish_job(store: Store, job: results.Assignment, lesion_ml=50.0, forms=False) -> int | None:
    """Publish a hand-made report. With `forms`, its SEG, SR and PDF can be had too."""
    volume = load_series(job.headers, job.warnings)
    report = hand_made_report(volume, lesion_ml)
    make_folder(job.folder.view(job.output.name))
    write_features({"none": 0.0}, job.output / "features.csv")
    if forms:
        from lobewise.forms.evidence import Evidence
        from lobewise.forms.seg import write_seg

        lobes = np.ones(volume.hu.shape, np.uint8)
        seg = write_seg(job.output / "seg.dcm", report, volume.source, lobes, lobes)
        evidence = Evidence(source=volume.source, seg=seg, pictures=())
        (job.output / "evidence.json").write_text(evidence.model_dump_json())
    version = results.publish(store, job, report, rescore, {"read": 0.5})
    results.remove_unused_analyses(store, job)
    return version


def reported(store: Store, files=None, sender: Sender = PACS, **options) -> str:
    """The UID of a study that has just been reported, its quiet period not yet over."""
    uid = receive(store, files or new_series(), sender)
    age(store, uid, SETTLE_S)
    assert finish_job(store, start_job(store), **options)
    return uid


def reissued(store: Store, uid: str) -> model.Report:
    """The version that follows a correction of a study that was reported with `forms`."""
    age(store, uid, SETTLE_S)
    job = start_job(store)
    assert publish_reissue(store, job, diagnosis_models(), None)
    results.remove_unused_analyses(store, job)
    return report_of(store, uid)


def changed(files: list[Dataset], **attributes) -> list[Dataset]:
    """Copies with other tags, as a PACS sends them after a correction."""
    copies = deepcopy(files)
    for each in copies:
        each.update(attributes)
    return copies


def report_of(store: Store, uid: str, version: int | None = None) -> model.Report:
    with store.read() as session:
        return read_report(find_version(session, find_study(session, uid), version))


def set_signs(store: Store, uid: str, **signs) -> None:
    old = report_of(store, uid)
    new = supersede(rescore(old, answer(old.reader, signs)), old, "signs")
    publish_revision(store, uid, old.version, new, "signs", "reader")


def sign_report(store: Store, uid: str) -> None:
    old = report_of(store, uid)
    new = verify(supersede(old, old, "signed"), "reader")
    publish_revision(store, uid, old.version, new, "signed", "reader")


def hand_made_report(volume, lesion_ml: float) -> model.Report:
    def burden(lobes: int) -> model.Burden:
        return model.Burden(
            volume_ml=1000 * lobes,
            lesion_ml=lesion_ml * lobes / 5,
            lesion_percent=lesion_ml / 50,
            ground_glass_ml=lesion_ml * lobes / 5,
            consolidation_ml=0,
            severity_score=lobes,
        )

    identity = volume.source.identity
    unscored = model.Report.model_construct(
        study_instance_uid=identity.study_instance_uid,
        series_instance_uid=volume.source.series_instance_uid,
        patient=describe_patient(identity),
        study=describe_study(identity),
        series=describe_series(volume),
        coverage="whole",
        lungs=burden(5),
        lobes=model.Lobes(**{lobe.key: burden(1) for lobe in Lobe}),
        lesions=(),
        key_slices=(),
        automatic_signs={},
        warnings=volume.warnings,
        provenance=model.Provenance(
            software_version="test",
            networks={},
            diagnosis_models={},
            device="cpu",
            spacing_mm=1,
            smoothing_sigma_mm=0,
            timings_s={},
        ),
    )
    return model.Report(**dict(rescore(unscored, model.ReaderInput())))
