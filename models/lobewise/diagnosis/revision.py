"""New versions of a report: a reader's input, a signature. No images and no networks are needed."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.diagnosis.scoring import score, withhold
from lobewise.report.model import Patient, Predecessor, ReaderInput, Report, Status, Verification
from lobewise.report.scores import Scores
from lobewise.report.signs import (
    CLINICAL,
    CONCLUSION,
    SIGNS,
    Sign,
    Value,
    confirm,
    merge_answers,
    parse_answers,
)

_SEXES = {"F": "female", "M": "male", "O": "other"}


def answer(
    reader: ReaderInput,
    signs: Mapping[str, Any] | None = None,
    clinical: Mapping[str, Any] | None = None,
) -> ReaderInput:
    """Check flat objects such as {"halo": true}, and add them to what the reader said before.

    Either may hold the reader's `conclusion`. Null makes a value unknown.
    """
    conclusion = {CONCLUSION.name: CONCLUSION}
    new_signs = parse_answers(signs or {}, SIGNS | conclusion)
    new_clinical = parse_answers(clinical or {}, CLINICAL | conclusion)
    level = new_clinical.pop(CONCLUSION.name, new_signs.pop(CONCLUSION.name, reader.conclusion))
    return ReaderInput(
        signs=merge_answers(reader.signs, new_signs),
        clinical=reader.clinical | new_clinical,
        conclusion=level,
    )


def clinical_values(patient: Patient, reader: ReaderInput) -> dict[str, Value]:
    """The reader's clinical values, with age and sex from the images where the reader gave none."""
    from_images: dict[str, Value] = {"age": patient.age_years, "sex": _SEXES.get(patient.sex or "")}
    given = [*from_images.items(), *reader.clinical.items()]
    return {name: value for name, value in given if value is not None}


def score_study(
    coverage: str,
    signs: Mapping[str, Sign],
    clinical: Mapping[str, Value],
    features: Mapping[str, float],
    models: DiagnosisModels,
    prevalence: float | None,
) -> Scores:
    if coverage == "partial":
        return withhold(models, "The scan misses too much of the lungs.")
    return score(signs, clinical, features, models, prevalence)


def revise(
    report: Report,
    features: Mapping[str, float],
    reader: ReaderInput,
    models: DiagnosisModels,
    prevalence: float | None = None,
) -> Report:
    """The same measurements, scored again with all that a reader has said."""
    signs = confirm(report.automatic_signs, reader.signs)
    clinical = clinical_values(report.patient, reader)
    scores = score_study(report.coverage, signs, clinical, features, models, prevalence)
    # The site may have installed other diagnostic models since the study was analysed.
    provenance = report.provenance.model_copy(update={"diagnosis_models": models.versions})
    return report.model_copy(
        update={"reader": reader, "signs": signs, "scores": scores, "provenance": provenance}
    )


def supersede(report: Report, previous: Report, reason: str) -> Report:
    """Number a report as the version after `previous`. A signature never carries over."""
    earlier = previous.predecessor.created_at if previous.predecessor else ()
    predecessor = Predecessor(
        version=previous.version, reason=reason, created_at=(*earlier, previous.created_at)
    )
    return report.model_copy(
        update={
            "version": previous.version + 1,
            "predecessor": predecessor,
            "status": Status.PRELIMINARY,
            "verification": None,
            "created_at": datetime.now(UTC),
        }
    )


def verify(report: Report, name: str, organization: str | None = None) -> Report:
    """Sign a report."""
    verification = Verification(name=name, at=datetime.now(UTC), organization=organization)
    return report.model_copy(update={"status": Status.VERIFIED, "verification": verification})
