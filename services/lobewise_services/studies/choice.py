"""What to do next with a study, given its series and how long it has been quiet."""

import re
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto

from sqlalchemy.orm import Session

from lobewise.volume.choice import choose_series
from lobewise_services.settings import Settings
from lobewise_services.store.studies import find_version, series_of
from lobewise_services.store.tables import ReportVersion, Series, Study, now

CHEST = re.compile(r"chest|thora|lung|pulm|torax|hrct|ctpa|\bcap\b|body|trauma", re.I)
ELSEWHERE = re.compile(
    r"(?<![a-z])(head|brain|skull|sinus|neck|abdomen|pelvis|hip|knee|ankle|foot|wrist)(?![a-z])",
    re.I,
)
NAMED_SERIES = 3


class Action(Enum):
    WAIT = auto()
    ANALYZE = auto()
    KEEP = auto()  # The current report stands.
    REISSUE = auto()  # Its findings stand, under corrected details.
    SKIP = auto()


@dataclass(frozen=True)
class Plan:
    action: Action
    series: Series | None = None
    reason: str | None = None


def is_quiet(settings: Settings, study: Study) -> bool:
    return now() - study.last_received_at >= timedelta(seconds=settings.quiet_s)


def plan_study(session: Session, settings: Settings, study: Study) -> Plan:
    current = find_version(session, study) if study.version else None
    ranked, quiet = series_of(session, study), is_quiet(settings, study)
    found = plan(ranked, current, quiet, study)
    return Plan(Action.REISSUE) if study.amendment and found.action is Action.KEEP else found


def plan(ranked: list[Series], current: ReportVersion | None, quiet: bool, study: Study) -> Plan:
    """Before the quiet period is over, only a gap-free stack with whole lungs may go ahead."""
    best = best_series(ranked)
    if current and best and best.fingerprint == current.fingerprint:
        return Plan(Action.ANALYZE, best) if study.rerun else Plan(Action.KEEP)
    if current and has_lost_images(ranked, current):
        reason = "The reported images have been removed. Send the whole study to analyse it again."
        return Plan(Action.KEEP, reason=reason) if quiet else Plan(Action.WAIT)
    if best and (quiet or (best.gap_free and best.verdict is None)):
        return Plan(Action.ANALYZE, best)
    if not quiet:
        return Plan(Action.WAIT)
    return Plan(
        Action.KEEP if current else Action.SKIP, reason=why_unusable(ranked, study.description)
    )


def best_series(ranked: list[Series]) -> Series | None:
    """One that no worker has tried has no verdict against it yet."""
    usable = (each for each in ranked if each.rank is not None)
    return choose_series(usable, lambda each: each.verdict)


def has_lost_images(ranked: list[Series], current: ReportVersion) -> bool:
    """After retention, a stray slice must not replace the report on the whole series."""
    reported = next((each for each in ranked if each.uid == current.series_uid), None)
    return not (reported and reported.fingerprint and reported.instances >= current.instances)


def why_unusable(ranked: list[Series], description: str) -> str:
    """Descriptions only word the refusal. Whether a series is used never rests on them."""
    largest_first = sorted(ranked, key=lambda each: -each.instances)
    said = " ".join([description, *(each.description for each in ranked)])
    no_lungs = any("no lungs" in (each.verdict_reason or "").lower() for each in largest_first[:1])
    elsewhere = ELSEWHERE.search(said)
    if not CHEST.search(said):
        if no_lungs:
            return "Not a chest CT: no lungs were found in the scan."
        if elsewhere and not any(each.verdict_reason for each in ranked):
            return (
                f"Not a chest CT: its description says “{elsewhere[0]}”, and no series is usable."
            )
    names: dict[str, str] = {}
    for each in largest_first:
        name = each.description or f"{each.modality} series".strip()
        names.setdefault(each.verdict_reason or each.header_reason, name)
    reasons = [f"{name}: {reason}" for reason, name in names.items()]
    return " ".join(["No series can be analysed.", *reasons[:NAMED_SERIES]])


def explain_series(session: Session, study: Study, used_uid: str | None) -> None:
    """Record why each series was or was not used."""
    for series in series_of(session, study):
        series.used = series.uid == used_uid
        words = [series.header_reason, series.verdict_reason]
        if series.rank is not None:
            words.insert(0, "Used." if series.used else "Not used.")
        series.reason = " ".join(filter(None, words))
