"""The report as a Comprehensive 3D SR on TID 1500."""

from collections.abc import Iterable, Iterator
from typing import Any

import highdicom as hd
from highdicom import sr
from pydantic import BaseModel
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import Comprehensive3DSRStorage, SegmentationStorage

from lobewise.diagnosis.trial import clinical_scores
from lobewise.errors import DeclinedError
from lobewise.forms import codes, wording
from lobewise.forms.evidence import Evidence, SegReference
from lobewise.forms.instance import (
    common_arguments,
    derive_uid,
    encode,
    finish,
    item,
    reference,
    result_uids,
    set_text,
    source_instances,
    stand_in,
    with_usable_uids,
)
from lobewise.forms.seg import tracking_uid
from lobewise.report.anatomy import Lobe, Pleura
from lobewise.report.measurements import TOTALS, Burden, declared
from lobewise.report.model import Report
from lobewise.report.scores import SCORE_TITLES, Score
from lobewise.report.segments import Segment, segments
from lobewise.report.signs import Sign, Value
from lobewise.volume.header import PRODUCT_NAME
from lobewise.volume.source import SourceSeries

_CONTAINS, _MODIFIES = sr.RelationshipTypeValues.CONTAINS, sr.RelationshipTypeValues.HAS_CONCEPT_MOD


def render_sr(report: Report, evidence: Evidence) -> bytes:
    """One version's SR, as a DICOM file."""
    if evidence.source is None or evidence.seg is None:
        raise DeclinedError("A structured report needs DICOM images as its source.")
    source, seg = with_usable_uids(evidence.source), evidence.seg
    earlier = report.predecessor.created_at if report.predecessor else ()
    predecessors = [
        stand_in(source, Comprehensive3DSRStorage, *result_uids("SR", source, *version)[::-1])
        for version in enumerate(earlier, 1)
    ]
    # The constructor would copy and parse the whole tree again, so it is given the root alone.
    root = _measurement_report(report, source, seg)
    content, root.ContentSequence = root.ContentSequence, sr.ContentSequence()
    document = sr.Comprehensive3DSR(
        evidence=[
            stand_in(source, SegmentationStorage, seg.sop_instance_uid, seg.series_instance_uid)
        ],
        content=root,
        is_complete=True,
        is_final=report.verification is not None,
        previous_versions=predecessors or None,
        coding_schemes=[
            hd.coding_schemes.CodingSchemeIdentificationItem(
                codes.PRIVATE_SCHEME, name=f"{PRODUCT_NAME} concepts"
            )
        ],
        **common_arguments("SR", report, source),
    )
    document.ContentSequence = content
    document.CurrentRequestedProcedureEvidenceSequence = [_evidence(source, seg)]
    if report.verification:
        # Set here, because highdicom would give the time of drawing as the time of signing.
        observer = item(
            VerificationDateTime=report.verification.at.astimezone().strftime("%Y%m%d%H%M%S%z"),
            VerifyingObserverIdentificationCodeSequence=[],
        )
        organization = report.verification.organization or "Not stated"
        set_text(observer, "VerifyingObserverName", _person_name(report.verification.name))
        set_text(observer, "VerifyingOrganization", _shortened(organization))
        document.VerificationFlag, document.VerifyingObserverSequence = "VERIFIED", [observer]
    return encode(finish(document, source))


def _shortened(text: str) -> str:
    """Receivers count a value's 64 characters in bytes."""
    return text.encode(errors="replace")[:63].decode(errors="ignore")


def _person_name(name: str) -> str:
    """Free text as a family name alone, since nothing tells which word is which."""
    return _shortened(name.replace("=", " ").replace("^", " ")) + "^"


def _evidence(source: SourceSeries, seg: SegReference) -> Dataset:
    series: dict[str, list[tuple[str, str]]] = {
        source.series_instance_uid: source_instances(source),
        seg.series_instance_uid: [(SegmentationStorage, seg.sop_instance_uid)],
    }
    return item(
        StudyInstanceUID=source.identity.study_instance_uid,
        ReferencedSeriesSequence=[
            item(SeriesInstanceUID=uid, ReferencedSOPSequence=[reference(*i) for i in instances])
            for uid, instances in series.items()
        ],
    )


