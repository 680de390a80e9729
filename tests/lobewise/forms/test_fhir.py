"""fhirclient writes the Bundle, so fhir.resources reads it. tests/peers has a full validator."""

import json
from base64 import b64decode
from xml.etree import ElementTree

import pytest
from fhir.resources.R4B.bundle import Bundle  # R4B left these resources as they are in R4.

from lobewise.forms.evidence import Evidence
from lobewise.forms.fhir import render_fhir, render_withdrawal
from lobewise.forms.text import render_text
from lobewise.report.measurements import Burden, declared
from lobewise.report.model import Patient, Study
from tests.support.records import AWKWARD, awkward, resources, versions

PDF = b"%PDF\x00\xff"


def read(report, **evidence):
    bundle = render_fhir(report, Evidence(**evidence), PDF)
    Bundle.model_validate_json(bundle)
    return json.loads(bundle)


def figures(observation):
    parts = [observation, *observation.get("component", [])]
    return {
        p["code"]["coding"][0]["code"]: p["valueQuantity"] for p in parts if "valueQuantity" in p
    }


def test_it_holds_the_patient_the_order_the_figures_and_the_pdf():
    report = versions()[2]
    bundle = read(report)
    [diagnostic], [patient] = resources(bundle, "DiagnosticReport"), resources(bundle, "Patient")
    by_url = {entry["fullUrl"]: entry["resource"] for entry in bundle["entry"]}
    results = [by_url[each["reference"]] for each in diagnostic["result"]]
    assert results == resources(bundle, "Observation")
    assert all(by_url[each["subject"]["reference"]] is patient for each in [diagnostic, *results])
    assert (patient["identifier"][0]["value"], patient["birthDate"]) == ("12345", "1950-03-04")
    assert patient["name"] == [
        {"family": "Yamada", "given": ["Tarou", "J"], "prefix": ["Dr"], "suffix": ["Jr"]},
        {"family": "山田", "given": ["太郎"]},
    ]
    assert diagnostic["basedOn"][0]["identifier"]["value"] == "A77"
    assert diagnostic["resultsInterpreter"] == [{"display": "Zoë 王"}]
    forms = [b64decode(form["data"]) for form in diagnostic["presentedForm"]]
    assert forms == [PDF, render_text(report).encode()]

    lungs = [each for each in results if each["bodySite"]["text"] == "Both lungs"]
    values = [each["valueQuantity"]["value"] for each in lungs]
    assert values == [getattr(report.lungs, name) for name in declared(Burden)]
    assert figures(lungs[1])["change.lesion_ml"]["code"] == "mL"
    by_site = {each["bodySite"]["text"]: each for each in results}
    found = figures(by_site["Left lower lobe"])["lesion_percent"]
    assert (found["value"], found["code"]) == (report.lobes.left_lower.lesion_percent, "%")
    assert "dataAbsentReason" in by_site["Left pleura"]
    assert not figures(by_site["Left pleura"])


def test_a_score_on_trial_is_not_in_it():
    assert versions()[0].scores.pcr_clinical.trial
    bundle = json.dumps(read(versions()[0]))
    assert "Signs and Radscore" in bundle
    assert "Clinical-radiological" not in bundle


def test_every_version_writes_the_same_resources_with_its_own_status():
    first, _, signed = versions()
    withdrawal = json.loads(render_withdrawal(signed, signed.created_at))
    bundles = [read(first), read(signed), read(signed, signed_before=True), withdrawal]
    bundles += [read(first, signed_before=True)]
    statuses = [{e["resource"].get("status") for e in b["entry"]} - {None} for b in bundles]
    expected = ["preliminary", "final", "corrected", "entered-in-error", "preliminary"]
    assert statuses == [{each} for each in expected]
    assert len({str([entry["request"] for entry in b["entry"]]) for b in bundles}) == 1
    assert not any(map(figures, resources(withdrawal, "Observation")))


def test_studies_share_a_patient_only_when_there_is_no_doubt():
    def ids(patient):
        studies = [
            {"study_instance_uid": uid, "patient": patient, "study": Study()} for uid in "12"
        ]
        bundles = [read(versions()[0].model_copy(update=study)) for study in studies]
        return {resources(bundle, "Patient")[0]["id"] for bundle in bundles}

    known = versions()[0].patient
    assert len(ids(known)) == 1
    assert ids(known) != ids(known.model_copy(update={"issuer": "South"}))
    assert len(ids(Patient())) == len(ids(Patient(id="0", name="ANON"))) == 2


@pytest.mark.parametrize("text", [AWKWARD, "a\x00\ufffez"])
def test_users_text_stays_text(text):
    bundle = read(awkward(text))
    [diagnostic], shown = resources(bundle, "DiagnosticReport"), text.replace("\x00", " ")
    narrative = ElementTree.fromstring(diagnostic["text"]["div"])
    assert {child.tag.partition("}")[2] for child in narrative} == {"br"}
    assert shown.replace("\ufffe", " ") in list(narrative.itertext())
    assert diagnostic["conclusion"].startswith(f"{shown}\n")
    assert resources(bundle, "Patient")[0]["identifier"][0]["value"] == shown
    notes = [note["text"] for note in resources(bundle, "Observation")[0]["note"]]
    assert text != AWKWARD or any(r"\<b\>\*x\*\</b\> \[y\](z)" in note for note in notes)
