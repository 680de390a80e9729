"""The PDF as a DICOM object, for the many viewers that show nothing for an SR."""

import highdicom as hd
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from lobewise.errors import DeclinedError
from lobewise.forms import codes
from lobewise.forms.evidence import Evidence
from lobewise.forms.instance import (
    common_arguments,
    encode,
    finish,
    item,
    reference,
    result_uids,
    source_instances,
    with_usable_uids,
)
from lobewise.report.model import Report


def wrap_pdf(pdf: bytes, report: Report, evidence: Evidence) -> bytes:
    """One version's PDF, as an Encapsulated PDF file."""
    if evidence.source is None:
        raise DeclinedError("A DICOM PDF needs DICOM images as its source.")
    source = with_usable_uids(evidence.source)
    document = hd.SOPClass(
        study_instance_uid=source.identity.study_instance_uid,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **common_arguments("PDF", report, source),
    )
    document.update(
        item(
            ConversionType="WSD",
            AcquisitionDateTime=None,
            BurnedInAnnotation="YES",
            DocumentTitle=document.SeriesDescription,
            ConceptNameCodeSequence=[hd.sr.CodedConcept.from_code(codes.IMAGING_REPORT)],
            VerificationFlag="VERIFIED" if report.verification else "UNVERIFIED",
            SourceInstanceSequence=[reference(*i) for i in source_instances(source)],
            MIMETypeOfEncapsulatedDocument="application/pdf",
            EncapsulatedDocumentLength=len(pdf),
            EncapsulatedDocument=pdf + bytes(len(pdf) % 2),
        )
    )
    if report.predecessor:
        earlier = [
            result_uids("PDF", source, *version)
            for version in enumerate(report.predecessor.created_at, 1)
        ]
        series = [
            item(
                SeriesInstanceUID=series_uid,
                ReferencedSOPSequence=[reference(EncapsulatedPDFStorage, instance_uid)],
            )
            for series_uid, instance_uid in earlier
        ]
        document.PredecessorDocumentsSequence = [
            item(StudyInstanceUID=document.StudyInstanceUID, ReferencedSeriesSequence=series)
        ]
    return encode(finish(document, source))
