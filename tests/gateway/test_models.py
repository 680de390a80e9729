"""A site's outcomes, and its models' records and releases, through the API.

The studies are hand-made, with features that give the reference model the probability we want.
"""

from io import BytesIO
from uuid import uuid4

import openpyxl
import pytest
from sqlalchemy import select

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.profiles.table import write_features
from lobewise_services.site_models.fits import choose_cohort
from lobewise_services.site_models.jobs import update_records
from lobewise_services.site_models.records import site_records
from lobewise_services.store.tables import AuditEntry, Fit
from lobewise_services.studies.forms import form_path
from tests.support import stores
from tests.support.gateway import path, reported
from tests.support.reports import diagnosis_models

MODEL = diagnosis_models().files["radiomics_only"]


@pytest.fixture
def site():
    """Releases and fits outlast a test's studies."""
    return uuid4().hex


def study(gateway, site, risk=0.0, **attributes) -> str:
    """`risk` raises the Radscore."""
    attributes = {"PatientID": uuid4().hex, "PatientName": "", "slices": 10} | attributes
    uid = reported(gateway.store, site, **attributes)
    features = {name: MODEL.inputs[name].mean for name in MODEL.features}
    term = MODEL.radscore.terms[0]
    features[term.input] += risk * MODEL.inputs[term.input].deviation / term.coefficient
    write_features(features, form_path(gateway.store, uid, "features.csv"))
    return uid


def give(gateway, uid, outcome) -> str:
    put = gateway.http.put(
        path(uid, "outcome"), json={"outcome": outcome}, headers={"If-Match": "*"}
    )
    put.raise_for_status()
    return uid


def entry(client, site) -> dict:
    models = client.get("/api/v1/models", params={"site": site}).json()["models"]
    return next(model for model in models if model["name"] == "radiomics_only")


def test_a_release_needs_a_record_holds_for_one_site_and_can_be_undone(gateway, site):
    scientist = gateway.as_role("scientist", site=site, name=f"Dr {site}")
    route = f"/api/v1/models/{entry(scientist, site)['id']}/release"
    sick = [give(gateway, study(gateway, site, 1 + n / 20), "COVID-19") for n in range(20)]
    others = [give(gateway, study(gateway, site, -n / 20), "Influenza") for n in range(19)]
    assert "20 positive and 19 negative" in scientist.put(route).json()["detail"]
    last = give(gateway, study(gateway, site, -1), "pending")
    assert scientist.put(route).status_code == 422
    give(gateway, last, "bacterial pneumonia")
    for uid in others[:8]:
        give(gateway, uid, "COVID-19")
    for uid in sick[-8:]:
        give(gateway, uid, "Influenza")
    assert "interval reaches down to 0." in scientist.put(route).json()["detail"]
    for uid in (*others[:8], *sick[-8:]):
        give(gateway, uid, "COVID-19" if uid in sick else "Influenza")
    tested = entry(scientist, site)
    assert (tested["record"]["auc"], tested["seen_first"], tested["refusal"]) == (1, 40, None)
    assert scientist.put(route).status_code == scientist.put(route).status_code == 204

    def rescored(uid: str) -> dict:
        answer = gateway.http.put(
            path(uid, "impression"), json={"impression": uuid4().hex}, headers={"If-Match": "*"}
        )
        return answer.json()["scores"]["radiomics_only"]

    own, foreign = study(gateway, site), study(gateway, "elsewhere")
    assert (rescored(foreign)["probability"], rescored(own)["trial"]) == (None, None)
    assert (
        "20 positive and 20 negative patients of this site" in rescored(own)["validation"]["method"]
    )
    assert scientist.put(route, params={"site": "elsewhere"}).status_code == 404
    assert gateway.http.put(route).json()["detail"].startswith("Say which `site`")

    for uid in (*sick, *others, last):  # Outcomes from after the release, which go against it.
        give(gateway, uid, "Influenza" if uid in sick else "COVID-19")
    update_records(gateway.store, gateway.context.models)
    (alert,) = gateway.http.get("/api/v1/queue").json()["models_falling_short"]
    assert (alert["site"], alert["shortfall"][:36]) == (
        site,
        "On the 40 outcomes since its release",
    )
    assert "lobewise_models_falling_short 1.0" in gateway.http.get("/metrics").text
    assert "falls short" in rescored(own)["validation"]["notes"][-1]

    assert (scientist.delete(route).status_code, scientist.delete(route).status_code) == (204, 409)
    assert gateway.http.get("/api/v1/queue").json()["models_falling_short"] == []
    assert "no longer released" in gateway.http.post(path(own, "verify")).json()["detail"]
    signed = gateway.http.post(path(own, "verify")).json()
    assert (signed["status"], signed["scores"]["radiomics_only"]["probability"]) == (
        "verified",
        None,
    )
    with gateway.store.read() as session:
        trail = session.scalars(select(AuditEntry.action).filter_by(actor=f"Dr {site}")).all()
    assert sorted(action.split()[0] for action in trail) == ["put", "released"]


