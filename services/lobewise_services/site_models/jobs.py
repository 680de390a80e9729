"""The scheduler's chores: run the fits, one at a time, and keep the records up to date."""

import json
import logging
import os
import subprocess
import sys
import time
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import insert, select, update

from lobewise.diagnosis.loading import DiagnosisModels, read_model
from lobewise.errors import DeclinedError
from lobewise_services.review.cohort import write_cohort
from lobewise_services.site_models import fit_process
from lobewise_services.site_models.fits import UNFINISHED, Member, choose_cohort
from lobewise_services.site_models.records import note_installed, site_records
from lobewise_services.store.database import Store
from lobewise_services.store.tables import Fit, FitState, FittedModel, FittedOn, Release, Study, now

log = logging.getLogger("lobewise.models")

SCORING_BUDGET_S = 5
PROGRESS_EVERY_S = 0.5
# At the lowest priority and on one core, a fit takes only what the studies leave.
NICENESS = 19
ONE_CORE = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"], "1")


def update_records(store: Store, base: DiagnosisModels) -> None:
    """Score new outcomes, so that a model which falls short is noticed with no one looking."""
    note_installed(store, base)
    with store.read() as session:
        sites = session.scalars(select(Release.site).distinct()).all()
    for site in sites:
        site_records(store, base, site, SCORING_BUDGET_S)


def run_next_fit(store: Store, base: DiagnosisModels) -> None:
    """Only the leading scheduler calls this, so a fit that is running was cut off, and restarts."""
    with store.read() as session:
        fit = session.scalar(select(Fit).where(Fit.state.in_(UNFINISHED)).order_by(Fit.id).limit(1))
    if fit is None:
        return
    _note(store, fit, state=FitState.RUNNING, stage="Gathering the patients", done=0, total=0)
    try:
        with TemporaryDirectory(dir=store.spool) as name:
            cohort = choose_cohort(store, base, fit)
            _write_inputs(store, fit, cohort, Path(name))
            _note(store, fit, stage="Starting, as the studies leave time")
            if end := _follow(store, fit, Path(name)):
                _keep(store, fit, cohort, Path(name, "out"), end)
    except Exception as error:  # Or the same fit would be tried for ever.
        if store.is_outage(error):
            raise
        declined = isinstance(error, DeclinedError)
        log.warning("a fit failed", extra={"fit": fit.id}, exc_info=not declined)
        why = str(error) if declined else "The fit failed. The scheduler's log says where."
        _note(store, fit, state=FitState.FAILED, error=why, finished_at=now())


def _note(store: Store, fit: Fit, **values: object) -> bool:
    """False once the fit has been discarded."""
    with store.write() as session:
        change = update(Fit).filter_by(id=fit.id).values(values)
        return session.scalar(change.returning(Fit.id)) is not None


def _write_inputs(store: Store, fit: Fit, cohort: list[Member], folder: Path) -> None:
    with store.read() as session:
        studies = [(session.get(Study, case.study_id), positive) for _, case, positive in cohort]
    labelled = [(study, "yes" if positive else "no") for study, positive in studies if study]
    with (folder / "cohort.csv").open("w", newline="", encoding="utf-8") as file:
        write_cohort(store, file, labelled)
    options = {
        "class_names": [fit.positive, fit.negative],
        "cohort": f"This site's patients, fit {fit.id} of {fit.created_at.astimezone():%Y-%m-%d}",
        "bootstraps": fit.bootstraps,
    }
    (folder / "options.json").write_text(json.dumps(options), encoding="utf-8")


def _follow(store: Store, fit: Fit, folder: Path) -> dict[str, Any] | None:
    """The process' last word, or None if the fit was discarded meanwhile."""
    command = [sys.executable, "-P", "-m", fit_process.__name__, str(folder), str(NICENESS)]
    with subprocess.Popen(command, env=os.environ | ONE_CORE, stdout=subprocess.PIPE) as process:
        try:
            noted_at = 0.0
            for message in map(json.loads, process.stdout or ()):
                if "error" in message:
                    raise DeclinedError(message["error"])
                if "models" in message:
                    return dict(message)
                if not message["done"] or time.monotonic() > noted_at + PROGRESS_EVERY_S:
                    noted_at = time.monotonic()
                    if not _note(store, fit, **message):
                        return None
        finally:
            process.kill()
    raise DeclinedError("The fit's process ended without a result, perhaps for lack of memory.")


def _keep(store: Store, fit: Fit, cohort: list[Member], out: Path, end: dict[str, Any]) -> None:
    """The models and the patients that they must never be scored on are one transaction."""
    bodies = {name: read_model(out / f"{name}.json").model_dump_json() for name in end["models"]}
    uids = {uid for patient, _, _ in cohort for uid in patient.uids}
    with store.write() as session:
        if (row := session.get(Fit, fit.id, with_for_update=True)) is None:
            return
        row.state, row.stage, row.finished_at = FitState.DONE, None, now()
        row.notes, row.page = "\n".join(end["notes"]), (out / "report.html").read_text("utf-8")
        session.execute(insert(FittedOn), [{"fit_id": fit.id, "study_uid": uid} for uid in uids])
        for name, body in bodies.items():
            digest = sha256(body.encode()).hexdigest()[:12]
            session.add(FittedModel(fit_id=fit.id, name=name, digest=digest, body=body))
