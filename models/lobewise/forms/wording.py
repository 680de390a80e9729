"""The report's values in words, the same in every form and on the page."""

import re
from collections.abc import Iterable
from datetime import datetime

import numpy as np

from lobewise.report.anatomy import Lobe
from lobewise.report.definitions import SCALES
from lobewise.report.dictation import listed
from lobewise.report.measurements import VOLUME
from lobewise.report.model import Change, KeySlice, Patient, Report, Series, Study
from lobewise.report.rounding import MISSING as MISSING
from lobewise.report.rounding import amount as amount
from lobewise.report.rounding import signed as signed
from lobewise.report.scores import SCORE_TITLES, Check, Score, Trial, Validation
from lobewise.report.signs import VOCABULARY, Sign, SignSource, Value, inline_label
from lobewise.volume.header import Vector
from lobewise.volume.source import SourceSeries

UNRELIABLE = "unreliable: far outside the fitted range"
SEVERITY_KEY = (
    "Severity: each lobe scores 0 if clear, 1 if under 5% is involved, 2 up to 25%, 3 up to 50%, "
    "4 up to 75% and 5 above that. The five scores add up to at most 25."
)
_IN_THE_FIGURES = {"ground_glass", "consolidation", "pleural_effusion"} | {
    f"{lobe.key}_involved" for lobe in Lobe
}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def person_name(name: str | None) -> str:
    """DICOM's FAMILY^GIVEN^MIDDLE, with any ideographic or phonetic spellings after "="."""
    spellings = []
    for group in (name or "").split("="):
        family, *others = group.split("^")
        spellings.append(", ".join(filter(None, [family, " ".join(filter(None, others))])))
    return " / ".join(filter(None, spellings)) or "No name"


def age_words(patient: Patient) -> str | None:
    if patient.age_years is None:
        return None
    years = int(patient.age_years)
    return "under 1 year" if not years else "1 year" if years == 1 else f"{years} years"


def slices_words(series: Series) -> str:
    return f"{series.slice_count} slices of {series.slice_thickness_mm:.3g} mm"


def performed_words(study: Study) -> str:
    at = study.performed_at and f"{study.performed_at:%H:%M}"
    return " ".join(str(part) for part in (study.performed_on, at) if part) or "No date"


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"


def signing_words(report: Report) -> str:
    if (signature := report.verification) is None:
        return f"Not signed by a reader, {local_time(report.created_at)}"
    by = ", ".join(filter(None, [signature.name, signature.organization]))
    return f"Signed by {by}, {local_time(signature.at)}"


def cautions(report: Report) -> list[str]:
    """What must be read before the figures."""
    found = [_free_air_words(report), _overruled_words(report), _severity_words(report)]
    return [*filter(None, found), *report.warnings]


def _overruled_words(report: Report) -> str | None:
    """Signs that a reader denied, though the masks, and so the figures, still hold them."""
    denied = [
        inline_label(name).removesuffix(" involved")
        for name, measured in report.automatic_signs.items()
        if name in _IN_THE_FIGURES and measured.value and report.signs[name].value is False
    ]
    if not denied:
        return None
    return f"The figures and outlines still count what a reader ruled out: {listed(denied)}."


def _severity_words(report: Report) -> str | None:
    """Release 0.1.0 let a reader type a score beside the measured one."""
    if report.reader.signs.get("severity_score") in (None, report.lungs.severity_score):
        return None
    return "A severity score that a reader typed is not shown. The one here is the lobes' sum."


def _free_air_words(report: Report) -> str | None:
    """Only of air that was found, and only until a reader rules it out."""
    sign = report.signs.get("pneumothorax", Sign())
    spaces = [(side, space.air_ml) for side, space in report.pleura or () if space.air_ml]
    if not spaces or sign.value is False:
        return None
    air = " and ".join(f"{amount(ml, VOLUME)} ml on the {side}" for side, ml in spaces[::-1])
    if sign.source is SignSource.CONFIRMED:
        return f"A reader confirmed pneumothorax. Estimated free air: {air}."
    return f"Check for pneumothorax. Free air is suggested, by an unvalidated method: {air}."


