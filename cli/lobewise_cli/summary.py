"""A report, in brief, for the terminal."""

from rich.console import Console
from rich.table import Table

from lobewise.forms import wording
from lobewise.report.model import Report
from lobewise.report.scores import SCORE_TITLES


def print_summary(report: Report) -> None:
    table = Table("", box=None)
    for heading in ("Volume ml", "Ground glass ml", "Consolidation ml", "Lesion %", "Severity"):
        table.add_column(heading, justify="right")
    rows = [(lobe.key.replace("_", " "), burden) for lobe, burden in report.lobes.items()]
    for name, burden in (*rows, ("both lungs", report.lungs)):
        table.add_row(
            name.capitalize(),
            f"{burden.volume_ml:.0f}",
            f"{burden.ground_glass_ml:.1f}",
            f"{burden.consolidation_ml:.1f}",
            "-" if burden.lesion_percent is None else f"{burden.lesion_percent:.1f}",
            "-" if burden.severity_score is None else str(burden.severity_score),
        )
    Console().print(table)
    print()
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
    for warning in report.warnings:
        print(f"Warning: {warning}")
    print(f"\n{report.not_assessed} {report.notice}")