def test_a_patient_counts_once_and_a_person_decides_what_an_outcome_means(any_gateway, site):
    gateway, one = any_gateway, {"PatientID": "P1", "PatientName": "Doe^Jo"}
    for day, outcome in [("20240105", "influenza"), ("20240101", "covid 19")]:
        give(gateway, study(gateway, site, StudyDate=day, **one), outcome)
    give(gateway, study(gateway, site), "CAP?")
    clear = give(gateway, study(gateway, site), "Covid-19")
    write_features({}, form_path(gateway.store, clear, "features.csv"))
    record = entry(gateway.http, site)["record"]
    assert (record["positives"], record["negatives"], record["auc"]) == (1, 0, None)
    assert sum(entry(gateway.http, site)["left_out"].values()) == 2
    meaning = MODEL.classes.model_dump() | {"outcome": "cap ?", "counts_as": "negative"}
    gateway.http.put("/api/v1/outcomes/meaning", json=meaning).raise_for_status()
    assert entry(gateway.http, site)["record"]["negatives"] == 1
    refused = gateway.http.post("/api/v1/fits", json={"positive": "COVID-19"})
    assert "There are 1 with COVID-19, and 0" in refused.json()["detail"]


def test_the_latest_patients_are_kept_back_and_an_installed_file_is_tested_on_new_ones(
    gateway, site
):
    uids = [
        give(
            gateway, study(gateway, site, StudyDate=f"202401{day:02}"), ("COVID-19", "RSV")[day % 2]
        )
        for day in range(1, 15)
    ]
    fit = Fit(site=site, positive="covid 19", negative="rsv", keep_back_percent=30)
    cohort = choose_cohort(gateway.store, diagnosis_models(), fit)
    assert {case.uid for _, case, _ in cohort} == set(uids[:10])

    installed = DiagnosisModels({"radiomics_only": MODEL}, {"radiomics_only": site[:12]})
    for new_patients in (0, 1):
        (tested,) = site_records(gateway.store, installed, site, budget_s=60).models
        assert (tested.record.patients, sum(tested.left_out.values())) == (new_patients, 14)
        give(gateway, study(gateway, site), "COVID-19")


TABLE = """Laboratory export
Accession No.;MRN;Collection date;Result
a-1;;;COVID-19
LAB9;P2;14/03/2026;Influenza
A-3;P9;;COVID-19
;P2;01/03/2026;COVID-19
;44;12/03/2026;COVID-19
A-5;;;COVID-19
A-5;;;Influenza
A-6;;;Influenza
A-1;;;covid 19
A-3;;;pending
"""


@pytest.mark.parametrize("workbook", [False, True])
def test_a_table_is_previewed_and_only_what_matches_beyond_doubt_is_recorded(
    gateway, site, workbook
):
    uids = {
        number: reported(
            gateway.store, site, AccessionNumber=f"A-{number}", PatientID=id_, StudyDate="20260312"
        )
        for number, id_ in enumerate(["P1", "P2", "P3", "0044", "P5", "P6"], 1)
    }
    give(gateway, uids[6], "COVID-19")
    content = TABLE.encode()
    if workbook:
        book = openpyxl.Workbook()
        for line in TABLE.splitlines():
            book.active.append(line.split(";"))
        book.save(file := BytesIO())
        content = file.getvalue()

    def send(**options) -> dict:
        return gateway.http.post("/api/v1/outcomes/table", params=options, content=content).json()

    def outcomes() -> list:
        return [stores.study(gateway.store, uid).outcome for uid in uids.values()]

    preview = send()
    assert preview["counts"] == {"new": 2, "same": 1, "differs": 1, "unmatched": 6}
    reasons = {row["row"]: row["reason"] for row in preview["rows"]}
    for row, cause in {
        5: "another patient ID",
        6: "The nearest is 11 days away",
        7: "One has 0044",
        8: "Rows 8 and 9",
        10: "has the outcome COVID-19",
        12: "no outcome",
    }.items():
        assert cause in reasons[row]
    assert outcomes() == [None] * 5 + ["COVID-19"]
    assert send(apply=True)["recorded"] == 2
    assert outcomes() == ["COVID-19", "Influenza", None, None, None, "COVID-19"]
    assert (send(apply=True, replace=True)["recorded"], outcomes()[-1]) == (1, "Influenza")


def test_one_outcome_replaces_another_only_on_request(gateway, site):
    uid = reported(gateway.store, site, PatientID="P1", StudyDate="20260312")
    body = {"patient_id": "p1", "date": "2026-03-10", "outcome": "COVID-19"}
    for client, more, status in [
        (gateway.as_role("scientist", site="elsewhere"), {}, 422),
        (gateway.http, {"days": 1}, 422),
        (gateway.http, {}, 200),
        (gateway.http, {"outcome": "Influenza"}, 409),
        (gateway.http, {"outcome": "RSV", "replace": True}, 200),
    ]:
        assert client.post("/api/v1/outcomes", json=body | more).status_code == status
    assert stores.study(gateway.store, uid).outcome == "RSV"