def value_words(name: str, value: Value) -> str:
    if isinstance(value, bool):
        return "present" if value else "absent"
    if isinstance(value, int | float):
        unit = VOCABULARY[name].unit if name in VOCABULARY else ""
        return f"{value:g} {unit}".strip()
    return "unknown" if value is None else value.replace("_", " ")


def label(name: str) -> str:
    return VOCABULARY[name].label if name in VOCABULARY else name


def clinical_words(report: Report) -> str | None:
    """The symptoms and laboratory values that a reader entered."""
    given = [
        {True: "", False: "no "}[value] + inline_label(name)
        if isinstance(value, bool)
        else f"{inline_label(name)} {value_words(name, value)}"
        for name, value in report.reader.clinical.items()
        if value is not None
    ]
    return f"Clinical details: {'; '.join(given)}." if given else None


def level_words(point_mm: Vector | None, source: SourceSeries | None) -> str | None:
    """Where a viewer finds an axial level: by image number if the series has such an image."""
    if point_mm is None:
        return None
    if source:
        normal = np.cross(source.orientation[:3], source.orientation[3:])
        away_mm = np.subtract([s.position_mm for s in source.slices], point_mm) @ normal
        nearest = source.slices[int(np.abs(away_mm).argmin())]
        if abs(normal[2]) > 0.99 and (number := nearest.frame_number or nearest.instance_number):
            return f"Image {number}"
    return f"At z = {point_mm[2]:.0f} mm"


def caption_words(report: Report, key: KeySlice) -> str | None:
    """A key slice's caption, or None if the reader has since denied or withdrawn its sign."""
    if key.sign is None:
        return key.caption
    sign = report.signs.get(key.sign, Sign())
    if not sign.value:
        return None
    return key.caption.removesuffix(", suggested" * (sign.source is SignSource.CONFIRMED))


def classes_words(score: Score) -> str | None:
    return f"{score.classes.positive} versus {score.classes.negative}" if score.classes else None


def question_words(score: Score) -> str:
    question = f"Probability of {classes_words(score)}" if score.classes else "Not available"
    return question + "; research scores that name no diagnosis" * score.reference


def scores_by_question(scores: Iterable[tuple[str, Score]]) -> dict[str, list[tuple[str, Score]]]:
    """The scores that answer one question, under a heading that states it."""
    questions: dict[str, list[tuple[str, Score]]] = {}
    for name, score in scores:
        questions.setdefault(question_words(score), []).append((name, score))
    return questions


def auc_words(validation: Validation | Check) -> str | None:
    if validation.auc is None:
        return None
    interval = (
        " ({:.2f}-{:.2f})".format(*validation.auc_interval) if validation.auc_interval else ""
    )
    weak = validation.auc_interval and validation.auc_interval[0] <= 0.5
    return f"AUC {validation.auc:.2f}{interval}" + (", not clearly above chance" if weak else "")


def percent(probability: float) -> str:
    """Never a certain 0% or 100% by rounding."""
    return (
        "<1%" if probability < 0.005 else ">99%" if probability >= 0.995 else f"{probability:.0%}"
    )


def range_words(score: Score | Trial) -> str | None:
    """What the unknown inputs leave open, if that shows after rounding."""
    low, high = map(percent, score.range or (0, 0))
    return f"{low} to {high}" if low != high else None


def verdict_words(score: Score) -> str | None:
    return score.verdict and f"Verdict: {score.verdict}"


def cutoff_words(score: Score) -> str | None:
    return None if score.cutoff is None else f"cut-off {percent(score.cutoff)}"


def cohort_words(score: Score) -> str | None:
    return score.cohort and f"Fitted on {score.cohort}"


