"""In words: what each version of a report changed, and what a new mask would."""

from collections.abc import Iterator

import numpy as np

from lobewise.forms.figures import quantity
from lobewise.forms.wording import conclusion_words, label, value_words
from lobewise.report.anatomy import FLUID, Lesion
from lobewise.report.model import Report
from lobewise.report.segments import FLUID_SEGMENT, LESION_SEGMENTS, LOBES_AS_READ
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.masks import Drawing


def word_changes(before: Report, after: Report) -> list[str]:
    old, new = dict(_facts(before)), dict(_facts(after))
    changes = [
        f"{name}: {old[name]} → {words}" if name in old else f"{name}: {words}"
        for name, words in new.items()
        if words != old.get(name)
    ]
    changes += [f"{name}: withdrawn" for name in old if name not in new]
    if before.impression != after.impression:
        changes.append("Impression " + ("changed" if after.impression else "withdrawn"))
    return changes


def _facts(report: Report) -> Iterator[tuple[str, str]]:
    yield "Ground glass", _ml(report.lungs.ground_glass_ml)
    yield "Consolidation", _ml(report.lungs.consolidation_ml)
    if report.pleura:
        yield FLUID_SEGMENT.label, _ml(report.pleura.left.fluid_ml + report.pleura.right.fluid_ml)
    for lobe in LOBES_AS_READ:
        yield lobe.label, _ml(getattr(report.lobes, lobe.key).volume_ml)
    if report.lungs.severity_score is not None:
        yield "Severity", str(report.lungs.severity_score)
    for name, value in (report.reader.signs | report.reader.clinical).items():
        yield label(name), value_words(name, value)
    if conclusion := conclusion_words(report):
        yield "Conclusion", conclusion


def word_lesions(report: Report, lesions: Mask, grid: Grid) -> list[str]:
    """Each class' volume in the report, and in a mask that would take its place."""
    lines = []
    for kind in LESION_SEGMENTS:
        drawn_ml = round(np.count_nonzero(lesions == kind.part.value) * grid.voxel_ml, 2)
        now_ml = getattr(report.lungs, f"{kind.key}_ml")
        lines.append(f"{kind.label}: {_ml(now_ml)} → {_ml(drawn_ml)}")
    return lines


def word_upload(report: Report, drawing: Drawing) -> list[str]:
    lines = ["The file's lesions replace all of the report's."]
    if drawing.named or (drawing.lesions == Lesion.CONSOLIDATION.value).any():
        lines += word_lesions(report, drawing.lesions, drawing.grid)
    else:
        drawn_ml = np.count_nonzero(drawing.lesions) * drawing.grid.voxel_ml
        lines.append(f"Lesions: {_ml(report.lungs.lesion_ml)} → {_ml(drawn_ml)}")
        lines.append("It has one label, so what is consolidation now stays so.")
    named = {each.label: each.part in drawing.anatomy for each in LOBES_AS_READ}
    if report.pleura:
        named[FLUID_SEGMENT.label] = FLUID in drawing.anatomy
    for verb, taken in (("Taken from the file where it differs", True), ("Kept as it is", False)):
        if parts := [name.lower() for name, listed in named.items() if listed == taken]:
            lines.append(f"{verb}: {', '.join(parts)}.")
    if report.provenance.mask_corrected:
        lines.append("It replaces a reader's earlier corrections, which History can restore.")
    return lines


def _ml(volume_ml: float) -> str:
    return str(quantity("lesion_ml", volume_ml))
