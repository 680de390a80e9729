"""The report's values in words, the same in the SR, the PDF and the terminal."""

import re

import numpy as np

from lobewise.report.model import Report
from lobewise.report.scores import Score, Scores, Validation
from lobewise.report.signs import CONCLUSIONS, VOCABULARY, Value, inline_label
from lobewise.volume.header import Vector
from lobewise.volume.source import SourceSeries

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def value_words(name: str, value: Value) -> str:
    if isinstance(value, bool):
        return "present" if value else "absent"
    if isinstance(value, int | float):
        unit = VOCABULARY[name].unit if name in VOCABULARY else ""
        return f"{value:g} {unit}".strip()
    return "unknown" if value is None else value.replace("_", " ")


def label(name: str) -> str:
    return VOCABULARY[name].label if name in VOCABULARY else name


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


def classes_words(score: Score) -> str | None:
    return f"{score.classes.positive} versus {score.classes.negative}" if score.classes else None


def scores_by_question(scores: Scores) -> dict[str, list[tuple[str, Score]]]:
    """The scores that answer one question, under a heading that states it."""
    questions: dict[str, list[tuple[str, Score]]] = {}
    for name, score in scores.items():
        heading = f"Probability of {classes_words(score)}" if score.classes else "Not available"
        heading += "; research scores that name no diagnosis" * score.reference
        questions.setdefault(heading, []).append((name, score))
    return questions


def auc_words(validation: Validation) -> str | None:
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


def score_details(score: Score) -> list[str]:
    """What must stand beside a probability wherever it is shown."""
    low, high = score.range or (0, 0)
    details = [
        score.verdict and f"Verdict: {score.verdict}",
        score.cutoff is not None and f"cut-off {percent(score.cutoff)}",
        "unreliable: far outside the fitted range" if score.outside_range else None,
        score.radscore is not None and f"Radscore {score.radscore:.2f}",
        high - low > 0.005 and f"{percent(low)} to {percent(high)} over the unknown inputs",
        score.ask_next and f"confirm first: {inline_label(score.ask_next)}",
        score.validation and auc_words(score.validation),
        "; ".join(score.path),
    ]
    return [detail for detail in details if isinstance(detail, str) and detail]


def replaced_versions(report: Report) -> str:
    """All earlier versions, since a PACS may not have been sent the latest of them."""
    return "v1" if report.version == 2 else f"v1-v{report.version - 1}"


def replacement_words(report: Report) -> str | None:
    if report.predecessor is None:
        return None
    reason = report.predecessor.reason.rstrip(".")
    return f"This is version {report.version}. It replaces {replaced_versions(report)}: {reason}."


def conclusion_words(report: Report) -> str | None:
    level = report.reader.conclusion
    return None if level is None else f"{CONCLUSIONS[level]} (level {level} of 5)"


def previous_words(report: Report) -> str:
    """Which study the change is counted from."""
    change = report.change
    day = f" of {change.performed_on.isoformat()}" if change and change.performed_on else ""
    days = change.days if change else None
    ago = "" if not days else ", 1 day earlier" if days == 1 else f", {days} days earlier"
    return f"the previous study{day}{ago}"
