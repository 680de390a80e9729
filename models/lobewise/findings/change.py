"""How the burden has changed since the patient's previous study."""

from lobewise.report.measurements import Burden, BurdenChange
from lobewise.report.model import Change, Report

MAX_VOLUME_RATIO = 1.25


def compare(report: Report, previous: Report) -> Report:
    """The report with its `change`. The caller decides that both are of one patient."""
    now, then = report.study.performed_on, previous.study.performed_on
    comparable = "partial" not in (report.coverage, previous.coverage)
    change = Change(
        study_instance_uid=previous.study_instance_uid,
        performed_on=then,
        days=(now - then).days if now and then else None,
        previous=previous.lungs,
        lungs=_difference(report.lungs, previous.lungs, comparable),
        lobes={
            lobe.key: _difference(burden, getattr(previous.lobes, lobe.key), comparable)
            for lobe, burden in report.lobes.items()
        },
        caveats=_caveats(report, previous)
        if comparable
        else ("One scan misses much of the lungs, so the two cannot be compared.",),
    )
    return report.model_copy(update={"change": change})


def _difference(now: Burden, then: Burden, comparable: bool) -> BurdenChange:
    differences = {}
    for name in BurdenChange.model_fields:
        new, old = getattr(now, name), getattr(then, name)
        differences[name] = round(new - old, 2) if comparable and None not in (new, old) else None
    return BurdenChange(**differences)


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
