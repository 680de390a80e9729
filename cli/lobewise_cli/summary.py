"""A report, in brief, for the terminal."""

from rich.console import Console
from rich.table import Table

from lobewise.forms import figures, wording
from lobewise.report.model import Report
from lobewise.report.scores import SCORE_TITLES


def print_summary(report: Report) -> None:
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
    for heading, scores in wording.scores_by_question(report.scores).items():
        print(heading)
        for name, score in scores:
            if score.probability is None:
                result = score.reason
            else:
                result = "; ".join(
                    [wording.percent(score.probability), *wording.score_details(score)]
                )
            print(f"  {SCORE_TITLES[name]}: {result}")
    for warning in wording.cautions(report):
        print(f"Warning: {warning}")
    print(f"\n{report.not_assessed} {report.notice}")
