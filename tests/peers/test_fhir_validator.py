"""Medplum's validator, with R4's structure definitions and invariants. Run setup.sh first."""

import json
import subprocess
from pathlib import Path

import pytest

from lobewise.forms.evidence import Evidence
from lobewise.forms.fhir import render_fhir, render_withdrawal, with_servers_patient
from lobewise.report.model import Patient, Study
from tests.support.environment import program
from tests.support.records import AWKWARD, awkward, versions


def bundle(report, **evidence) -> bytes:
    return render_fhir(report, Evidence(**evidence), b"%PDF")


def issues(content: bytes) -> list[dict]:
    script = Path(__file__).with_name("validate_fhir.mjs")
    command = [program("node"), "--experimental-websocket", script]  # Node 20 lacks the class.
    return json.loads(subprocess.check_output(command, input=content))


BUNDLES = {
    "preliminary": lambda: bundle(versions()[0]),
    "corrected follow-up": lambda: bundle(versions()[2], signed_before=True),
    "withdrawal": lambda: render_withdrawal(versions()[2], versions()[2].created_at),
    "anonymous": lambda: bundle(
        versions()[0].model_copy(update={"patient": Patient(), "study": Study()})
    ),
    "awkward": lambda: with_servers_patient(bundle(awkward(AWKWARD)), "urn:oid:1.2.3"),
}


@pytest.mark.parametrize("name", BUNDLES)
def test_it_finds_nothing(name):
    assert issues(BUNDLES[name]()) == []


def test_it_does_find_a_broken_invariant():
    content = json.loads(bundle(versions()[0]))
    content["entry"][2]["resource"]["dataAbsentReason"] = {"text": "beside a value"}
    assert "obs-6" in str(issues(json.dumps(content).encode()))
