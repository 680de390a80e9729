"""The report as an HL7 v2.5 ORU^R01 message, in UTF-8."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal

from hl7apy.core import Segment
from hl7apy.parser import parse_segment
from pydicom.sr.coding import Code

from lobewise.forms import codes
from lobewise.forms.evidence import Evidence
from lobewise.forms.filing import TITLE, WITHDRAWAL, Stage, filing_id, name_groups, stage_of
from lobewise.forms.instance import derive_uuid
from lobewise.forms.regions import regions
from lobewise.forms.text import render_text
from lobewise.forms.wording import printable
from lobewise.report.model import Report

VERSION = "2.5"
_US = "LOBEWISE"
_ESCAPES = str.maketrans({"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\"})
# OBR-25 (table 0123) and OBX-11 (table 0085, where W is "wrong, as if sent for the wrong patient").
_STATUS = {
    Stage.PRELIMINARY: ("P", "P"),
    Stage.FINAL: ("F", "F"),
    Stage.CORRECTED: ("C", "C"),
    Stage.WITHDRAWN: ("C", "W"),
}
Fields = dict[int, str]  # By position, already escaped.


def render_hl7(report: Report, evidence: Evidence, pdf: bytes) -> bytes:
    """The text a line at a time, then each measurement, then the PDF."""
    subject = _coded(codes.IMAGING_REPORT)
    observations = [
        *_lines(render_text(report).splitlines()),
        *_numbers(report),
        {2: "ST", 3: _coded(codes.STUDY), 5: _text(report.study_instance_uid)},
        {2: "ED", 3: subject, 4: "PDF", 5: f"{_US}^AP^PDF^Base64^{b64encode(pdf).decode()}"},
    ]
    return _message(report, stage_of(report, evidence), report.created_at, observations)


def render_withdrawal(report: Report, at: datetime) -> bytes:
    """Takes back a version that went out under details since corrected. It holds no finding."""
    return _message(report, Stage.WITHDRAWN, at, _lines([WITHDRAWAL]))


def addressed(message: bytes, facility: str, to: tuple[str, str], with_pdf: bool) -> bytes:
    """A message with MSH-4, and with MSH-5 and MSH-6 from `to`. These may hold components."""
    first, *segments = message.decode().split("\r")
    header = parse_segment(first, version=VERSION)
    _fill(header, {4: facility, 5: to[0], 6: to[1]})
    kept = [each for each in segments if with_pdf or each.split("|", 3)[::2][:2] != ["OBX", "ED"]]
    return "\r".join([header.to_er7(), *kept]).encode()


def _message(report: Report, stage: Stage, at: datetime, observations: Iterable[Fields]) -> bytes:
    of_result, of_each = _STATUS[stage]
    # 20 characters are all that MSH-10 holds.
    control_id = derive_uuid("HL7", filing_id(report), report.version, stage.name, at.timestamp())
    header = {3: _US, 7: _time(at), 9: "ORU^R01^ORU_R01", 10: control_id.hex[:20], 11: "P"}
    segments = [
        ("MSH", {1: "|", 2: "^~\\&", **header, 12: VERSION, 18: "UNICODE UTF-8"}),
        ("PID", _patient(report)),
        ("OBR", _order(report) | {22: _time(at), 25: of_result}),
        *(("OBX", {1: str(n), **each, 11: of_each}) for n, each in enumerate(observations, 1)),
    ]
    lines = [_fill(Segment(name, version=VERSION), fields).to_er7() for name, fields in segments]
    return "".join(f"{line}\r" for line in lines).encode()


def _fill(segment: Segment, fields: Fields) -> Segment:
    for position, value in fields.items():
        name = f"{segment.name}_{position}"
        if segment.name == "MSH" and value:
            setattr(segment, name, value)
        elif value:
            for repetition in value.split("~"):
                segment.add_field(name).value = repetition
    return segment


def _patient(report: Report) -> Fields:
    """PID-3 and PID-5 are required. A patient with no ID gets one that can match nobody."""
    patient = report.patient
    own_id = f"{filing_id(report).hex[:15]}^^^{_US}^U"
    names = [
        "^".join([*map(_text, [family, given, middle, suffix, prefix]), "", "", "AIP"[place]])
        for place, (family, given, middle, prefix, suffix) in name_groups(patient.name).items()
    ]
    sex = (patient.sex or "").upper()
    return {
        1: "1",
        3: f"{_text(patient.id)}^^^{_text(patient.issuer)}^MR" if patient.id else own_id,
        5: "~".join(names) or "^^^^^^U",
        7: patient.birth_date.isoformat().replace("-", "") if patient.birth_date else "",
        8: sex if sex in ("M", "F", "O") else "U",
    }


def _order(report: Report) -> Fields:
    """The filler number is ours, so that this never takes the place of the radiologist's report."""
    study, signature = report.study, report.verification
    performed = study.performed_on.isoformat().replace("-", "") if study.performed_on else ""
    if performed and study.performed_at:
        performed += f"{study.performed_at:%H%M%S}"
    return {
        1: "1",
        2: _text(study.accession_number),
        3: f"{filing_id(report).hex[:13]}^{_US}",
        4: f"{_coded(codes.private('report', TITLE))}^{_coded(codes.CT_CHEST)}",
        7: performed,
        18: _text(study.accession_number),
        24: "CT",
        32: f"&{_text(signature.name)}^{_time(signature.at)}" if signature else "",
    }


def _lines(lines: Iterable[str]) -> Iterator[Fields]:
    for number, line in enumerate(lines, 1):
        yield {2: "TX", 3: _coded(codes.IMAGING_REPORT), 4: str(number), 5: _text(line)}


def _numbers(report: Report) -> Iterator[Fields]:
    """Each names its region, since a RIS shows OBX-3 and little else beside a value."""
    for region in regions(report).values():
        for amount in region.known:
            meaning = f"{region.label}: {amount.concept.meaning}"
            name = Code(f"{region.key}.{amount.name}", codes.PRIVATE_SCHEME, meaning)
            number = f"{Decimal(str(amount.value)):f}"
            yield {2: "NM", 3: _coded(name), 5: number, 6: _coded(amount.unit)}


def _coded(code: Code) -> str:
    return "^".join(map(_text, [code.value, code.meaning, code.scheme_designator]))


def _time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y%m%d%H%M%S%z}"


def _text(text: str | None) -> str:
    """hl7apy would pass on what looks like an escape. Two quotes alone would mean "delete"."""
    return "''" if text == '""' else printable(text or "").translate(_ESCAPES)
