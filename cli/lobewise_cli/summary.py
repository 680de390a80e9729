"""A report, in brief, for the terminal."""

from rich.console import Console
from rich.table import Table

from lobewise.diagnosis.trial import clinical_scores
from lobewise.forms import figures, wording
from lobewise.report.model import Report
from lobewise.report.scores import SCORE_TITLES, Standing


def print_summary(report: Report) -> None:
    print(f"{report.findings_text}\n")
    for measured in figures.tables(report).values():
        table = Table(measured.title, box=None)
        for column in measured.columns:
            table.add_column(f"{column.heading} {column.unit}".strip(), justify="right")
        for row in measured.rows:
            cells = (cell.replace(wording.MISSING, "-") for cell in row.cells.values())
            table.add_row(row.label, *cells)
        if measured.rows:
            Console().print(table)
        print(f"{measured.note}\n" if measured.note else "")
    for heading, scores in wording.scores_by_question(clinical_scores(report, True)).items():
        print(heading)
        for name, score in scores:
            if score.probability is None:
                result = score.reason
            else:
                result = "; ".join(
                    [wording.percent(score.probability), *wording.score_details(score)]
                )
            print(f"  {SCORE_TITLES[name]}: {result}")
    combined = report.scores.combined
    if combined.standing is Standing.TRIAL:
        without = f"{SCORE_TITLES['combined']}, on trial: {combined.reason}"
        print(wording.trial_words("combined", combined) or without)
    for warning in wording.cautions(report):
        print(f"Warning: {warning}")
    print(f"\n{report.not_assessed} {report.notice}")
