"""The report as a Comprehensive 3D SR on TID 1500."""

from collections.abc import Iterable, Iterator
from typing import Any

import highdicom as hd
from highdicom import sr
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
from lobewise.forms.regions import Amount, Region, regions, segment_regions
from lobewise.forms.seg import tracking_uid
from lobewise.report.anatomy import Lesion, Lobe, Pleura
from lobewise.report.model import Report
from lobewise.report.scores import SCORE_TITLES, Score
from lobewise.report.segments import Segment, segments
from lobewise.report.signs import Sign, SignSource, Value
from lobewise.volume.header import PRODUCT_NAME
from lobewise.volume.source import SourceSeries

_CONTAINS, _MODIFIES = sr.RelationshipTypeValues.CONTAINS, sr.RelationshipTypeValues.HAS_CONCEPT_MOD
_NETWORKS = {Lobe: "lobes", Lesion: "lesions", Pleura: "lungs"}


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
    """3D Slicer takes Imaging Measurements for a table of segments, so all else stands apart."""
    device = sr.DeviceObserverIdentifyingAttributes(
        uid=derive_uid("device", PRODUCT_NAME), name=PRODUCT_NAME, model_name=PRODUCT_NAME
    )
    signs = _signs(report)
    clinical = [
        _evaluation(*pair) for pair in report.reader.clinical.items() if pair[1] is not None
    ]
    measured = regions(report) | segment_regions(report)
    rows = {segment: measured.pop(segment.key) for segment in _filled(report, seg, measured)}
    lobes = [region for segment, region in rows.items() if isinstance(segment.part, Lobe)]
    gaps = {amount.name for lobe in lobes for amount in lobe.amounts if amount.value is None}
    table = [_segment_group(*row, gaps, report, source, seg) for row in rows.items()]
    others = [
        *(_region_group(source, region) for region in measured.values() if region.known),
        *([_group(source, "CT signs", signs)] if signs else []),
        *([_group(source, "Symptoms and laboratory values", clinical)] if clinical else []),
        *(_score_group(*named, report, source) for named in clinical_scores(report, True)),
    ]
    root = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(
                sr.CodedConcept.from_code(codes.DEVICE), device
            )
        ),
        procedure_reported=codes.CT_CHEST,
        imaging_measurements=table,
        # Under the usual title, OHIF looks for a drawn shape in each group, and shows nothing.
        # Under any other it shows the text. CID 7021 is extensible.
        title=codes.IMAGING_REPORT,
    )[0]
    # highdicom's default would have viewers run a container's items together as one sentence.
    for container in (root, root.ContentSequence[-1], *(group[0] for group in (*table, *others))):
        container.ContinuityOfContent = "SEPARATE"
    root.ContentSequence.insert(-1, _container(codes.SUMMARY, _summary(report)))
    root.ContentSequence.append(_container(codes.DERIVED, (group[0] for group in others)))
    root.ContentSequence.append(_container(codes.QUALITATIVE_EVALUATIONS, _remarks(report)))
    return root


def _filled(report: Report, seg: SegReference, measured: dict[str, Region]) -> list[Segment]:
    """The segments that hold something, in the order in which Slicer loads them.

    It skips an empty one, and takes those that overlap the lobes last.
    """
    every = segments(report.pleura is not None)
    numbers = seg.filled or [s.number for s in every if measured[s.key].amounts[0].value]
    filled = [segment for segment in every if segment.number in numbers]
    return sorted(filled, key=lambda segment: isinstance(segment.part, Lesion))


def _container(concept: Code, items: Iterable[Any]) -> sr.ContainerContentItem:
    container = sr.ContainerContentItem(
        concept, is_content_continuous=False, relationship_type=_CONTAINS
    )
    container.ContentSequence = sr.ContentSequence(list(items))
    return container


def _summary(report: Report) -> Iterator[sr.ContentItem]:
    """What a viewer that shows the tree as text must have on its first screen."""
    status = f"{report.status.capitalize()}. {wording.signing_words(report)}."
    yield from _texts("status", "Status", status)
    yield from _texts("impression", "Impression", *wording.impression_lines(report))
    yield from _texts("findings", "Findings", report.findings_text)
    yield from _texts("caution", "Caution", *wording.cautions(report), report.not_assessed)


def _remarks(report: Report) -> Iterator[sr.ContentItem]:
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


def _region_group(source: SourceSeries, region: Region) -> sr.MeasurementsAndQualitativeEvaluations:
    site = sr.FindingSite(region.site, region.laterality)
    return _group(source, region.label, map(_amount, region.known), finding_sites=[site])


def _segment_group(
    segment: Segment,
    region: Region,
    gaps: set[str],
    report: Report,
    source: SourceSeries,
    seg: SegReference,
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    """Slicer puts each number under the first group's heading for that place.

    So a figure that some lobe lacks is kept out of the row, where it would shift the others.
    """
    category, kind, _ = codes.segment_codes(segment)
    network = _NETWORKS[type(segment.part)]
    items = [_amount(amount) for amount in region.known if amount.name not in gaps]
    if apart := [_amount(amount) for amount in region.known if amount.name in gaps]:
        items.append(_container(codes.private("further", "Further measurements"), apart))
    if report.provenance.mask_corrected and isinstance(segment.part, Lesion):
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
        finding_sites=[sr.FindingSite(region.site, region.laterality)],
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


def _amount(amount: Amount) -> sr.ContentItem:
    """highdicom cannot find a group's segment beside a code value of over 16 characters."""
    assert amount.value is not None
    concept = amount.concept._replace(value=amount.concept.value[:16])
    return _number(concept, amount.value, amount.unit)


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


def _signs(report: Report) -> list[sr.ContentItem]:
    """Viewers such as OHIF hide an item's modifiers, so the suggestions are also named first."""
    known = {name: sign for name, sign in report.signs.items() if sign.value is not None}
    guessed = [wording.label(n) for n, sign in known.items() if sign.source is SignSource.SUGGESTED]
    return [
        *_texts("suggested", "Only suggested, and not confirmed", "; ".join(guessed)),
        *(_sign(name, sign) for name, sign in known.items()),
    ]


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
