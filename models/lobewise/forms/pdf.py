"""The report on one A4 page."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from io import BytesIO
from threading import Lock
from typing import Any

from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Spacer

from lobewise.diagnosis.revision import up_to_date
from lobewise.diagnosis.trial import clinical_scores
from lobewise.forms import figures, wording
from lobewise.forms.evidence import Evidence
from lobewise.forms.page import (
    ALERT,
    BODY,
    FIGURE,
    GOOD,
    HEADING,
    MUTED,
    NUMBER,
    RULE,
    SMALL,
    STRONG,
    TITLE,
    WASH,
    Gauge,
    Pictures,
    Swatch,
    draw_to_fit,
    table,
)
from lobewise.forms.typeset import Text, default_font
from lobewise.report.anatomy import Lobe
from lobewise.report.model import Report
from lobewise.report.scores import SCORE_TITLES, Score
from lobewise.report.segments import LESION_SEGMENTS, Rgb
from lobewise.report.signs import DECIDED_BY, SignSource, inline_label

_MARGIN = 34.0
_DOT = " \N{MIDDLE DOT} "
# What the table of lobes, or a broader sign, already says.
_IMPLIED_SIGNS = {
    "severity_score",
    "rounded_ground_glass",
    "non_rounded_ground_glass",
    "rounded_consolidation",
    "non_rounded_consolidation",
    *(f"{lobe.key}_involved" for lobe in Lobe),
}
_REPORTLAB = Lock()  # Its fonts are shared between documents.


def render_pdf(report: Report, evidence: Evidence) -> bytes:
    """One version's PDF, the same bytes whenever it is drawn. A full page is scaled to fit."""
    report = up_to_date(report)
    with _REPORTLAB:
        canvas = Canvas(file := BytesIO(), A4, invariant=True, initialFontName=default_font())
        canvas.setTitle(f"Lobewise chest CT report, version {report.version}")
        canvas.setAuthor("Lobewise")
        canvas.setSubject(report.notice)
        canvas.setDateFormatter(lambda *_: report.created_at.strftime("D:%Y%m%d%H%M%SZ"))
        width, height = A4[0] - 2 * _MARGIN, A4[1] - 2 * _MARGIN
        footer = _footer(report)
        height -= footer.wrapOn(canvas, width, height)[1]
        footer.drawOn(canvas, _MARGIN, _MARGIN - 8)
        canvas.translate(_MARGIN, A4[1] - _MARGIN)
        draw_to_fit(canvas, lambda: _sections(report, evidence), width, height)
        canvas.save()
    return file.getvalue()


def _sections(report: Report, evidence: Evidence) -> list[Flowable]:
    return [
        *_masthead(report),
        *_identity(report),
        *_headline(report),
        *_notes(report),
        *_pictures(evidence),
        *_tables(report),
        *_signs(report),
        *_scores(report),
    ]


def _masthead(report: Report) -> list[Flowable]:
    status = f"{report.status.upper()}{_DOT}version {report.version}"
    if signed := report.verification:
        by = _join([signed.name, signed.organization], ", ")
        detail = f"Signed by {by}, {signed.at.astimezone():%Y-%m-%d %H:%M %Z}"
    else:
        detail = f"Not signed by a reader{_DOT}{report.created_at.astimezone():%Y-%m-%d %H:%M %Z}"
    left = [
        Text("Chest CT: lobes and pneumonia", TITLE),
        Text(f"Lobewise{_DOT}{report.notice}", SMALL),
    ]
    right = [
        Text(status, replace(HEADING, colour=GOOD if signed else ALERT, align=1)),
        Text(detail, replace(SMALL, align=1)),
    ]
    rule = ("LINEBELOW", (0, 0), (-1, -1), 1.2, TITLE.colour)
    bottom = ("VALIGN", (0, 0), (-1, -1), "BOTTOM")
    return [table([[left, right]], [58, 42], rule, bottom, padding=(0, 5)), Spacer(0, 5)]


def _identity(report: Report) -> list[Flowable]:
    patient, study, series = report.patient, report.study, report.series
    at = f"{study.performed_at:%H:%M}" if study.performed_at else None
    columns: dict[str, list[str | None]] = {
        "Patient": [
            wording.person_name(patient.name),
            _join([patient.id and f"ID {patient.id}", patient.issuer]),
            _join(
                [
                    patient.birth_date and f"Born {patient.birth_date}",
                    wording.age_words(patient),
                    patient.sex,
                ]
            ),
        ],
        "Study": [
            _join([study.performed_on, at], " ") or "No date",
            study.accession_number and f"Accession {study.accession_number}",
            study.description,
        ],
        "Series": [
            series.description or "No description",
            wording.slices_words(series),
            "With contrast" if series.contrast else "No contrast recorded",
        ],
    }
    cells = [
        [Text(title.upper(), SMALL), Text(str(first), STRONG), *(Text(t, BODY) for t in rest if t)]
        for title, (first, *rest) in columns.items()
    ]
    return [table([cells], [40, 33, 27]), Spacer(0, 5)]


