"""Every form of a report. The command, the routes, the store and the destinations all read this.

The drawing libraries take a second to import, so each is imported when its form is first drawn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from lobewise.forms.evidence import Evidence
    from lobewise.report.model import Report
    from lobewise.volume.grid import Grid

DICOM = "application/dicom"
DrawSeries = Callable[..., Iterator[bytes]]


@dataclass(frozen=True)
class Form:
    """`draw` makes the form of any version, from the report and its evidence alone.

    A form without it needs the images, so `outputs.py` writes it, once for each analysis.
    Or it is many files, which `draw_series` makes from the analysis' grid, image and masks too.
    """

    file: str
    media_type: str
    description: str
    draw: Callable[[Report, Evidence], bytes] | None = None
    written: bool = True  # by `lobewise analyze`
    download: str | None = None  # Its button on the study page. It then has a route too.
    served: bool = False  # It has a route, though no button.
    sent_as: str | None = None  # Its name in a destination's `forms`.
    draw_series: DrawSeries | None = None

    @property
    def needs_dicom(self) -> bool:
        """Whether it joins the source's study, which a NIfTI file does not have."""
        return self.media_type == DICOM


def _json(report: Report, _: Evidence) -> bytes:
    return report.model_dump_json(indent=2).encode()


def _pdf(report: Report, evidence: Evidence) -> bytes:
    from lobewise.forms.pdf import render_pdf

    return render_pdf(report, evidence)


def _text(report: Report, _: Evidence) -> bytes:
    from lobewise.forms.text import render_text

    return render_text(report).encode()


def _sr(report: Report, evidence: Evidence) -> bytes:
    from lobewise.forms.sr import render_sr

    return render_sr(report, evidence)


def _dicom_pdf(report: Report, evidence: Evidence) -> bytes:
    from lobewise.forms.encapsulated import wrap_pdf

    return wrap_pdf(_pdf(report, evidence), report, evidence)


def _hl7(report: Report, evidence: Evidence) -> bytes:
    from lobewise.forms.hl7 import render_hl7

    return render_hl7(report, evidence, _pdf(report, evidence))


def _fhir(report: Report, evidence: Evidence) -> bytes:
    from lobewise.forms.fhir import render_fhir

    return render_fhir(report, evidence, _pdf(report, evidence))


def _overlay(
    report: Report, evidence: Evidence, grid: Grid, *arrays: NDArray[Any]
) -> Iterator[bytes]:
    from lobewise.forms.overlay import render_overlay

    return render_overlay(report, evidence, grid, *arrays)


# Forms are sent in this order: the SEG goes before the SR, which refers to it.
FORMS = {
    form.file: form
    for form in (
        Form("report.pdf", "application/pdf", "The report on one page.", _pdf, download="PDF"),
        Form("report.txt", "text/plain", "The report in words, as UTF-8.", _text, download="Text"),
        Form(
            "seg.dcm",
            DICOM,
            "The masks as a DICOM SEG on the source grid.",
            download="SEG",
            sent_as="seg",
        ),
        Form(
            "sr.dcm",
            DICOM,
            "The report as a DICOM Comprehensive 3D SR.",
            _sr,
            download="SR",
            sent_as="sr",
        ),
        Form(
            "pdf.dcm", DICOM, "The PDF as a DICOM object.", _dicom_pdf, written=False, sent_as="pdf"
        ),
        Form(
            "overlay",
            DICOM,
            "The masks drawn on the CT, as a series of colour images.",
            written=False,
            sent_as="overlay",
            draw_series=_overlay,
        ),
        Form(
            "report.hl7",
            "x-application/hl7-v2+er7",
            "The report as an HL7 v2.5 ORU^R01 message, in UTF-8.",
            _hl7,
            written=False,
            served=True,
        ),
        Form(
            "report.fhir.json",
            "application/fhir+json",
            "The report as a FHIR R4 transaction Bundle.",
            _fhir,
            written=False,
            served=True,
        ),
        Form(
            "features.csv",
            "text/csv",
            "The radiomics features: a row of names over a row of values.",
            download="Features",
        ),
        Form("report.json", "application/json", "The report as data.", _json),
        Form("lobes.nii.gz", "application/gzip", "The lobes, on the input's grid."),
        Form("lesions.nii.gz", "application/gzip", "The lesions, on the input's grid."),
        Form("pleura.nii.gz", "application/gzip", "Fluid and free air, if they were measured."),
    )
}
SERVED = {form.file: form for form in FORMS.values() if form.download or form.served}
SENT = {form.sent_as: form for form in FORMS.values() if form.sent_as}