def _measurement_report(report: Report, source: SourceSeries, seg: SegReference) -> Dataset:
    device = sr.DeviceObserverIdentifyingAttributes(
        uid=derive_uid("device", PRODUCT_NAME), name=PRODUCT_NAME, model_name=PRODUCT_NAME
    )
    signs = [_sign(name, sign) for name, sign in report.signs.items() if sign.value is not None]
    clinical = [
        _evaluation(*pair) for pair in report.reader.clinical.items() if pair[1] is not None
    ]
    lungs = _measurements(report.lungs, report.change.lungs if report.change else None)
    groups: list[Any] = [
        _group(source, TOTALS["lungs"], lungs, finding_sites=[sr.FindingSite(codes.LUNG)]),
        *(
            _segment_group(segment, report, source, seg)
            for segment in segments(report.pleura is not None)
        ),
        *_side_groups(report, source),
        *([_group(source, "CT signs", signs)] if signs else []),
        *([_group(source, "Symptoms and laboratory values", clinical)] if clinical else []),
        *(
            _score_group(name, score, report, source)
            for name, score in clinical_scores(report, True)
        ),
    ]
    root = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(
                sr.CodedConcept.from_code(codes.DEVICE), device
            )
        ),
        procedure_reported=codes.CT_CHEST,
        imaging_measurements=groups,
    )[0]
    remarks = sr.ContainerContentItem(
        codes.QUALITATIVE_EVALUATIONS, is_content_continuous=False, relationship_type=_CONTAINS
    )
    remarks.ContentSequence = sr.ContentSequence(list(_remarks(report)))
    # highdicom's default would have viewers run a container's items together as one sentence.
    for container in (root, root.ContentSequence[-1], *(group[0] for group in groups)):
        container.ContinuityOfContent = "SEPARATE"
    root.ContentSequence.append(remarks)
    return root


def _remarks(report: Report) -> Iterator[sr.ContentItem]:
    yield from _texts("impression", "Impression", report.impression)
    yield from _texts("findings", "Findings", report.findings_text)
    yield from _texts("conclusion", "Reader's conclusion", wording.conclusion_words(report))
    yield from _texts("predecessor", "Replaces", wording.replacement_words(report))
    if report.change:
        compared = wording.comparison_words(report.change)
        yield from _texts("change", "Comparison", compared, *report.change.caveats)
    yield from _texts("warning", "Warning", *wording.cautions(report))
    yield from _texts("not_assessed", "Not assessed", report.not_assessed)
    yield sr.TextContentItem(codes.COMMENT, report.notice, _CONTAINS)


def _group(
    source: SourceSeries, name: str, items: Iterable[sr.ContentItem], **options: Any
) -> sr.MeasurementsAndQualitativeEvaluations:
    group = sr.MeasurementsAndQualitativeEvaluations(_tracking(source, name), **options)
    group[0].ContentSequence.extend(list(items))
    return group


def _side_groups(
    report: Report, source: SourceSeries
) -> Iterator[sr.MeasurementsAndQualitativeEvaluations]:
    for side, laterality in (("left", codes.LEFT), ("right", codes.RIGHT)):
        key = f"{side}_lung"
        if burden := getattr(report, key):
            items = _measurements(burden, getattr(report.change, key, None))
            site = sr.FindingSite(codes.LUNG, laterality)
            yield _group(source, TOTALS[key], items, finding_sites=[site])
        if report.pleura:
            changes = (report.change.pleura if report.change else None) or {}
            items = _measurements(getattr(report.pleura, side), changes.get(side))
            site = sr.FindingSite(codes.PLEURA, laterality)
            yield _group(source, f"{side.capitalize()} pleura", items, finding_sites=[site])


def _segment_group(
    segment: Segment, report: Report, source: SourceSeries, seg: SegReference
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    category, kind, laterality = codes.segment_codes(segment)
    key = segment.key
    if isinstance(segment.part, Lobe):
        site, network = sr.FindingSite(kind, laterality), "lobes"
        change = report.change.lobes.get(key) if report.change else None
        items = _measurements(getattr(report.lobes, key), change)
    elif isinstance(segment.part, Pleura):
        site, network = sr.FindingSite(codes.PLEURA), "lungs"
        items = [_volume(sum(space.fluid_ml for _, space in report.pleura or ()))]
    else:
        site, network = sr.FindingSite(codes.LUNG), "lesions"
        items = [_volume(getattr(report.lungs, f"{key}_ml"))]
        if report.provenance.mask_corrected:
            items += _texts("mask_corrected", "Mask", "Corrected by a reader.")
    group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        _tracking(source, segment.label),
        referenced_segment=sr.ReferencedSegment(
            SegmentationStorage,
            seg.sop_instance_uid,
            segment.number,
            source_series=sr.SourceSeriesForSegmentation(source.series_instance_uid),
        ),
        finding_category=category,
        finding_type=kind,
        finding_sites=[site],
        algorithm_id=_algorithm(f"{network} network", report.provenance.networks.get(network)),
    )
    group[0].ContentSequence.extend(items)
    return group


