"""Corrections, held images and offered priors, in Chromium and over the API."""

from playwright.sync_api import expect

from tests.gateway.test_pages import chest
from tests.support import stores
from tests.support.gateway import analysed, path, reported, series_of
from tests.support.pages import refresh

__all__ = ["chest"]

ANN = {"PatientID": "A1", "PatientName": "Ash^Ann", "PatientSex": "F"}
BOB = {"PatientID": "B2", "PatientName": "<b>Birch^Bob", "PatientSex": "M"}


def press(page, name: str) -> None:
    """A button, and then its twin in the question that follows."""
    page.get_by_role("button", name=name, exact=True).first.click()
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def test_an_operator_settles_held_images_and_the_reader_can_sign(gateway, visit, chest):
    uid = analysed(gateway.store, chest, **ANN)
    page = visit(f"/studies/{uid}")
    expect(page.locator("#sign")).to_be_enabled()
    stores.receive(gateway.store, stores.new_series(StudyInstanceUID=uid, **BOB))
    refresh(page)
    expect(page.locator("#sign")).to_be_disabled()
    assert gateway.http.post(path(uid, "verify")).status_code == 409
    page.get_by_role("link", name="Settle").click()
    expect(page.locator("#conflicts")).to_contain_text("12 held images of<b>Birch, Bob")
    expect(page.locator("#health")).to_contain_text("held apart")
    press(page, "Make a study of their own")
    expect(page.locator("#held")).to_be_hidden()
    assert gateway.http.post(path(uid, "verify")).status_code == 200
    assert gateway.http.get("/api/v1/studies?patient_id=B2").json()["items"]


def test_a_reader_confirms_values_and_accepts_a_prior_after_a_correction(gateway, visit, chest):
    store, files = gateway.store, series_of(chest, **ANN)
    earlier = stores.new_series(StudyDate="20230101", PatientBirthDate="", **BOB)
    prior, uid = stores.reported(store, earlier), analysed(store, chest, files)
    gateway.http.put(path(uid, "clinical"), json={"fever": True, "oxygen_saturation": 91})
    gateway.http.put(path(uid, "outcome"), json={"outcome": "COVID-19"})
    stores.receive(store, stores.changed(files, **BOB))
    stores.reissued(store, uid)
    page = visit(f"/studies/{uid}")
    notices = page.locator("#identity")
    expect(notices).to_contain_text("Before: Ash, Ann")
    expect(notices).to_contain_text("a birth date is missing")
    press(page, "Confirm")
    expect(page.locator("#outcome")).to_have_value("COVID-19")
    press(page, "Same patient")
    expect(notices).to_contain_text("as this patient's")
    report = stores.report_of(store, uid)
    assert report.reader.clinical == {"fever": True, "oxygen_saturation": 91}
    assert report.change.study_instance_uid == prior

    gateway.http.post(path(uid, "verify")).raise_for_status()
    erased = gateway.http.delete(path(prior)).json()["quoted_by"]
    assert [each["study_instance_uid"] for each in erased] == [uid]
    assert gateway.http.post(path(uid, "retry")).status_code == 428
    refresh(page)
    expect(notices).to_contain_text("changed since this comparison")
    press(page, "Run again")
    expect(page.locator("#alerts")).to_contain_text("being looked at again")


def test_slips_get_a_reason_and_change_nothing(any_gateway):
    gateway = any_gateway
    uid, other = (reported(gateway.store, "north", **ANN) for _ in range(2))
    stores.receive(gateway.store, stores.new_series(StudyInstanceUID=uid, **BOB))
    (conflict,) = gateway.http.get("/api/v1/queue").json()["conflicts"]
    route, discard = f"identity/{conflict['held']['id']}", {"action": "discard"}
    south = gateway.as_role("operator", site="south")
    assert south.get("/api/v1/queue").json()["conflicts"] == []
    for answer, status in [
        (south.get(path(uid, "identity")), 404),
        (south.post(path(uid, route), json=discard), 404),
        (gateway.as_role("reader").post(path(uid, route), json=discard), 403),
        (gateway.http.post(path(other, route), json=discard), 404),
        (gateway.http.post(path(uid, route), json={"action": "merge"}), 422),
        (gateway.http.put(path(uid, "unconfirmed"), json={"confirm": True}), 409),
        (gateway.http.put(path(uid, f"priors/{other}"), json={"same_patient": "no"}), 422),
        (gateway.http.put(path(uid, f"priors/{uid}"), json={"same_patient": True}), 404),
    ]:
        assert answer.status_code == status, answer.text
    assert gateway.http.get(path(uid)).json()["held"]
    gateway.http.post(path(other, "verify")).raise_for_status()
    for signed, expected in [(True, other), (False, uid)]:
        items = gateway.http.get("/api/v1/studies", params={"signed": signed}).json()["items"]
        assert [each["study_instance_uid"] for each in items] == [expected]
