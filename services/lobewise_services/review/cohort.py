"""The table that `lobewise fit` takes, from the studies whose outcome is known."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TextIO

from sqlalchemy import select

from lobewise.diagnosis.revision import clinical_values
from lobewise.diagnosis.scoring import ADULT_YEARS
from lobewise.profiles.names import VOLUME_FEATURES
from lobewise.profiles.table import read_features
from lobewise.report.model import Report
from lobewise.report.signs import CLINICAL, CONCLUSION, SIGNS, SignSource, Value
from lobewise_services.access.audit import AuditTrail
from lobewise_services.access.tokens import COMMAND_LINE, Principal, at_site
from lobewise_services.store.database import Store
from lobewise_services.store.studies import find_version, read_report
from lobewise_services.store.tables import Study
from lobewise_services.studies.patients import same_patient

COLUMNS = ("patient", "outcome", CONCLUSION.name, *SIGNS, *CLINICAL, *VOLUME_FEATURES)
OLDEST_AGE = 90  # An exact age above this can single a person out.
FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass
class Summary:
    outcomes: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)


def export_cohort(store: Store, file: TextIO, site: str | None, verified_only: bool) -> Summary:
    """Write one row for each patient: their first study that has an outcome and can be scored.

    The rows are in random order, and `patient` only counts them.
    """
    summary = Summary()
    chosen = list(_choose(store, site, verified_only, summary))
    exporter = Principal(COMMAND_LINE, frozenset())
    AuditTrail(store).changed(exporter, "exported", [(study.uid, study.site) for study in chosen])
    write_cohort(store, file, [(study, study.outcome or "") for study in chosen])
    summary.outcomes.update(study.outcome or "" for study in chosen)
    return summary


def write_cohort(store: Store, file: TextIO, labelled: Iterable[tuple[Study, str]]) -> None:
    table = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
    table.writeheader()
    for number, (study, label) in enumerate(sorted(labelled, key=lambda pair: pair[0].folder), 1):
        with store.read() as session:
            version = find_version(session, study)
        features = read_features(
            store.folder(study.folder).analysis(version.analysis) / "features.csv"
        )
        known = {"patient": number, "outcome": _as_text(label)}
        table.writerow(known | _answers(read_report(version)) | features)


def _choose(
    store: Store, site: str | None, verified_only: bool, summary: Summary
) -> Iterator[Study]:
    query = select(Study).where(Study.outcome.is_not(None), at_site(Study.site, site))
    chosen: set[int] = set()
    with store.read() as session:
        for study in session.scalars(query.order_by(Study.study_date, Study.study_time, Study.id)):
            repeat = any(other.id in chosen for other in same_patient(session, study))
            report = read_report(find_version(session, study)) if study.version else None
            if why := why_left_out(report, verified_only, repeat):
                summary.left_out[why] += 1
            else:
                chosen.add(study.id)
                yield study


def why_left_out(
    report: Report | None, verified_only: bool = False, repeat: bool = False
) -> str | None:
    if report is None:
        return "no report"
    age = clinical_values(report.patient, report.reader).get("age")
    reasons = {
        "lungs cut off": report.coverage == "partial",
        f"under {ADULT_YEARS}": isinstance(age, int | float) and age < ADULT_YEARS,
        "not signed": verified_only and report.verification is None,
        "a later study of the same patient": repeat,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _answers(report: Report) -> dict[str, Value]:
    """A merely suggested sign is left unknown, as it is when a site's model scores a study."""
    firm = (SignSource.MEASURED, SignSource.CONFIRMED)
    answers = {name: sign.value for name, sign in report.signs.items() if sign.source in firm}
    answers |= clinical_values(report.patient, report.reader)
    if isinstance(age := answers.get("age"), int | float):
        answers["age"] = min(int(age), OLDEST_AGE)
    return answers | {CONCLUSION.name: report.reader.conclusion}


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. A lone + or - is a result."""
    return f"'{cell}" if len(cell) > 1 and cell.startswith(FORMULA_STARTS) else cell
