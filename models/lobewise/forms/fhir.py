"""The report as a FHIR R4 transaction Bundle. Each version writes the same resources anew."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator
from datetime import datetime
from html import escape
from typing import Any
from urllib.parse import quote

from fhirclient.models.bundle import Bundle
from pydicom.sr.coding import Code

from lobewise.forms import codes, wording
from lobewise.forms.evidence import Evidence
from lobewise.forms.filing import TITLE, WITHDRAWAL, Stage, filing_id, name_groups, stage_of
from lobewise.forms.instance import derive_uid, derive_uuid
from lobewise.forms.regions import Amount, Region, regions
from lobewise.forms.text import render_text
from lobewise.report.model import Report

_HL7 = "http://terminology.hl7.org/CodeSystem/"
_SYSTEMS = {
    "LN": "http://loinc.org",
    "SCT": "http://snomed.info/sct",
    "UCUM": "http://unitsofmeasure.org",
    "DCM": "http://dicom.nema.org/resources/ontology/DCM",
    codes.PRIVATE_SCHEME: f"urn:oid:{derive_uid('coding scheme', codes.PRIVATE_SCHEME)}",
}
_STATUS = {
    Stage.PRELIMINARY: "preliminary",
    Stage.FINAL: "final",
    Stage.CORRECTED: "corrected",
    Stage.WITHDRAWN: "entered-in-error",
}
_GENDERS = {"M": "male", "F": "female", "O": "other"}
Json = dict[str, Any]


def render_fhir(report: Report, evidence: Evidence, pdf: bytes) -> bytes:
    text, signature = render_text(report), report.verification
    forms = {"application/pdf": pdf, "text/plain; charset=utf-8": text.encode()}
    content = {
        "text": _narrative(text),
        "resultsInterpreter": [{"display": _text(signature.name)}] if signature else None,
        "conclusion": "\n".join(map(wording.printable, wording.impression_lines(report))).strip(),
        "presentedForm": [
            {"contentType": kind, "data": b64encode(data).decode(), "title": TITLE}
            for kind, data in forms.items()
        ],
    }
    return _bundle(report, stage_of(report, evidence), report.created_at, content)


def render_withdrawal(report: Report, at: datetime) -> bytes:
    """Takes back a version that went out under details since corrected. It holds no finding."""
    content = {"text": _narrative(WITHDRAWAL), "conclusion": WITHDRAWAL}
    return _bundle(report, Stage.WITHDRAWN, at, content)


def with_servers_patient(bundle: bytes, system: str) -> bytes:
    """The Bundle for the Patient whom the server knows by this system. It is never overwritten."""
    content = json.loads(bundle)
    [entry] = (each for each in content["entry"] if each["resource"]["resourceType"] == "Patient")
    patient = entry["resource"]
    if "identifier" in patient:
        del patient["id"]
        patient["identifier"][0]["system"] = system
        parts = (system, patient["identifier"][0]["value"])
        # A bare comma, for one, would search for either of two IDs.
        token = "|".join(re.sub(r"[\\,$|]", r"\\\g<0>", part) for part in parts)
        search = f"identifier={quote(token, safe='')}"
        entry["request"] = {"method": "POST", "url": "Patient", "ifNoneExist": search}
    return json.dumps(content, ensure_ascii=False).encode()


def _bundle(report: Report, stage: Stage, at: datetime, content: Json) -> bytes:
    patient, filing, study = _patient(report), filing_id(report), report.study
    order = {"type": _hl7("v2-0203", "ACSN"), "value": _text(study.accession_number)}
    images = {"system": "urn:dicom:uid", "value": f"urn:oid:{report.study_instance_uid}"}
    shared = {
        "status": _STATUS[stage],
        "basedOn": [{"type": "ServiceRequest", "identifier": order}] if order["value"] else None,
        "subject": _reference(patient),
        # A time would need a zone, which the scanner's clock does not give.
        "effectiveDateTime": study.performed_on and study.performed_on.isoformat(),
        "issued": at.astimezone().isoformat(timespec="milliseconds"),
    }
    observations = [
        {"resourceType": "Observation", "id": str(derive_uuid(filing, key)), **shared, **each}
        for key, each in _observations(report, shown=stage is not Stage.WITHDRAWN)
    ]
    diagnostic_report = {
        "resourceType": "DiagnosticReport",
        "id": str(filing),
        "identifier": [{"system": "urn:ietf:rfc:3986", "value": filing.urn}],
        "category": [_hl7("v2-0074", "RAD")],
        "code": _concept(codes.private("report", TITLE), codes.CT_CHEST),
        "imagingStudy": [{"identifier": images}] if report.study_instance_uid else None,
        "result": [_reference(each) for each in observations],
        **shared,
        **content,
    }
    entries = [
        {
            "fullUrl": _reference(resource)["reference"],
            "resource": resource,
            "request": {"method": "PUT", "url": f"{resource['resourceType']}/{resource['id']}"},
        }
        for resource in (diagnostic_report, patient, *observations)
    ]
    bundle = {"type": "transaction", "timestamp": shared["issued"], "entry": entries}
    return json.dumps(Bundle(_pruned(bundle)).as_json(), ensure_ascii=False).encode()


def _patient(report: Report) -> Json:
    """Studies share a Patient of ours only if ID, issuer, name and date of birth all agree."""
    patient = report.patient
    who = [patient.id, patient.name, patient.birth_date and patient.birth_date.isoformat()]
    identifier = {
        "type": _hl7("v2-0203", "MR"),
        "value": _text(patient.id),
        "assigner": {"display": _text(patient.issuer)},
    }
    names = [
        {
            "family": _text(family),
            "given": [_text(given), _text(middle)],
            "prefix": [_text(prefix)],
            "suffix": [_text(suffix)],
        }
        for family, given, middle, prefix, suffix in name_groups(patient.name).values()
    ]
    return {
        "resourceType": "Patient",
        "id": str(
            derive_uuid("patient", [patient.issuer, *who] if all(who) else filing_id(report))
        ),
        "identifier": [identifier] if identifier["value"] else None,
        "name": names,
        "gender": _GENDERS.get((patient.sex or "").upper()),
        "birthDate": who[2],
    }


def _observations(report: Report, shown: bool) -> Iterator[tuple[str, Json]]:
    """One for each measurement of both lungs, and one for each other region.

    Those with no figure are there too, so that an earlier version's figure is overwritten.
    """
    caveats = [*wording.cautions(report), report.notice]
    if report.change:
        caveats += [wording.comparison_words(report.change), *report.change.caveats]
    notes = [{"text": _markdown(each)} for each in caveats] if shown else None
    for region in regions(report).values():
        common = {
            "category": [_hl7("observation-category", "imaging")],
            "bodySite": _concept(region.site) | {"text": region.label},
            "note": notes,
        }
        for key, content in _figures(region, region.known if shown else []):
            if "valueQuantity" not in content and not content["component"]:
                content["dataAbsentReason"] = _hl7("data-absent-reason", "unknown")
            yield key, common | content


def _figures(region: Region, known: list[Amount]) -> Iterator[tuple[str, Json]]:
    if region.key != "lungs":
        code = _concept(codes.private(region.key, f"{region.label}: measurements"))
        yield region.key, {"code": code, "component": list(map(_quantity, known))}
        return
    for amount in region.amounts:
        if amount.name == amount.field:
            changes = [a for a in known if a.field == amount.field and a is not amount]
            own = _quantity(amount) if amount in known else {"code": _concept(amount.concept)}
            own["code"]["text"] = f"{region.label}: {amount.concept.meaning}"
            yield amount.field, own | {"component": list(map(_quantity, changes))}


def _quantity(amount: Amount) -> Json:
    unit = {"unit": amount.unit.meaning, "system": _SYSTEMS["UCUM"], "code": amount.unit.value}
    return {"code": _concept(amount.concept), "valueQuantity": {"value": amount.value, **unit}}


def _concept(*meant: Code) -> Json:
    coding = [
        {"system": _SYSTEMS[code.scheme_designator], "code": code.value, "display": code.meaning}
        for code in meant
    ]
    return {"coding": coding, "text": meant[0].meaning}


def _hl7(system: str, code: str) -> Json:
    return {"coding": [{"system": _HL7 + system, "code": code}]}


def _reference(resource: Json) -> Json:
    return {"reference": f"urn:uuid:{resource['id']}"}


def _narrative(text: str) -> Json:
    lines = [escape(re.sub("[\ufffe\uffff]", " ", line)) for line in text.splitlines()]
    div = f'<div xmlns="http://www.w3.org/1999/xhtml">{"<br/>".join(lines)}</div>'
    return {"status": "additional", "div": div}


def _text(text: str | None) -> str:
    return wording.printable(text or "").strip()


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&#~|]", r"\\\g<0>", _text(text))


def _pruned(value: Any) -> Any:
    """FHIR allows no null, and nothing empty."""
    empty: tuple[Any, ...] = (None, "", [], {})
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _pruned(each)) not in empty}
    if isinstance(value, list):
        return [kept for each in value if (kept := _pruned(each)) not in empty]
    return value
