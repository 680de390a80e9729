"""How the burden has changed since the patient's previous study."""

from typing import TypeVar

from pydantic import BaseModel

from lobewise.report.measurements import Burden, BurdenChange, PleuralChange
from lobewise.report.model import Change, Report

MAX_VOLUME_RATIO = 1.25

_Model = TypeVar("_Model", bound=BaseModel)


def compare(report: Report, previous: Report) -> Report:
    """The report with its `change`. The caller decides that both are of one patient."""
    now, then = report.study.performed_on, previous.study.performed_on
    comparable = "partial" not in (report.coverage, previous.coverage)

    def difference(model: type[_Model], new: BaseModel, old: BaseModel) -> _Model:
        pairs = {name: (getattr(new, name), getattr(old, name)) for name in model.model_fields}
        return model(
            **{
                name: round(a - b, 2) if comparable and None not in (a, b) else None
                for name, (a, b) in pairs.items()
            }
        )

    def of_lung(new: Burden | None, old: Burden | None) -> BurdenChange | None:
        return difference(BurdenChange, new, old) if new and old else None

    pleura = None
    if report.pleura and previous.pleura:
        pleura = {
            side: difference(PleuralChange, space, getattr(previous.pleura, side))
            for side, space in report.pleura
        }
    change = Change(
        study_instance_uid=previous.study_instance_uid,
        performed_on=then,
        days=(now - then).days if now and then else None,
        previous=previous.lungs,
        lungs=difference(BurdenChange, report.lungs, previous.lungs),
        left_lung=of_lung(report.left_lung, previous.left_lung),
        right_lung=of_lung(report.right_lung, previous.right_lung),
        lobes={
            lobe.key: difference(BurdenChange, burden, getattr(previous.lobes, lobe.key))
            for lobe, burden in report.lobes.items()
        },
        pleura=pleura,
        caveats=_caveats(report, previous)
        if comparable
        else ("One scan misses much of the lungs, so the two cannot be compared.",),
    )
    return report.model_copy(update={"change": change})


def _caveats(report: Report, previous: Report) -> tuple[str, ...]:
    """What could move the figures without any change in the disease."""
    caveats = []
    smaller, larger = sorted([report.lungs.volume_ml, previous.lungs.volume_ml])
    if larger > MAX_VOLUME_RATIO * smaller:
        caveats.append("The lung volumes differ by over 25%, as with a different depth of breath.")
    if report.series.contrast != previous.series.contrast:
        caveats.append("Only one of the two scans used contrast.")
    if report.provenance.networks != previous.provenance.networks:
        caveats.append("The two scans were segmented by different versions of the networks.")
    if report.provenance.mask_corrected != previous.provenance.mask_corrected:
        caveats.append("A reader corrected the lesion mask of only one of the two scans.")
    return tuple(caveats)
