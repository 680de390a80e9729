"""The findings as a radiologist would dictate them.

They rest on the measurements and the reader's answers, and where these differ the reader is right.
A sign that was only suggested is left out, except free air, which is too urgent.
"""

from collections.abc import Iterator, Sequence

from lobewise.report.anatomy import LEFT_LOBES, Lobe
from lobewise.report.measurements import Burden, declared
from lobewise.report.model import Report
from lobewise.report.rounding import amount
from lobewise.report.signs import DECIDED_BY, Sign, SignSource, Value, inline_label

# A change counts from a tenth of the larger share, and always from two percentage points.
LITTLE_SHARE, LITTLE_POINTS = 0.1, 2

_OPACITIES = {"ground_glass": "ground-glass opacity", "consolidation": "consolidation"}
_AS_READ = (
    *(Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE, Lobe.RIGHT_LOWER),
    *(Lobe.LEFT_UPPER, Lobe.LEFT_LOWER),
)
# Signs with a sentence of their own. A reader's other answers are listed.
_WORDED = {
    *_OPACITIES,
    *DECIDED_BY,
    *(f"{lobe.key}_involved" for lobe in Lobe),
    *("predominant_pattern", "distribution", "basal_predominant", "bilateral", "diffuse"),
    *("extent", "severity_score", "pleural_effusion", "bilateral_pleural_effusion", "pneumothorax"),
}


def dictate(report: Report) -> str:
    parts = (_coverage, _parenchyma, _effusion, _free_air, _other_signs, _change)
    return " ".join(sentence for part in parts for sentence in part(report))


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _known(report: Report, name: str) -> Value:
    sign = report.signs.get(name, Sign())
    return sign.value if sign.source in (SignSource.MEASURED, SignSource.CONFIRMED) else None


def _confirmed(report: Report, name: str) -> Value:
    sign = report.signs.get(name, Sign())
    return sign.value if sign.source is SignSource.CONFIRMED else None


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def _figure(burden: Burden, field: str) -> str:
    measurement = declared(Burden)[field]
    return amount(getattr(burden, field), measurement.rounding) + measurement.unit.suffix


def _ml(volume_ml: float) -> str:
    return f"{amount(volume_ml, declared(Burden)['volume_ml'].rounding)} ml"


def _coverage(report: Report) -> Iterator[str]:
    if report.coverage == "partial":
        yield "The scan covers only part of the lungs, and the rest is not assessed."
    elif report.coverage == "sliver_missing":
        yield "A sliver of the lungs lies outside the scan."


def _opacities(report: Report, value: bool | None) -> list[str]:
    return [words for name, words in _OPACITIES.items() if _known(report, name) is value]


def _is_ruled_out(report: Report) -> bool:
    return len(_opacities(report, False)) == len(_OPACITIES)


def _parenchyma(report: Report) -> Iterator[str]:
    partial = report.coverage == "partial"
    present, absent, unknown = (_opacities(report, value) for value in (True, False, None))
    if partial:  # What a part of the lungs does not show is unknown, but was not seen there.
        unseen = [w for n, w in _OPACITIES.items() if w in unknown and n not in report.reader.signs]
        absent, unknown = absent + unseen, [words for words in unknown if words not in unseen]
    where = " in the scanned part" * partial
    if present:
        pattern = _known(report, "predominant_pattern")
        mainly = f", mainly {str(pattern).replace('_', ' ')}"
        mixed = len(present) > 1 and pattern in _OPACITIES
        yield _sentence(f"{_side(report)}{listed(present)}{where}{mainly * mixed}")
    if absent:
        yield _sentence(f"no {listed(absent, 'or')}{where}")
    if unknown and report.lesions and report.lungs.severity_score == 0 and not present:
        yield f"Small foci only ({_figure(report.lungs, 'lesion_ml')}), which make no pattern."
        return
    if unknown:
        yield _sentence(f"whether there is {listed(unknown, 'or')} is undetermined")
    if present or (report.lesions and unknown):
        yield from _distribution(report)
        yield from _lobes(report)
        yield from _extent(report)


def _involved(report: Report) -> list[Lobe]:
    """None are named if the reader's word on both lungs, or on all lobes, contradicts them."""
    if _confirmed(report, "diffuse"):
        return list(_AS_READ)
    lobes = [lobe for lobe in _AS_READ if _known(report, f"{lobe.key}_involved")]
    implied = {"bilateral": len(_sides(lobes)) == 2, "diffuse": len(lobes) == len(Lobe)}
    agreed = all(_confirmed(report, name) in (None, value) for name, value in implied.items())
    return lobes if agreed else []


def _sides(lobes: Sequence[Lobe]) -> set[str]:
    return {"left" if lobe in LEFT_LOBES else "right" for lobe in lobes}


def _side(report: Report) -> str:
    bilateral = _known(report, "bilateral")
    if sides := _sides(_involved(report)):
        if len(sides) == 2:
            return "bilateral "
        return "" if bilateral is None else f"{sides.pop()}-sided "
    if report.lesions or _confirmed(report, "bilateral") is not None:
        return "" if bilateral is None else "bilateral " if bilateral else "unilateral "
    return ""


def _distribution(report: Report) -> Iterator[str]:
    words = {
        "peripheral": "mainly peripheral",
        "central": "mainly central",
        "mixed": "both central and peripheral",
    }.get(str(_known(report, "distribution")))
    basal = _known(report, "basal_predominant")
    if words:
        yield f"The distribution is {words}{', with basal predominance' * bool(basal)}."
    elif basal:
        yield "The distribution is mainly basal."


