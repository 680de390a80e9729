"""The report's values in words, the same in the SR and in the PDF."""

import re

from lobewise.diagnosis.scores import Score, Validation
from lobewise.report.model import Report
from lobewise.signs import CONCLUSIONS, VOCABULARY, Value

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


def classes_words(score: Score) -> str | None:
    return f"{score.classes.positive} versus {score.classes.negative}" if score.classes else None


def auc_words(validation: Validation) -> str | None:
    if validation.auc is None:
        return None
    interval = (
        " ({:.2f}-{:.2f})".format(*validation.auc_interval) if validation.auc_interval else ""
    )
    return f"AUC {validation.auc:.2f}{interval}"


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