def _score_group(
    name: str, score: Score, report: Report, source: SourceSeries
) -> sr.MeasurementsAndQualitativeEvaluations:
    low, high = score.range or (None, None)
    numbers = {
        codes.PROBABILITY: score.probability,
        codes.private("range_low", "Lowest probability over the unknown inputs"): low,
        codes.private("range_high", "Highest probability over the unknown inputs"): high,
        codes.private("radscore", "Radscore"): score.radscore,
        codes.private("likelihood_ratio", "Likelihood ratio"): score.likelihood_ratio,
        codes.private("prevalence", "Assumed prevalence"): score.prevalence,
        codes.private("cutoff", "Cut-off"): score.cutoff,
    }
    tested = score.validation
    validation = (wording.auc_words(tested), tested.method, *tested.notes) if tested else ()
    research = "A research score, which names no diagnosis." if score.reference else None
    items = [
        *(_number(code, n, codes.NO_UNITS) for code, n in numbers.items() if n is not None),
        *_texts("reason", "No score, because", score.reason),
        *_texts("classes", "Probability of", wording.classes_words(score)),
        *_texts("verdict", "Verdict at the cut-off", score.verdict),
        *_texts("path", "Path through the tree", wording.path_words(score)),
        *_texts("cohort", "Fitted on", score.cohort),
        *_texts("validation", "Validation", *validation),
        *_texts("note", "Note", research, *score.notes),
    ]
    algorithm = _algorithm(f"{name} model", report.provenance.diagnosis_models.get(name))
    return _group(source, f"Score: {SCORE_TITLES[name]}", items, algorithm_id=algorithm)


def _measurements(values: BaseModel, change: BaseModel | None) -> list[sr.ContentItem]:
    """Each declared measurement that has a value, then each change."""
    amounts, changes = [], []
    for field, measurement in declared(type(values)).items():
        concept, unit = measurement.code, codes.coded(measurement.unit.code)
        if (value := getattr(values, field)) is not None:
            amounts.append(_number(codes.coded(concept, field), value, unit))
        if (value := getattr(change, field, None)) is not None:
            name = codes.private(f"change.{field}", f"{concept.meaning}, change")
            changes.append(_number(name, value, unit))
    return amounts + changes


def _volume(volume_ml: float) -> sr.ContentItem:
    measurement = declared(Burden)["volume_ml"]
    return _number(codes.coded(measurement.code), volume_ml, codes.coded(measurement.unit.code))


def _evaluation(name: str, value: Value) -> sr.ContentItem:
    concept, words = codes.term_code(name, wording.label(name)), wording.value_words(name, value)
    evaluation: sr.ContentItem
    if isinstance(value, bool):
        evaluation = sr.CodeContentItem(
            concept, codes.PRESENT if value else codes.ABSENT, _CONTAINS
        )
    elif isinstance(value, str):
        evaluation = sr.CodeContentItem(concept, codes.private(f"choice.{value}", words), _CONTAINS)
    else:
        evaluation = sr.TextContentItem(concept, words, _CONTAINS)
    return evaluation


def _sign(name: str, sign: Sign) -> sr.ContentItem:
    how = codes.private(f"source.{sign.source}", sign.source.capitalize())
    modifiers: list[sr.ContentItem] = [
        sr.CodeContentItem(codes.private("source", "Source"), how, _MODIFIES)
    ]
    if sign.evidence:
        concept = codes.private("evidence", "Evidence")
        modifiers.append(sr.TextContentItem(concept, sign.evidence, _MODIFIES))
    evaluation = _evaluation(name, sign.value)
    evaluation.ContentSequence = sr.ContentSequence(modifiers)
    return evaluation


def _tracking(source: SourceSeries, name: str) -> sr.TrackingIdentifier:
    return sr.TrackingIdentifier(uid=tracking_uid(source, name), identifier=name)


def _algorithm(name: str, version: str | None) -> sr.AlgorithmIdentification | None:
    return sr.AlgorithmIdentification(f"{PRODUCT_NAME} {name}", version) if version else None


def _number(concept: Code, value: float, unit: Code) -> sr.ContentItem:
    return sr.NumContentItem(concept, round(value, 4), unit, relationship_type=_CONTAINS)


def _texts(name: str, meaning: str, *texts: str | None) -> list[sr.ContentItem]:
    concept = codes.private(name, meaning)
    return [sr.TextContentItem(concept, wording.printable(t), _CONTAINS) for t in texts if t]
