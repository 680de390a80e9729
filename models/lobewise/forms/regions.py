"""The report's measurements with their codes, region by region, for the SR, HL7 and FHIR."""

from dataclasses import dataclass, replace

from pydantic import BaseModel
from pydicom.sr.coding import Code

from lobewise.forms import codes
from lobewise.report.measurements import TOTALS, Burden, PleuralSpace, declared
from lobewise.report.model import Report
from lobewise.report.segments import FLUID_SEGMENT, LESION_SEGMENTS, LOBES_AS_READ

_SIDES = {"right": codes.RIGHT, "left": codes.LEFT}


@dataclass(frozen=True)
class Amount:
    """One declared measurement, or its change. `value` is None if there is no such figure."""

    field: str
    name: str  # The field, or "change." and the field.
    concept: Code
    value: float | None
    unit: Code


@dataclass(frozen=True)
class Region:
    """`key` is its name in the JSON report. It lists every amount that any report could have."""

    key: str
    label: str
    site: Code
    laterality: Code | None
    amounts: tuple[Amount, ...]

    @property
    def known(self) -> list[Amount]:
        return [amount for amount in self.amounts if amount.value is not None]


def regions(report: Report) -> dict[str, Region]:
    """Both lungs, each lung, each lobe and each pleural space, measured or not."""
    change = report.change
    lungs = _amounts(Burden, report.lungs, change and change.lungs)
    found = [Region("lungs", TOTALS["lungs"], codes.LUNG, None, lungs)]
    for side, laterality in _SIDES.items():
        key = f"{side}_lung"
        amounts = _amounts(Burden, getattr(report, key), getattr(change, key, None))
        found.append(Region(key, TOTALS[key], codes.LUNG, laterality, amounts))
    for lobe in LOBES_AS_READ:
        changed = change.lobes.get(lobe.key) if change else None
        amounts = _amounts(Burden, getattr(report.lobes, lobe.key), changed)
        found.append(Region(lobe.key, lobe.label, *codes.segment_codes(lobe)[1:], amounts))
    for side, laterality in _SIDES.items():
        changed = change.pleura.get(side) if change and change.pleura else None
        amounts = _amounts(PleuralSpace, getattr(report.pleura, side, None), changed)
        label = f"{side.capitalize()} pleura"
        found.append(Region(f"{side}_pleura", label, codes.PLEURA, laterality, amounts))
    return {region.key: region for region in found}


def segment_regions(report: Report) -> dict[str, Region]:
    """The segments that are no lobes, each with its volume alone."""
    volumes_ml = {s: getattr(report.lungs, f"{s.key}_ml") for s in LESION_SEGMENTS}
    if report.pleura:
        volumes_ml[FLUID_SEGMENT] = sum(space.fluid_ml for _, space in report.pleura)
    volume = _amounts(Burden, None, None)[0]
    return {
        s.key: Region(
            s.key,
            s.label,
            codes.PLEURA if s is FLUID_SEGMENT else codes.LUNG,
            None,
            (replace(volume, value=volume_ml),),
        )
        for s, volume_ml in volumes_ml.items()
    }


def _amounts(
    model: type[BaseModel], values: BaseModel | None, change: BaseModel | None
) -> tuple[Amount, ...]:
    amounts, changes = [], []
    for field, measurement in declared(model).items():
        concept, unit = codes.coded(measurement.code, field), codes.coded(measurement.unit.code)
        amounts.append(Amount(field, field, concept, getattr(values, field, None), unit))
        if measurement.compared:
            concept = codes.private(f"change.{field}", f"{concept.meaning}, change")
            changes.append(
                Amount(field, concept.value, concept, getattr(change, field, None), unit)
            )
    return (*amounts, *changes)
