"""An analysis as a person handles it in Python: shown in brief, and saved with one call."""

from base64 import b64encode
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from lobewise.analysis import Analysis
from lobewise.extras import Extras, region_features, write_extras
from lobewise.forms import figures, wording
from lobewise.forms.pictures import draw_pictures
from lobewise.outputs import write_outputs
from lobewise.radiomics.parameters import ParameterSource


class Result(Analysis):
    """One scan's `report`, `features`, `segmentation` and `volume`."""

    def save(
        self,
        folder: str | PathLike[str],
        *,
        regions: bool = False,
        processed: bool = False,
        params: ParameterSource = None,
    ) -> list[str]:
        """Write the files of `lobewise analyze`. Returns what could not be measured, in words."""
        extras = Extras.checked(regions, processed, params)
        write_outputs(self, folder)
        return write_extras(self, Path(folder), extras)[1]

    def regions(self, params: ParameterSource = None) -> list[dict[str, Any]]:
        """The features of each lobe and each lesion, as rows for `pandas.DataFrame`."""
        return region_features(self, Extras.checked(True, False, params).params)

    def _lines(self) -> list[str]:
        report = self.report
        headline = (f"{one.label} {one.value}" for one in figures.headline(report).values())
        return [
            "; ".join(headline) + ".",
            report.findings_text or "",
            *(f"Warning: {warning}" for warning in wording.cautions(report)),
            f"{len(self.features):,} features. {report.notice}",
        ]

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        lobes = figures.tables(self.report)["burden"]
        header = [lobes.title, *(f"{c.heading} {c.unit}" for c in lobes.columns)]
        rows = [header, *([row.label, *row.cells.values()] for row in lobes.rows)]
        cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
        pictures = (
            f'<img height="220" style="display:inline;height:220px" alt="{escape(one.caption)}"'
            f' src="data:image/jpeg;base64,{b64encode(one.jpeg).decode()}"> '
            for one in draw_pictures(self.report, self.segmentation)[-2:]
        )
        words = "".join(f"<p>{escape(line)}</p>" for line in self._lines())
        return f"{words}<table><tr>{'</tr><tr>'.join(cells)}</tr></table>{''.join(pictures)}"
