"""What the pages show, in words. Their scripts lay it out, and format no figure or name.

Only dates and clock times are left to the browser, which knows its reader's time zone.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from lobewise.diagnosis.revision import up_to_date
from lobewise.forms import figures, wording
from lobewise.forms.figures import Figure, Quantity, Table, TrendPoint
from lobewise.forms.text import render_text
from lobewise.report.measurements import TENTHS, WHOLE, Rounding
from lobewise.report.model import Report, SeparateLesion
from lobewise.report.scores import SCORE_TITLES, Score, Share, Standing
from lobewise.report.signs import DECIDED_BY, SignSource, inline_label
from lobewise_services.monitoring.queue import Destination, Process, Stage

LISTED_LESIONS = 50
ABNORMAL = ("ground_glass", "consolidation", "pleural_effusion", "pneumothorax")
NORMAL = re.compile(r"normal|unremarkable|clear lungs|no (acute |significant )?abnormal", re.I)


@dataclass(frozen=True)
class StudyWords:
    patient: str
    lesion_percent: str | None
    severity_score: Quantity | None


@dataclass(frozen=True)
class LesionWords:
    name: str
    shares: str | None  # How it divides between lobes, if it lies in several.
    volume_ml: str
    mean_hu: str


@dataclass(frozen=True)
class TermWords:
    value: str
    log_odds: str
    share: str


@dataclass(frozen=True)
class ScoreWords:
    """`caution`, `verdict` and `details` must be read with the probability, and `on_trial` first.

    `gauge` is the lowest probability, the estimate and the highest.
    """

    title: str
    question: str
    on_trial: bool
    reason: str | None
    gauge: tuple[float, float, float] | None
    probability: str | None
    range: str | None
    cutoff: str | None
    verdict: str | None
    caution: str | None
    details: list[str]
    grounds: list[str]
    terms: list[TermWords]


@dataclass(frozen=True)
class ReportWords:
    """Lesions, terms and key slices are in the report's own order.

    `asked` are the inputs of the published models, and `to_confirm` those that lack an answer.
    """

    text: str
    findings: str
    not_assessed: str
    key_slices: list[str | None]
    asked: list[str]
    to_confirm: list[str]
    age: str | None
    series: str
    cautions: list[str]
    headline: dict[str, Figure]
    tables: dict[str, Table]
    previous_study: str | None
    trend: list[TrendPoint]
    lesion_count: str
    lesions: list[LesionWords]
    scores: dict[str, ScoreWords]
    before_signing: list[str]


@dataclass(frozen=True)
class QueueWords:
    """Stages, processes and destinations are by name."""

    oldest_wait: str
    disk_free: str
    stages: dict[str, tuple[str, str]]
    heartbeats: dict[str, str]
    oldest_pending: dict[str, str]
    studies: dict[str, str]
    deliveries: dict[str, dict[str, str]]


def word_study(name: str, lesion_percent: float | None, severity_score: int | None) -> StudyWords:
    return StudyWords(
        wording.person_name(name),
        None if lesion_percent is None else str(figures.quantity("lesion_percent", lesion_percent)),
        None if severity_score is None else figures.quantity("severity_score", severity_score),
    )


def word_report(report: Report) -> ReportWords:
    report, count = up_to_date(report), len(report.lesions)
    published = [each for _, each in report.scores.items() if each.standing is Standing.CONFIRMED]
    return ReportWords(
        text=render_text(report),
        findings=report.findings_text or "",
        not_assessed=report.not_assessed,
        key_slices=[wording.caption_words(report, key) for key in report.key_slices],
        asked=_as_asked(term.name for each in published for term in each.terms),
        to_confirm=_as_asked(n for each in published if each.trial for n in each.trial.to_confirm),
        age=wording.age_words(report.patient),
        series=wording.slices_words(report.series),
        cautions=wording.cautions(report),
        headline=figures.headline(report),
        tables=figures.tables(report),
        previous_study=wording.previous_date(report.change) if report.change else None,
        trend=figures.trend(report),
        lesion_count=f"The largest {LISTED_LESIONS} of {count}"
        if count > LISTED_LESIONS
        else f"{count} separate",
        lesions=[_lesion(lesion) for lesion in report.lesions[:LISTED_LESIONS]],
        scores={name: _score(name, score) for name, score in report.scores.items()},
        before_signing=_before_signing(report),
    )


def word_queue(
    studies: dict[str, int],
    oldest_wait_s: float,
    disk_free_bytes: int,
    stages: Sequence[Stage],
    processes: Sequence[Process],
    destinations: Sequence[Destination],
) -> QueueWords:
    now = datetime.now(UTC)
    return QueueWords(
        oldest_wait=duration(oldest_wait_s) if studies["queued"] else wording.MISSING,
        disk_free=f"{wording.amount(disk_free_bytes / 2**30, TENTHS)} GiB",
        stages={s.name: (duration(s.median_s), duration(s.p95_s)) for s in stages},
        heartbeats={
            p.name: f"{duration(max((now - p.seen_at).total_seconds(), 0))} ago" for p in processes
        },
        oldest_pending={
            d.name: duration(d.oldest_pending_s) if d.oldest_pending_s else wording.MISSING
            for d in destinations
        },
        studies={state: f"{count:,}" for state, count in studies.items()},
        deliveries={
            d.name: {state: f"{count:,}" for state, count in d.deliveries.items()}
            for d in destinations
        },
    )


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{wording.amount(seconds, Rounding(1, whole_from=10))} s"
    if seconds < 5400:
        return f"{wording.amount(seconds / 60, WHOLE)} min"
    return f"{wording.amount(seconds / 3600, TENTHS)} h"


def _as_asked(inputs: Iterable[str]) -> list[str]:
    """A flag that follows from a choice is asked for as that choice."""
    return list(dict.fromkeys(DECIDED_BY[n][0] if n in DECIDED_BY else n for n in inputs))


def _lesion(lesion: SeparateLesion) -> LesionWords:
    said = figures.lesion_row(lesion)
    shares = [
        f"{key.replace('_', ' ')} {figures.quantity('lesion_ml', volume_ml)}"
        for key, volume_ml in sorted(lesion.lobes_ml.items(), key=lambda pair: -pair[1])
    ]
    divided = ", ".join(shares).capitalize() if len(shares) > 1 else None
    return LesionWords(f"{lesion.id}. {said.lobe}", divided, said.volume_ml, said.mean_hu)


def _score(name: str, score: Score) -> ScoreWords:
    tested = (score.validation.method, *score.validation.notes) if score.validation else ()
    if score.trial and score.trial.worst_validation:  # The notes quote its better figures.
        tested = ()
    shown, estimate = score.trial or score, score.estimate
    low, high = shown.range or (estimate or 0, estimate or 0)
    grounds = [wording.path_words(score), *score.notes, wording.cohort_words(score), *tested]
    return ScoreWords(
        title=SCORE_TITLES[name],
        question=wording.question_words(score),
        on_trial=score.trial is not None,
        reason=score.reason,
        gauge=None if estimate is None else (low, estimate, high),
        probability=None if estimate is None else wording.percent(estimate),
        range=wording.range_words(shown),
        cutoff=wording.cutoff_words(score),
        verdict=wording.verdict_words(score),
        caution=wording.UNRELIABLE if score.outside_range else None,
        details=wording.score_essentials(score),
        grounds=[line for line in grounds if line],
        terms=[_term(term) for term in score.terms],
    )


def _term(term: Share) -> TermWords:
    value = term.value if term.known else None
    if isinstance(value, bool):
        words = "yes" if value else "no"
    elif isinstance(value, int | float):
        words = f"{float(f'{value:.3g}'):g}"
    else:
        words = "" if term.known and value is None else wording.value_words(term.name, value)
    log_odds = wording.signed(term.log_odds, Rounding(2))
    return TermWords(words, f"{log_odds} in log-odds", f"{term.share:.0%}")


def _reads_as_normal(report: Report) -> bool:
    reader = report.reader
    on_a_scale = reader.conclusion == 1 or reader.rsna_category == "negative"
    return on_a_scale or bool(NORMAL.match(report.impression or ""))


def _abnormal(report: Report) -> list[str]:
    """Lesions that a reader has ruled out still count if the figures keep much of them."""
    present = [name for name in ABNORMAL if name in report.signs and report.signs[name].value]
    found = list(map(inline_label, present))
    lungs = report.lungs
    if (lungs.lesion_percent or 0) >= 1 or {"ground_glass", "consolidation"} & set(present):
        found.insert(0, f"{figures.quantity('lesion_ml', lungs.lesion_ml)} of lesion")
    return found


def _before_signing(report: Report) -> list[str]:
    lines = [] if report.impression else ["No impression is given."]
    if _reads_as_normal(report) and (found := _abnormal(report)):
        lines.insert(0, f"This reads as normal, but the report also gives {', '.join(found)}.")
    suggested = [n for n, s in report.signs.items() if s.source is SignSource.SUGGESTED and s.value]
    if suggested:
        lines.append(f"Still only suggested: {', '.join(map(inline_label, suggested))}.")
    return lines