def _headline(report: Report) -> list[Flowable]:
    cells = []
    for figure in figures.headline(report).values():
        cells.append([Text(figure.label, SMALL), Text(str(figure.value), FIGURE)])
        if figure.change:
            cells[-1].append(Text(f"{figure.change} since previous", SMALL))
    wash = ("BACKGROUND", (0, 0), (-1, -1), WASH)
    inset = ("LEFTPADDING", (0, 0), (-1, -1), 8)
    return [table([cells], [1] * len(cells), wash, inset, padding=(4, 5))]


def _notes(report: Report) -> list[Flowable]:
    lines = [Text(line, STRONG) for line in wording.impression_lines(report)]
    lines.append(Text(report.findings_text or "", BODY))
    if replacement := wording.replacement_words(report):
        lines.append(Text(replacement, BODY))
    if report.provenance.mask_corrected:
        lines.append(Text("A reader corrected the lesion mask.", BODY))
    alert = replace(BODY, colour=ALERT)
    lines += [Text(f"Warning: {text}", alert) for text in wording.cautions(report)]
    return [Spacer(0, 5), *lines] if lines else []


def _pictures(evidence: Evidence) -> list[Flowable]:
    jpegs = [picture.jpeg for picture in evidence.pictures]
    captions = [
        _join([wording.level_words(picture.point_mm, evidence.source), picture.caption], ": ")
        for picture in evidence.pictures
    ]
    return [Spacer(0, 7), Pictures(jpegs, captions)] if jpegs else []


def _tables(report: Report) -> list[Flowable]:
    """The first table takes the page's width, and the others stand side by side below it."""
    first, *others = figures.tables(report).values()
    section = [Spacer(0, 6), _table(first, compared=report.change is not None)]
    if change := report.change:
        section.append(Text(_join([wording.comparison_words(change), *change.caveats], " "), SMALL))
    if filled := [each for each in others if each.rows]:
        cells = [
            [_table(each, compared=report.change is not None), Text(each.note, SMALL)]
            for each in filled
        ]
        gap = ("LEFTPADDING", (1, 0), (-1, -1), 14)
        section += [Spacer(0, 5), table([cells], [1.5 + len(t.columns) for t in filled], gap)]
    if missing := _join((each.note for each in others if not each.rows), " "):
        section += [Spacer(0, 3), Text(missing, BODY)]
    return section


def _table(measured: figures.Table, compared: bool) -> Flowable:
    """The share of lung involved also gets a bar."""
    rows = measured.rows
    styles = [replace(NUMBER, bold=row.total) for row in rows]
    colours = {f"{segment.key}_ml": segment.rgb for segment in LESION_SEGMENTS}

    def marked(text: Text, rgb: Rgb | None) -> Flowable:
        return Swatch(rgb, text) if rgb else text

    def numbers(heading: str, cells: Iterable[str], rgb: Rgb | None = None) -> list[Any]:
        return [marked(Text(heading, replace(SMALL, align=1)), rgb), *map(Text, cells, styles)]

    names = [marked(Text(row.label, STRONG if row.total else BODY), row.rgb) for row in rows]
    widest = max(19, *(len(row.label) for row in rows))
    columns: list[tuple[float, list[Any]]] = [(widest, [Text(measured.title, HEADING), *names])]
    for column in measured.columns:
        field, heading = column.field, str(column)
        cells = numbers(heading, (row.cells[field] for row in rows), colours.get(field))
        columns.append((max(len(heading), 8), cells))
        if field == "lesion_percent":
            bars = (list(zip(row.shares, colours.values(), strict=False)) for row in rows)
            columns.append((15, ["", *(Gauge(each) if each else "" for each in bars)]))
    for column in measured.columns:
        if compared and column.field == measured.trend:
            changes = (row.changes[column.field] for row in rows)
            columns.append((13, numbers(f"Change, {column.change_unit}", changes)))
    widths, by_column = zip(*columns, strict=True)
    ruled = {0, sum(not row.total for row in rows)} - {len(rows)}
    lines = [("LINEBELOW", (0, row), (-1, row), 0.6, RULE) for row in sorted(ruled)]
    middle = ("VALIGN", (0, 0), (-1, -1), "MIDDLE")
    by_row = [list(row) for row in zip(*by_column, strict=True)]
    return table(by_row, widths, *lines, middle, padding=(0.7, 0.9))