def path_words(score: Score) -> str:
    return "; ".join(score.path)


def likelihood_words(score: Score) -> str | None:
    ratio = score.likelihood_ratio
    return None if ratio is None else f"likelihood ratio {float(f'{ratio:.2g}'):g}"


def validation_words(score: Score) -> str | None:
    """A score on trial stands beside its worst validation, and not its best."""
    if score.trial is None:
        return auc_words(score.validation) if score.validation else None
    if (worst := score.trial.worst_validation) is None:
        return "not validated by Lobewise"
    return f"worst validation ({worst.method.rstrip('.')}): {auc_words(worst)}"


def trial_words(name: str, score: Score) -> str | None:
    """A score on trial in one line, for the terminal. It is never for a clinician."""
    if score.trial is None:
        return None
    details = "; ".join(score_essentials(score))
    chance = f"{percent(score.trial.probability)} for {classes_words(score)}"
    return f"{SCORE_TITLES[name]}, on trial and not for clinical use: {chance}; {details}."


def score_sentence(name: str, score: Score) -> str:
    """A score that a clinician may be sent, with all that must stand beside it."""
    if score.probability is None:
        return f"{SCORE_TITLES[name]}: {score.reason}"
    chance = f"{percent(score.probability)} probability of {classes_words(score)}"
    return f"{SCORE_TITLES[name]}: {'; '.join([chance, *score_details(score)])}."


def score_grounds(score: Score) -> str:
    tested = (score.validation.method, *score.validation.notes) if score.validation else ()
    research = "A research score, which names no diagnosis" if score.reference else None
    remarks = filter(None, [research, cohort_words(score), *tested, *score.notes])
    return " ".join(f"{remark.rstrip('.')}." for remark in remarks)


def score_essentials(score: Score) -> list[str]:
    essentials = [
        None if score.radscore is None else f"Radscore {score.radscore:.2f}",
        likelihood_words(score),
        validation_words(score),
        None if score.prevalence is None else f"at {100 * score.prevalence:.2g}% prevalence",
        range_words(score) and score.ask_next and f"confirm first: {inline_label(score.ask_next)}",
    ]
    return [each for each in essentials if each]


def score_details(score: Score) -> list[str]:
    """What must stand beside a probability wherever it is shown."""
    span = range_words(score)
    details = [
        verdict_words(score),
        cutoff_words(score),
        UNRELIABLE if score.outside_range else None,
        span and f"{span} over the unknown inputs",
        *score_essentials(score),
        path_words(score),
    ]
    return [detail for detail in details if detail]


def replaced_versions(report: Report) -> str:
    """All earlier versions, since a PACS may not have been sent the latest of them."""
    return "v1" if report.version == 2 else f"v1-v{report.version - 1}"


def replacement_words(report: Report) -> str | None:
    if report.predecessor is None:
        return None
    reason = report.predecessor.reason.rstrip(".")
    return f"This is version {report.version}. It replaces {replaced_versions(report)}: {reason}."


def conclusion_words(report: Report) -> str | None:
    """The reader's conclusion, on each scale that they chose."""
    levels = [(scale, getattr(report.reader, name)) for name, scale in SCALES.items()]
    return ". ".join(scale.words(level) for scale, level in levels if level is not None) or None


def impression_lines(report: Report) -> list[str]:
    """What stands first in every form: the reader's own words, then their conclusion."""
    conclusion = conclusion_words(report)
    return [*(report.impression or "").splitlines(), *([f"{conclusion}."] if conclusion else [])]


def previous_date(change: Change) -> str:
    """Empty if the previous study has no date."""
    days = change.days
    ago = None if not days else "1 day earlier" if days == 1 else f"{days} days earlier"
    return ", ".join(str(part) for part in (change.performed_on, ago) if part)


def comparison_words(change: Change) -> str:
    """Which study the change is counted from."""
    when = previous_date(change)
    return f"Changes are counted from the previous study{when and ' of '}{when}."
