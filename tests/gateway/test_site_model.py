"""How a site gets its own model: outcomes, an export, a fit, and a diagnosis in a report.

The two diseases are toys, so this shows that the parts fit together and says nothing of medicine.
"""

import csv
import json
import subprocess
import sys

import numpy as np
from typer.testing import CliRunner

from lobewise_cli.main import app
from tests.support import stores
from tests.support.chests import DENSE, GLASS, Chest
from tests.support.gateway import Gateway, analysed, path, queued, reported

DISEASES = {"COVID-19": (GLASS, 85), "influenza": (DENSE, 35)}


def chest_with(disease: str, seed: int):
    kind, sideways_mm = DISEASES[disease]
    radius_mm = np.random.default_rng(seed).uniform(8, 10)
    return Chest().ball((sideways_mm, 0, 30), radius_mm, kind).add_noise(10 + seed).segmentation()


def lobewise(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def export(gateway, out, *options) -> tuple[list[dict], str]:
    result = lobewise("cohort", "export", "--data-dir", gateway.store.root, "--out", out, *options)
    assert result.exit_code == 0, result.exception
    with out.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file)), result.output


def test_recorded_outcomes_become_a_model_that_names_the_diagnosis(gateway, tmp_path):
    for number, disease in enumerate([*DISEASES] * 6):
        uid = analysed(gateway.store, chest_with(disease, number), PatientID=f"P{number}")
        gateway.http.put(path(uid, "outcome"), json={"outcome": disease}).raise_for_status()
    shipped = gateway.http.get(path(uid, "report")).json()["scores"]
    assert not any(score["verdict"] for score in shipped.values())

    export(gateway, tmp_path / "cohort.csv")
    options = "--label outcome --out models --method huang --bootstraps 0 --repeats 1"
    command = [sys.executable, "-m", "lobewise_cli", "fit", "cohort.csv", *options.split()]
    fit = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert fit.returncode == 0, fit.stderr
    assert (
        json.loads((tmp_path / "models" / "validation.json").read_text())["combined"]["auc"] > 0.9
    )

    with Gateway(tmp_path, models_dir=tmp_path / "models") as site:
        for disease in DISEASES:
            uid = analysed(site.store, chest_with(disease, 5))
            automatic = site.http.get(path(uid, "report")).json()["scores"]["combined"]
            assert automatic["classes"] == {"positive": "COVID-19", "negative": "influenza"}
            assert automatic["verdict"] == disease
            reviewed = site.http.put(path(uid, "clinical"), json={"fever": True})
            assert reviewed.json()["scores"]["combined"]["verdict"] == disease


def test_an_export_has_one_row_for_each_patient_and_no_identifiers(gateway, tmp_path):
    def with_outcome(uid: str, outcome: str) -> str:
        gateway.http.put(path(uid, "outcome"), json={"outcome": outcome}).raise_for_status()
        return uid

    store, out = gateway.store, tmp_path / "cohort.csv"
    who = {"PatientName": "Hidden^Name", "PatientID": "ID4711", "PatientBirthDate": "19210304"}
    with_outcome(reported(store, "north", StudyDate="20240301", **who), "later")
    first = with_outcome(reported(store, "north", StudyDate="20240201", **who), "=cmd|' /c calc'")
    gateway.http.put(path(first, "signs"), json={"halo": True, "conclusion": 4})
    gateway.http.put(path(first, "clinical"), json={"age": 102})
    stores.sign_report(store, first)
    child = with_outcome(reported(store, "north", PatientID="child"), "influenza")
    gateway.http.put(path(child, "clinical"), json={"age": 9})
    with_outcome(reported(store, "south", **who), "influenza")
    reported(store, "south", PatientID="no outcome")
    with_outcome(queued(store, PatientID="no report"), "influenza")

    rows, said = export(gateway, out)
    assert sorted(row["outcome"] for row in rows) == ["'=cmd|' /c calc'", "influenza"]
    for why in ("a later study of the same patient", "under 18", "no report"):
        assert f"{why}: 1" in said
    for identifier in ("Hidden", "ID4711", "1921", "2024", "north", "PHANTOM", first):
        assert identifier not in out.read_text()
    (signed,), _ = export(gateway, out, "--verified")
    assert (signed["halo"], signed["conclusion"], signed["age"]) == ("True", "4", "90")
    assert export(gateway, out, "--site", "south")[0][0]["outcome"] == "influenza"
    trail = gateway.http.get("/api/v1/audit", params={"study_uid": first}).json()["items"]
    assert trail[0]["action"] == "exported"

    before = out.read_text()
    for arguments, cause in [
        (["--data-dir", store.root, "--site", "nowhere"], "no study has"),
        (["--data-dir", tmp_path / "mistyped"], "no service's data folder"),
    ]:
        assert cause in str(lobewise("cohort", "export", "--out", out, *arguments).exception)
    assert out.read_text() == before