def _signs(report: Report) -> list[Flowable]:
    rows = []
    titles = {
        SignSource.CONFIRMED: "Confirmed by a reader",
        SignSource.MEASURED: "Measured from the masks",
        SignSource.SUGGESTED: "Suggested, not validated",
    }
    for source, title in titles.items():
        found = {name: sign.value for name, sign in report.signs.items() if sign.source is source}
        hidden = {flag for flag, (choice, _) in DECIDED_BY.items() if choice in found}
        hidden |= _IMPLIED_SIGNS if source is SignSource.MEASURED else set()
        shown = {name: value for name, value in found.items() if name not in hidden}
        lines = _listed(shown, "Absent" if source is SignSource.CONFIRMED else "Not detected")
        if source is SignSource.SUGGESTED:
            grounds = _join((report.signs[name].evidence for name in shown if shown[name]), " ")
            lines[1:1] = [Text(grounds, SMALL)] if grounds else []
        rows += [[Text(title, replace(BODY, colour=MUTED)), lines]] if shown else []
    if clinical := {name: v for name, v in report.reader.clinical.items() if v is not None}:
        rows.append(
            [Text("Symptoms and laboratory", replace(BODY, colour=MUTED)), _listed(clinical)]
        )
    unknown = sum(sign.source is SignSource.UNKNOWN for sign in report.signs.values())
    note = f"The other {unknown} signs are unknown, not absent, until a reader sets them."
    return [
        *_heading("Signs"),
        *([table(rows, [22, 78])] if rows else []),
        *([Text(note, SMALL)] if unknown else []),
    ]


def _listed(values: dict[str, Any], negation: str = "Absent") -> list[Flowable]:
    """What is there, then what is not."""
    present = [
        wording.label(name) + ("" if value is True else f": {wording.value_words(name, value)}")
        for name, value in values.items()
        if value is not False
    ]
    absent = _join((inline_label(n) for n, value in values.items() if value is False), "; ")
    lines: list[Flowable] = [Text(_join(present), BODY)] if present else []
    if absent:
        lines.append(Text(f"{negation}: {absent}", replace(BODY, colour=MUTED)))
    return lines


def _scores(report: Report) -> list[Flowable]:
    """Scores that answer one question stand together, so that their grounds are given once."""
    section = _heading("Scores") if clinical_scores(report, True) else []
    for question, members in wording.scores_by_question(clinical_scores(report, True)).items():
        section += [Spacer(0, 2), Text(question, STRONG)]
        by_reason = defaultdict(list)
        for name, score in members:
            if score.probability is None:
                by_reason[score.reason or "No score."].append(SCORE_TITLES[name])
        scored = [(name, score) for name, score in members if score.probability is not None]
        if scored:
            section.append(table([_score_row(*pair) for pair in scored], [22, 6, 17, 55]))
        section += [Text(f"{_join(names, ', ')}: {why}", BODY) for why, names in by_reason.items()]
        if caveats := _caveats(scored):
            section += [Spacer(0, 2), table(caveats, [22, 78])]
    return section


def _score_row(name: str, score: Score) -> list[Any]:
    assert score.probability is not None
    low, high = score.range or (score.probability, score.probability)
    return [
        Text(SCORE_TITLES[name], BODY),
        Text(wording.percent(score.probability), replace(NUMBER, bold=True)),
        Gauge(span=(low, high), mark=score.probability),
        Text(_join(wording.score_details(score)), BODY),
    ]


def _caveats(scored: Sequence[tuple[str, Score]]) -> list[list[Text]]:
    """Each remark once, in a row beside the scores that it is about."""
    about = defaultdict(list)
    for name, score in scored:
        cohort = wording.cohort_words(score)
        validation = (score.validation.method, *score.validation.notes) if score.validation else ()
        sentences = [part for text in validation for part in re.split(r"(?<=\.) (?=[A-Z])", text)]
        for remark in filter(None, dict.fromkeys([cohort, *sentences, *score.notes])):
            about[remark.rstrip(".") + "."].append(SCORE_TITLES[name])
    paragraphs = defaultdict(list)
    for remark, names in sorted(about.items(), key=lambda pair: -len(pair[1])):
        shared = len(names) == len(scored) > 1
        paragraphs["These scores" if shared else _join(names, ", ")].append(remark)
    return [
        [Text(names, replace(SMALL, bold=True)), Text(_join(remarks, " "), SMALL)]
        for names, remarks in paragraphs.items()
    ]


def _footer(report: Report) -> Flowable:
    provenance = report.provenance
    versions = provenance.networks | provenance.diagnosis_models
    models = _join((f"{name} {version}" for name, version in versions.items()), ", ")
    made = _join([f"Lobewise {provenance.software_version}", models])
    study = report.study_instance_uid and f"Study {report.study_instance_uid}"
    lines = [
        Text(report.not_assessed, BODY),
        *(Text(text, replace(SMALL, size=5.5)) for text in (made, study) if text),
    ]
    return table([[lines]], [100], ("LINEABOVE", (0, 0), (-1, 0), 0.6, RULE), padding=(3, 0))


def _heading(title: str) -> list[Flowable]:
    rule = ("LINEBELOW", (0, 0), (-1, 0), 0.6, RULE)
    return [Spacer(0, 6), table([[Text(title, HEADING)]], [100], rule), Spacer(0, 1.5)]


def _join(parts: Iterable[object], separator: str = _DOT) -> str:
    return separator.join(str(part) for part in parts if part)
