"""In words: what each version of a report changed, and what an uploaded mask would."""

from collections.abc import Iterator

import numpy as np

from lobewise.forms.figures import quantity
from lobewise.forms.wording import conclusion_words, label, value_words
from lobewise.report.anatomy import FLUID, Lesion
from lobewise.report.model import Report
from lobewise.report.segments import FLUID_SEGMENT, LESION_SEGMENTS, LOBES_AS_READ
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


def word_upload(report: Report, drawing: Drawing) -> list[str]:
    glass, dense = (
        np.count_nonzero(drawing.lesions == kind.value) * drawing.grid.voxel_ml for kind in Lesion
    )
    lungs = report.lungs
    lines = [
        f"{segment.label}: {_ml(now)} is replaced by the file's {_ml(drawn)}."
        for segment, now, drawn in zip(
            LESION_SEGMENTS,
            (lungs.ground_glass_ml, lungs.consolidation_ml),
            (glass, dense),
            strict=True,
        )
    ]
    if not (drawing.named or dense):
        lines = [
            f"All lesions: {_ml(lungs.lesion_ml)} is replaced by the file's {_ml(glass)}. "
            "It has one label, so what is consolidation now stays so."
        ]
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
