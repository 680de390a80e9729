"""The report on one A4 page, for the doctor who asked for the scan."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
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
from lobewise.forms.key_pictures import shown_pictures
from lobewise.forms.page import (
    ALERT,
    BODY,
    FIGURE,
    GOOD,
    HEADING,
    MUTED,
    NUMBER,
    PROSE,
    RULE,
    SMALL,
    STRONG,
    TITLE,
    WASH,
    Gauge,
    Pictures,
    Swatch,
    Trend,
    draw_to_fit,
    table,
)
from lobewise.forms.typeset import Text, default_font
from lobewise.report.model import Report
from lobewise.report.segments import LESION_SEGMENTS, Rgb

LISTED_LESIONS = 5
_MARGIN = 34.0
_DOT = " \N{MIDDLE DOT} "
# Pictures to a row, and their greatest height. The first that fits the page is taken.
_PICTURE_LAYOUTS = ((2, 175), (2, 145), (2, 120), (4, 135))
_METHODS = (
    "Methods: neural networks outlined {found} on a 1 mm reformat"
    "{corrected}, and every figure is measured from those outlines."
)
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
        layouts = [partial(_sections, report, evidence, *each) for each in _PICTURE_LAYOUTS]
        draw_to_fit(canvas, layouts, width, height)
        canvas.save()
    return file.getvalue()


def _sections(report: Report, evidence: Evidence, across: int, tallest: float) -> list[Flowable]:
    return [
        *_masthead(report),
        *_identity(report),
        *_impression(report),
        *_findings(report),
        *_headline(report),
        *_pictures(report, evidence, across, tallest),
        *_lobes(report),
        *_details(report, evidence),
        *_trend(report),
        *_scores(report),
    ]


def _masthead(report: Report) -> list[Flowable]:
    status = f"{report.status.upper()}{_DOT}version {report.version}"
    site = report.site_name or report.series.institution
    left = [Text("Chest CT report", TITLE), *([Text(site, HEADING)] if site else [])]
    right = [
        Text(status, replace(HEADING, colour=GOOD if report.verification else ALERT, align=1)),
        Text(wording.signing_words(report), replace(BODY, colour=MUTED, align=1)),
    ]
    rule = ("LINEBELOW", (0, 0), (-1, -1), 1.2, TITLE.colour)
    bottom = ("VALIGN", (0, 0), (-1, -1), "BOTTOM")
    masthead = [table([[left, right]], [45, 55], rule, bottom, padding=(0, 5)), Spacer(0, 5)]
    if replacement := wording.replacement_words(report):
        masthead += [Text(replacement, SMALL), Spacer(0, 3)]
    return masthead


def _identity(report: Report) -> list[Flowable]:
    patient, study, series = report.patient, report.study, report.series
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
            wording.performed_words(study),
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
    if report.study_instance_uid:
        cells[1].append(Text(report.study_instance_uid, replace(SMALL, size=5)))
    return [table([cells], [38, 37, 25])]


def _headline(report: Report) -> list[Flowable]:
    cells = []
    for figure in figures.headline(report).values():
        cells.append([Text(figure.label, SMALL), Text(str(figure.value), FIGURE)])
        if figure.change:
            cells[-1].append(Text(f"{figure.change} since previous", SMALL))
    wash = ("BACKGROUND", (0, 0), (-1, -1), WASH)
    inset = ("LEFTPADDING", (0, 0), (-1, -1), 8)
    return [table([cells], [1] * len(cells), wash, inset, padding=(4, 5))]


def _impression(report: Report) -> list[Flowable]:
    lines = [Text(line, replace(PROSE, bold=True)) for line in wording.impression_lines(report)]
    if report.verification is None:
        unsigned = "None yet. " * (not lines) + "No reader has signed this version."
        lines.append(Text(unsigned, replace(BODY, colour=ALERT)))
    return [*_heading("Impression"), *lines] if lines else []


def _findings(report: Report) -> list[Flowable]:
    alert = replace(BODY, colour=ALERT)
    clinical = wording.clinical_words(report)
    return [
        *_heading("Findings"),
        Text(report.findings_text or "", PROSE),
        Spacer(0, 2),
        *(Text(f"Warning: {text}", alert) for text in wording.cautions(report)),
        *(Text(t, replace(BODY, colour=MUTED)) for t in (report.not_assessed, clinical) if t),
        Spacer(0, 7),
    ]


def _pictures(report: Report, evidence: Evidence, across: int, tallest: float) -> list[Flowable]:
    shown = shown_pictures(report, evidence.pictures)
    captions = [
        _join([wording.level_words(picture.point_mm, evidence.source), picture.caption], ": ")
        for picture in shown
    ]
    jpegs, step = [each.jpeg for each in shown], across if len(shown) > 3 else 3
    rows = (slice(at, at + step) for at in range(0, len(shown), step))
    return [
        part
        for row in rows
        for part in (Spacer(0, 5), Pictures(jpegs[row], captions[row], tallest))
    ]


def _lobes(report: Report) -> list[Flowable]:
    burden = figures.tables(report)["burden"]
    key = [] if report.lungs.severity_score is None else [wording.SEVERITY_KEY]
    if report.change:
        key.append(wording.comparison_words(report.change))
    return [Spacer(0, 6), _table(burden, report.change is not None), *(Text(t, SMALL) for t in key)]


def _details(report: Report, evidence: Evidence) -> list[Flowable]:
    """The lesions, then the lesser tables, side by side. Densities are by lung only."""
    tables = figures.tables(report)
    density = tables["density"]
    tables["density"] = replace(density, rows=tuple(row for row in density.rows if row.total))
    others = [tables[key] for key in tables if key != "burden"]
    blocks = [
        [_table(each, report.change is not None), *([Text(each.note, SMALL)] if each.note else [])]
        for each in others
        if each.rows
    ]
    stacked = [part for block in blocks for part in (*block, Spacer(0, 4))]
    if missing := _join((each.note for each in others if not each.rows), " "):
        stacked.append(Text(missing, replace(BODY, colour=MUTED)))
    gap = ("LEFTPADDING", (1, 0), (-1, -1), 14)
    return [Spacer(0, 7), table([[_lesions(report, evidence), stacked]], [53, 47], gap)]


def _lesions(report: Report, evidence: Evidence) -> list[Flowable]:
    title = Text("Largest lesions", HEADING)
    if not report.lesions:
        return [title, Text("None was outlined.", BODY)]
    right = replace(SMALL, align=1)
    rows = [
        [
            title,
            Text("Mostly", SMALL),
            Text("ml", right),
            Text("Mean HU", right),
            Text("Where", right),
        ]
    ]
    for lesion in report.lesions[:LISTED_LESIONS]:
        said = figures.lesion_row(lesion)
        # The lobes of a cut scan are unreliable, but their side is not.
        place = said.side if report.coverage == "partial" else said.lobe
        level = wording.level_words(lesion.point_mm, evidence.source) or ""
        numbers = (Text(each, NUMBER) for each in (said.volume_ml, said.mean_hu, level))
        rows.append([Text(f"{lesion.id}. {place}", BODY), Text(said.kind, BODY), *numbers])
    rule = ("LINEBELOW", (0, 0), (-1, 0), 0.6, RULE)
    middle = ("VALIGN", (0, 0), (-1, -1), "MIDDLE")
    count = len(report.lesions)
    note = f"{count} in all. " * (count > LISTED_LESIONS) + "A lesion may reach into other lobes."
    return [table(rows, [29, 22, 11, 14, 26], rule, middle, padding=(0.7, 0.9)), Text(note, SMALL)]


def _trend(report: Report) -> list[Flowable]:
    points = figures.trend(report)
    return [*_heading("Lung involved, over time"), Trend(points)] if len(points) > 1 else []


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
    widest = max(len(row.label) for row in rows) + 5
    columns: list[tuple[float, list[Any]]] = [(widest, [Text(measured.title, HEADING), *names])]
    for column in measured.columns:
        field, heading = column.field, str(column)
        cells = numbers(heading, (row.cells[field] for row in rows), colours.get(field))
        columns.append((max(len(heading), 10), cells))
        if compared and field == measured.trend:
            heading = f"{column.heading}, change in {column.change_unit}"
            columns.append((len(heading) - 4, numbers(heading, (r.changes[field] for r in rows))))
        if field == "lesion_percent":
            bars = (list(zip(row.shares, colours.values(), strict=False)) for row in rows)
            columns.append((15, ["", *(Gauge(each) if each else "" for each in bars)]))
    widths, by_column = zip(*columns, strict=True)
    ruled = {0, sum(not row.total for row in rows)} - {len(rows)}
    lines = [("LINEBELOW", (0, row), (-1, row), 0.6, RULE) for row in sorted(ruled)]
    middle = ("VALIGN", (0, 0), (-1, -1), "MIDDLE")
    by_row = [list(row) for row in zip(*by_column, strict=True)]
    return table(by_row, widths, *lines, middle, padding=(0.7, 0.9))


def _scores(report: Report) -> list[Flowable]:
    lines: list[Flowable] = []
    for name, score in clinical_scores(report, with_reasons=True):
        lines.append(Text(wording.score_sentence(name, score), BODY))
        if score.probability is not None:
            lines += [Text(wording.score_grounds(score), SMALL), Spacer(0, 2)]
    return [*_heading("Scores"), *lines] if lines else []


def _footer(report: Report) -> Flowable:
    provenance = report.provenance
    corrected = ", a reader corrected the masks" * provenance.mask_corrected
    found = "lobes, opacities and pleural fluid" if report.pleura else "lobes and opacities"
    networks = _join((f"{name} {version}" for name, version in provenance.networks.items()), ", ")
    made = [f"Lobewise {provenance.software_version}", networks and f"networks: {networks}"]
    lines = [
        Text(_METHODS.format(found=found, corrected=corrected), replace(SMALL, size=6.3)),
        Text(f"{report.notice} {_join(made)}", replace(SMALL, size=6.3)),
    ]
    return table([[lines]], [100], ("LINEABOVE", (0, 0), (-1, 0), 0.6, RULE), padding=(3, 0))


def _heading(title: str) -> list[Flowable]:
    rule = ("LINEBELOW", (0, 0), (-1, 0), 0.6, RULE)
    return [Spacer(0, 6), table([[Text(title, HEADING)]], [100], rule), Spacer(0, 1.5)]


def _join(parts: Iterable[object], separator: str = _DOT) -> str:
    return separator.join(str(part) for part in parts if part)
