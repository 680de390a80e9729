"""What a reader is asked to judge: each sign's meaning, and the scales for a conclusion."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lobewise.report.signs import CONCLUSION, CONCLUSIONS, Term

# The band, and those with a limit, follow Schuster 2021. The rest have their usual sense.
DEFINITIONS = {
    "fibrotic_band": "A thick, dense band that usually reaches into the lung from the pleura, and "
    "may distort it. A thin line parallel to the pleura does not count.",
    "distribution": "Peripheral if the lesions lie mostly within 3 cm of the costal pleura. "
    "Otherwise mostly central, or mixed.",
    "diffuse": "Lesions in each of the five lobes.",
    "bronchial_wall_thickening": "A wall thicker than about a third of the lumen's diameter, "
    "in one segment or lobe or throughout.",
    "lymphadenopathy": "A node of over 10 mm in its short axis.",
    "predominant_pattern": "Whichever there is more of: ground glass or consolidation.",
    "ground_glass": "Hazy lung through which vessels still show, rounded or not.",
    "fever": "38 °C or more.",
    "intralobular_reticulation": "A fine net of lines inside the lobules.",
    "myalgia": "Muscle pain.",
    "subpleural_line": "A thin curved line near the pleura and parallel to it.",
}


@dataclass(frozen=True)
class Scale:
    """A published way to conclude on COVID-19. `wording` takes a level and its meaning."""

    title: str
    term: Term
    levels: Mapping[Any, str]
    wording: str

    def words(self, level: int | str) -> str:
        return self.wording.format(level=level, meaning=self.levels[level])


_RSNA = {
    "negative": "Negative for pneumonia",
    "atypical": "Atypical appearance",
    "indeterminate": "Indeterminate appearance",
    "typical": "Typical appearance",
}
_CO_RADS = {
    0: "Not interpretable",
    1: "Very low suspicion",
    2: "Low suspicion",
    3: "Equivocal",
    4: "High suspicion",
    5: "Very high suspicion",
    6: "Proven by RT-PCR",
}
SCALES = {
    scale.term.name: scale
    for scale in (
        Scale("Five levels", CONCLUSION, CONCLUSIONS, "{meaning} (level {level} of 5)"),
        Scale(
            "RSNA",
            Term("rsna_category", "RSNA category", tuple(_RSNA)),
            _RSNA,
            "RSNA category for COVID-19: {meaning}",
        ),
        Scale(
            "CO-RADS",
            Term("co_rads", "CO-RADS", limits=(0, 6), whole=True),
            _CO_RADS,
            "CO-RADS {level} for COVID-19: {meaning}",
        ),
    )
}
SCALE_TERMS = {name: scale.term for name, scale in SCALES.items()}