def _name(lobe: Lobe) -> str:
    return lobe.key.replace("_", " ")


def _lobes(report: Report) -> Iterator[str]:
    lobes = _involved(report)
    if len(lobes) == len(Lobe):
        yield "All five lobes are involved."
    elif lobes:
        verb = "lobes are" if len(lobes) > 1 else "lobe is"
        yield f"The {listed([_name(lobe) for lobe in lobes])} {verb} involved."


def _extent(report: Report) -> Iterator[str]:
    lungs = report.lungs
    if (graded := _confirmed(report, "extent")) not in (None, "none"):
        yield f"The extent is graded {graded}."
    if not report.lesions:
        yield "The opacity was not outlined, so it is not measured."
    elif lungs.lesion_percent is None:
        yield f"The opacities measure {_figure(lungs, 'lesion_ml')} as far as the scan reaches."
    else:
        yield (
            f"The opacities take up {_figure(lungs, 'lesion_percent')} of the lungs"
            f" ({_figure(lungs, 'lesion_ml')}), for a severity score of"
            f" {lungs.severity_score} out of 25."
        )
        burdens, lobes = dict(report.lobes.items()), _involved(report)
        worst = max(burdens, key=lambda lobe: burdens[lobe].lesion_percent or 0)
        if worst in lobes:
            share = _figure(burdens[worst], "lesion_percent")
            if len(lobes) > 1:
                yield f"The {_name(worst)} lobe is the most affected, at {share}."
            else:
                yield f"They fill {share} of that lobe."


def _effusion(report: Report) -> Iterator[str]:
    present, partial = _known(report, "pleural_effusion"), report.coverage == "partial"
    where = " in the scanned part" * partial
    wet = [(side, space.fluid_ml) for side, space in report.pleura or () if space.fluid_ml][::-1]
    both = _confirmed(report, "bilateral_pleural_effusion")
    if present and wet and both in (None, len(wet) == 2):
        if len(wet) == 2:
            volumes = listed([f"{_ml(ml)} on the {side}" for side, ml in wet])
            yield f"Bilateral pleural effusions{where}: {volumes}."
        else:
            yield _sentence(f"{wet[0][0]} pleural effusion of {_ml(wet[0][1])}{where}")
    elif present:
        sides = "" if both is None else "bilateral " if both else "unilateral "
        yield _sentence(f"{sides}pleural effusion")
    elif present is False or (
        partial and report.pleura and not wet and "pleural_effusion" not in report.reader.signs
    ):
        yield f"No pleural effusion{where}."
    elif report.pleura:
        yield "Whether there is a pleural effusion is undetermined."
    else:
        yield "Pleural effusion was not assessed."


def _free_air(report: Report) -> Iterator[str]:
    sides = [f"the {side}" for side, space in report.pleura or () if space.air_ml][::-1]
    where = f" on {listed(sides)}" * bool(sides)
    if (present := _confirmed(report, "pneumothorax")) is not None:
        yield f"Pneumothorax{where}." if present else "No pneumothorax."
    elif sides:
        yield f"Possible pneumothorax{where}, not confirmed by a reader."


def _other_signs(report: Report) -> Iterator[str]:
    """Only what the reader said in so many words, and not all that follows from it."""
    answers = {
        inline_label(name): _confirmed(report, name)
        for name in report.signs
        if name in report.reader.signs and name not in _WORDED
    }
    if present := [label for label, value in answers.items() if value]:
        yield f"Also seen: {listed(present)}."
    if absent := [label for label, value in answers.items() if value is False]:
        yield f"No {listed(absent, 'or')}."


def _change(report: Report) -> Iterator[str]:
    if (change := report.change) is None:
        yield "No prior study is available for comparison."
        return
    prior = f"the study of {change.performed_on}" if change.performed_on else "the prior study"
    now, then = report.lungs, change.previous
    if now.lesion_percent is None or then.lesion_percent is None:
        yield f"No comparison with {prior} is possible, since one scan misses much of the lungs."
        return
    before, after = (_figure(each, "lesion_percent") for each in (then, now))
    difference = now.lesion_percent - then.lesion_percent
    little = min(LITTLE_SHARE * max(now.lesion_percent, then.lesion_percent), LITTLE_POINTS)
    if _is_ruled_out(report):
        gone = f"The opacities measured on {prior} ({before} of the lungs) have resolved."
        yield gone if then.severity_score else f"No opacity was measured on {prior} either."
    elif not report.lesions:
        yield f"On {prior}, opacities took up {before} of the lungs."
    elif not then.severity_score:
        yield f"The opacities are new since {prior}."
    elif abs(difference) < little:
        yield f"The extent is little changed since {prior}, when it was {before}."
    else:
        verb = "increased" if difference > 0 else "decreased"
        yield f"Since {prior}, the extent has {verb} from {before} to {after}."
    if _known(report, "pleural_effusion") is not None and report.pleura and change.pleura:
        earlier_ml = sum(
            space.fluid_ml - (change.pleura[side].fluid_ml or 0) for side, space in report.pleura
        )
        if earlier_ml >= 1:
            yield f"Pleural fluid then measured {_ml(earlier_ml)} in all."
        elif _known(report, "pleural_effusion"):
            yield "No pleural fluid was measured then."
    yield from change.caveats
