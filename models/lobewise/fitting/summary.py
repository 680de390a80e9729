"""A fit's or a validation's result, for a terminal and a notebook."""

from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

REPORT_FILE = "report.html"


class Shown:
    """In a notebook, a result shows the report that it wrote."""

    out: Path

    def _repr_html_(self) -> str:
        page = escape((self.out / REPORT_FILE).read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:40em;border:0"></iframe>'


def auc_line(name: str, figures: Mapping[str, Any]) -> str:
    """A model's line, from its entry in validation.json."""
    line = f"  {name:<18} AUC {_auc(figures)}"
    if elsewhere := figures.get("leave_one_site_out"):
        line += f"; on hospitals left out {_auc(elsewhere['within_sites'] or elsewhere['pooled'])}"
    if (by_site := elsewhere or figures.get("by_site")) and (worst := by_site["worst"]):
        line += f"; lowest {by_site['sites'][worst]['auc']:.3f}, at {worst!r}"
    return line


def _auc(figures: Mapping[str, Any]) -> str:
    if figures["auc"] is None:
        return "none"
    return "{:.3f} ({:.3f} to {:.3f})".format(figures["auc"], *figures["auc_interval"])
