"""New versions of a report: a reader's input, a signature. No images and no networks are needed."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.diagnosis.scoring import score, withhold
from lobewise.diagnosis.trial import confirmed_inputs, judge, judged_scores
from lobewise.errors import DeclinedError
from lobewise.report.definitions import SCALE_TERMS
from lobewise.report.dictation import dictate
from lobewise.report.model import (
    Patient,
    Predecessor,
    ReaderInput,
    Report,
    Status,
    Verification,
    not_assessed_beside,
)
from lobewise.report.scores import Scores
from lobewise.report.signs import (
    CLINICAL,
    SIGNS,
    Sign,
    Value,
    confirm,
    letters,
    merge_answers,
    parse_answers,
)

MAX_IMPRESSION_LENGTH = 4000
# The sum of the lobes' scores, so a reader changes it through the mask alone.
SEVERITY = "severity_score"
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_SCALES_BY_LETTERS = {
    letters(spelling): term for term in SCALE_TERMS.values() for spelling in (term.name, term.label)
}
_SEXES = {"F": "female", "M": "male", "O": "other"}


def answer(
    reader: ReaderInput,
    signs: Mapping[str, Any] | None = None,
    clinical: Mapping[str, Any] | None = None,
) -> ReaderInput:
    """Check flat objects such as {"halo": true}, and add them to what the reader said before.

    Either may hold the reader's conclusion, on any of the scales. Null makes a value unknown.
    """
    levels: dict[str, Value] = {}

    def without_levels(answers: Mapping[str, Any] | None) -> dict[str, Any]:
        others = {}
        for key, raw in (answers or {}).items():
            if term := _SCALES_BY_LETTERS.get(letters(key)):
                levels[term.name] = term.parse(raw)
            else:
                others[key] = raw
        return others

    new_signs = parse_answers(without_levels(signs), SIGNS)
    new_clinical = parse_answers(without_levels(clinical), CLINICAL)
    merged = {
        "signs": merge_answers(reader.signs, new_signs),
        "clinical": reader.clinical | new_clinical,
    }
    return reader.model_copy(update=merged | levels)


def with_impression(reader: ReaderInput, text: str | None) -> ReaderInput:
    """Lines are kept, and other control characters become spaces. Blank text withdraws it."""
    lines = (_CONTROLS.sub(" ", line).rstrip() for line in (text or "").splitlines())
    impression = "\n".join(lines).strip()
    if len(text or "") > MAX_IMPRESSION_LENGTH:
        raise DeclinedError(f"The impression is longer than {MAX_IMPRESSION_LENGTH:,} characters.")
    return reader.model_copy(update={"impression": impression or None})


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
    """Every model's score, with those that lack grounds on trial."""
    if coverage == "partial":
        scores = withhold(models, "The scan misses too much of the lungs.")
    else:
        scores = score(signs, clinical, features, models, prevalence)
    confirmed = confirmed_inputs(signs, clinical)
    judged = {n: judge(getattr(scores, n), models.standing(n), confirmed) for n in models.files}
    return scores.model_copy(update=judged)


def revise(
    report: Report,
    features: Mapping[str, float],
    reader: ReaderInput,
    models: DiagnosisModels,
    prevalence: float | None = None,
) -> Report:
    """The same measurements, scored again with all that a reader has said."""
    answers = {name: value for name, value in reader.signs.items() if name != SEVERITY}
    signs = confirm(report.automatic_signs, answers)
    clinical = clinical_values(report.patient, reader)
    scores = score_study(report.coverage, signs, clinical, features, models, prevalence)
    # The site may have installed other diagnostic models since the study was analysed.
    provenance = report.provenance.model_copy(update={"diagnosis_models": models.versions})
    update = {"reader": reader, "signs": signs, "scores": scores, "provenance": provenance}
    return reworded(report.model_copy(update=update))


def reworded(report: Report) -> Report:
    """A report whose words follow from the rest of it. Call it after any change to the rest."""
    answered = confirmed_inputs(report.signs, {})
    update = {
        "impression": report.reader.impression,
        "findings_text": dictate(report),
        "not_assessed": not_assessed_beside(report.pleura, answered),
        "signs": report.signs | {SEVERITY: report.automatic_signs.get(SEVERITY, Sign())},
        "scores": judged_scores(report),
    }
    return report.model_copy(update=update)


def up_to_date(report: Report) -> Report:
    """A stored report as today's forms show it. One that has its own words keeps them."""
    return report if report.findings_text else reworded(report)


def supersede(report: Report, previous: Report, reason: str) -> Report:
    """Number a report as the version after `previous`. A signature never carries over."""
    earlier = previous.predecessor.created_at if previous.predecessor else ()
    predecessor = Predecessor(
        version=previous.version, reason=reason, created_at=(*earlier, previous.created_at)
    )
    return reworded(report).model_copy(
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
