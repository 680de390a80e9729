import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lobewise.volume.nifti import write_nifti
from lobewise_gateway.routes import masks
from tests.support import stores
from tests.support.chests import DENSE, Chest
from tests.support.dicom import deflate_bomb, encode, scout
from tests.support.gateway import analysed, path, queued, reported, work


def based_on(answer) -> dict:
    return {"If-Match": answer.headers["etag"]}


def clinical_probability(answer) -> float:
    return answer.json()["scores"]["pcr_clinical"]["trial"]["probability"]


def test_answers_make_new_versions_with_new_scores(gateway):
    uid, reader = reported(gateway.store), gateway.as_role("reader")
    first = reader.get(path(uid, "report"))
    signs = {"halo": True, "distribution": "peripheral", "conclusion": 5}
    second = reader.put(path(uid, "signs"), json=signs, headers=based_on(first))
    third = reader.put(path(uid, "clinical"), json={"fever": True}, headers=based_on(second))
    report = third.json()
    assert (report["version"], report["predecessor"]["version"]) == (3, 2)
    assert (report["signs"]["halo"]["value"], report["signs"]["halo"]["source"]) == (
        True,
        "confirmed",
    )
    assert report["signs"]["peripheral_predominant"]["value"] is True
    assert report["reader"]["conclusion"] == 5
    assert clinical_probability(first) < clinical_probability(second) < clinical_probability(third)
    assert reader.get(path(uid, "report")).content == third.content
    assert reader.get(path(uid, "report?version=1")).content == first.content


def test_a_stale_etag_changes_nothing(gateway):
    uid, http = reported(gateway.store), gateway.http
    stale = based_on(http.get(path(uid, "report")))
    http.put(path(uid, "signs"), json={"halo": True}, headers=stale).raise_for_status()
    for answer in [
        http.put(path(uid, "signs"), json={"halo": False}, headers=stale),
        http.put(path(uid, "clinical"), json={"fever": True}, headers=stale),
        http.put(path(uid, "outcome"), json={"outcome": "influenza"}, headers=stale),
        http.put(path(uid, "lesions"), content=b"mask", headers=stale),
        http.delete(path(uid, "lesions?x=0&y=0&z=0"), headers=stale),
        http.post(path(uid, "verify"), headers=stale),
        http.post(path(uid, "verify"), headers={"If-Match": "nonsense"}),
    ]:
        assert answer.status_code == 412
    assert stores.study(gateway.store, uid).version == 2


def test_the_etag_of_an_erased_study_does_not_fit_its_successor(gateway):
    uid = reported(gateway.store)
    old = based_on(gateway.http.get(path(uid, "report")))
    gateway.http.delete(path(uid))
    reported(gateway.store, StudyInstanceUID=uid)
    assert gateway.http.post(path(uid, "verify"), headers=old).status_code == 412


def test_of_readers_who_saw_one_version_exactly_one_gets_through(any_gateway):
    uid = reported(any_gateway.store)
    seen = based_on(any_gateway.http.get(path(uid, "report")))

    def put(route: str, body: dict) -> int:
        return any_gateway.http.put(path(uid, route), json=body, headers=seen).status_code

    with ThreadPoolExecutor(6) as pool:
        outcomes = pool.map(lambda n: put("outcome", {"outcome": f"virus {n}"}), range(6))
        assert sorted(outcomes) == [200] + [412] * 5
        # The outcome is no part of the report, so that ETag still serves here.
        assert (
            sorted(pool.map(lambda n: put("clinical", {"age": n}), range(6))) == [200] + [412] * 5
        )


def test_without_an_etag_one_may_add_but_not_replace(gateway):
    uid, http = reported(gateway.store), gateway.http
    for route, body, status in [
        ("signs", {"distribution": "peripheral"}, 200),
        ("signs", {"distribution": "peripheral", "halo": True}, 200),
        ("signs", {"halo": False}, 428),
        ("signs", {"halo": None}, 428),
        ("signs", {"peripheral_predominant": False}, 428),
        ("outcome", {"outcome": "COVID-19"}, 200),
        ("outcome", {"outcome": "COVID-19"}, 200),
        ("outcome", {"outcome": "influenza"}, 428),
    ]:
        assert http.put(path(uid, route), json=body).status_code == status, body
    assert http.get(path(uid)).json()["outcome"] == "COVID-19"


def test_signing_names_the_reader_and_a_later_change_is_preliminary(gateway):
    uid, reader = reported(gateway.store), gateway.as_role("reader", name="Dr Ødegård")
    reader.put(path(uid, "signs"), json={"halo": True})
    signed = reader.post(path(uid, "verify")).json()
    assert (signed["status"], signed["verification"]["name"]) == ("verified", "Dr Ødegård")
    # Neither a second click nor the same answer again may cost the signature.
    assert reader.post(path(uid, "verify")).json() == signed
    assert reader.put(path(uid, "signs"), json={"halo": True}).json() == signed
    later = reader.put(path(uid, "clinical"), json={"fever": False}).json()
    assert (later["status"], later["verification"]) == ("preliminary", None)
    assert reader.get(path(uid)).json()["verified_version"] == signed["version"]


def test_there_is_nothing_to_answer_or_sign_while_a_report_is_on_its_way(gateway):
    rerun = reported(gateway.store)
    gateway.http.post(path(rerun, "retry"))
    assert gateway.http.post(path(rerun, "verify")).status_code == 409
    waiting = queued(gateway.store)
    assert gateway.http.put(path(waiting, "signs"), json={"halo": True}).status_code == 409
    assert gateway.http.put(path(waiting, "outcome"), json={"outcome": "x"}).status_code == 200


@pytest.mark.parametrize(
    "content",
    [
        b'{"Halo sign": "Yes"}',
        b'\xef\xbb\xbf{\r\n "HALO": 1\r\n}\r\n',
        '{"halo": true}'.encode("utf-16"),
    ],
)
def test_json_is_read_as_people_save_it(gateway, content):
    answer = gateway.http.put(path(reported(gateway.store), "signs"), content=content)
    assert answer.json()["reader"]["signs"] == {"halo": True}


def test_a_bad_body_is_refused_with_its_cause_and_changes_nothing(any_gateway):
    uid = reported(any_gateway.store)
    for route, content, status, cause in [
        ("signs", b'{"hallo": true}', 422, "Did you mean halo"),
        ("signs", b'{"halo": "maybe"}', 422, "true or false"),
        ("signs", b'{"fever": true}', 422, "not a sign"),
        ("signs", b'{"conclusion": 6}', 422, "1 to 5"),
        ("signs", b'{"\\ud800": true}', 422, "not a known"),
        ("signs", b'{"halo": true, "halo": false}', 400, "twice"),
        ("signs", b'{"halo": {"value": true}}', 400, "flat"),
        ("signs", b"[true]", 400, "object"),
        ("signs", b"", 400, "JSON"),
        ("signs", b"\xff\xfe\xfd", 400, "JSON"),
        ("signs", b"[" * 60_000, 400, "nested"),
        ("signs", b" " * 100_000, 413, "larger"),
        ("signs", iter([b" " * 40_000] * 3), 413, "larger"),
        ("clinical", b'{"age": NaN, "oxygen_saturation": 1e999}', 422, "oxygen_saturation"),
        ("clinical", b'{"age": ' + b"9" * 5000 + b"}", 400, "JSON"),
        ("outcome", b'{"result": "x"}', 422, "outcome"),
        ("outcome", b'{"outcome": "a\\u0000b"}', 422, "text"),
        ("outcome", b'{"outcome": "\\ud800"}', 422, "text"),
        ("outcome", json.dumps({"outcome": "x" * 101}), 422, "100"),
    ]:
        answer = any_gateway.http.put(path(uid, route), content=content)
        assert (answer.status_code, answer.json()["status"]) == (status, status), answer.text
        assert cause in answer.json()["detail"]
    study = stores.study(any_gateway.store, uid)
    assert (study.version, study.outcome) == (1, None)


@pytest.fixture(scope="module")
def chest():
    return Chest().ball((60, 0, 60), 12).ball((-60, 30, 20), 8, DENSE).add_noise(20).segmentation()


def test_a_dropped_lesion_leaves_the_other_and_the_readers_answers(gateway, chest):
    uid, http = analysed(gateway.store, chest), gateway.http
    before = http.put(path(uid, "signs"), json={"halo": True}).json()
    point = {"x": -60, "y": 30, "z": 20}
    small = http.get(path(uid, "view/lesion"), params=point).json()["volume_ml"]
    assert small == pytest.approx(4 / 3 * np.pi * 0.8**3, rel=0.03)
    assert http.delete(path(uid, "lesions"), params=point | {"x": 0}).status_code == 422
    assert http.delete(path(uid, "lesions"), params=point).status_code == 202
    # Based on the old mask, this would bring the first lesion back.
    assert http.delete(path(uid, "lesions?x=60&y=0&z=60")).status_code == 412

    work(gateway.store, uid, chest)
    after = http.get(path(uid, "report")).json()
    assert after["lungs"]["consolidation_ml"] == 0
    assert after["lungs"]["ground_glass_ml"] == before["lungs"]["ground_glass_ml"]
    assert after["reader"]["signs"] == {"halo": True}
    assert http.get(path(uid, "view/lesion"), params=point).status_code == 422


def test_a_corrected_mask_is_measured_from_nifti_or_seg(gateway, chest, tmp_path):
    uid, http = analysed(gateway.store, chest), gateway.http
    first = http.get(path(uid, "report")).json()
    drawn = Chest().ball((-50, -40, 70), 10)
    write_nifti(tmp_path / "mask.nii.gz", drawn.lesions, drawn.grid)
    nifti = (tmp_path / "mask.nii.gz").read_bytes()
    assert http.put(path(uid, "lesions"), content=gzip.decompress(nifti)).status_code == 202
    work(gateway.store, uid, chest)
    second = http.get(path(uid, "report"))
    assert [lesion["lobe"] for lesion in second.json()["lesions"]] == ["right_upper"]
    assert http.put(path(uid, "lesions"), content=nifti).status_code == 428

    seg = http.get(path(uid, "seg.dcm?version=1")).content
    assert http.put(path(uid, "lesions"), content=seg, headers=based_on(second)).status_code == 202
    work(gateway.store, uid, chest)
    third = http.get(path(uid, "report")).json()
    assert third["lungs"]["lesion_ml"] == pytest.approx(first["lungs"]["lesion_ml"], rel=0.1)


def test_a_bad_mask_is_refused_at_once_and_leaves_nothing(gateway, tmp_path, monkeypatch):
    uid, other = (reported(gateway.store, forms=True) for _ in range(2))
    lobes = Chest()
    write_nifti(tmp_path / "lobes.nii.gz", lobes.lobes, lobes.grid)
    nifti = (tmp_path / "lobes.nii.gz").read_bytes()
    huge = bytearray(gzip.decompress(nifti)[:1000])
    huge[42:48] = np.array([30_000] * 3, "<i2").tobytes()
    outsize = bytearray(huge)
    outsize[42:48] = np.array([1100] * 3, "<i2").tobytes()
    monkeypatch.setattr(masks, "MAX_MASK_BYTES", 2**22)
    for content, status, cause in [
        (b"", 422, "neither"),
        (b"not a mask", 422, "neither"),
        (encode(scout()), 422, "neither"),
        (nifti, 422, "may hold only"),
        (nifti[:200], 422, "truncated"),
        (bytes(huge), 422, "limit"),
        (gzip.compress(outsize), 422, "limit for this scan"),
        (deflate_bomb(1024), 422, ""),
        (gateway.http.get(path(other, "seg.dcm")).content, 422, "another scan"),
        (bytes(2**22 + 1), 413, "larger"),
    ]:
        answer = gateway.http.put(path(uid, "lesions"), content=content)
        assert answer.status_code == status
        assert cause in answer.json()["detail"]
    assert gateway.http.get(path(uid)).json()["status"] == "reported"
    assert not list(gateway.store.spool.iterdir())


def test_each_answer_carries_the_etag_for_the_next_change(gateway):
    for uid in (reported(gateway.store), queued(gateway.store)):
        url, http = path(uid, "outcome"), gateway.http
        first = http.put(url, json={"outcome": "COVID-19"})
        second = http.put(url, json={"outcome": "influenza"}, headers=based_on(first))
        assert second.json()["outcome"] == "influenza"
        assert http.put(url, json={"outcome": None}, headers=based_on(first)).status_code == 412


def test_the_impression_stands_first_and_is_replaced_only_knowingly(gateway):
    uid, http = reported(gateway.store, forms=True), gateway.http
    route, words = path(uid, "impression"), "Pneumonie <b>é</b>.\nNo effusion."
    first = http.put(route, json={"impression": f" {words}\r\n"})
    assert (first.json()["impression"], first.json()["version"]) == (words, 2)
    assert http.put(route, json={"impression": words}).json()["version"] == 2
    assert http.put(route, json={"impression": "Other."}).status_code == 428
    for body in ({"impression": 3}, {"text": "x"}, {}, {"impression": "x" * 4001}):
        assert http.put(route, json=body, headers=based_on(first)).status_code == 422
    later = http.put(path(uid, "signs"), json={"CO-RADS": "4", "rsna_category": "Typical"})
    assert http.put(path(uid, "signs"), json={"co_rads": 2}).status_code == 428
    assert http.put(route, json={"impression": ""}, headers=based_on(first)).status_code == 412

    text = http.get(path(uid, "report.txt"))
    assert text.headers["content-type"] == "text/plain; charset=utf-8"
    scales = (
        "RSNA category for COVID-19: Typical appearance. CO-RADS 4 for COVID-19: High suspicion."
    )
    assert (
        f"IMPRESSION\n{words}\n{scales}\n\nFINDINGS\n{later.json()['findings_text']}" in text.text
    )
    withdrawn = http.put(route, json={"impression": None}, headers=based_on(later))
    assert withdrawn.json()["impression"] is None


def test_a_report_has_one_severity_score(gateway):
    uid = analysed(gateway.store, Chest().ball((60, -30, 65), 13).segmentation())
    refused = gateway.http.put(path(uid, "signs"), json={"severity_score": 15})
    assert (refused.status_code, "sum of the lobes" in refused.json()["detail"]) == (422, True)
    report = gateway.http.put(path(uid, "signs"), json={"severity_score": 1, "halo": False}).json()
    assert report["signs"]["severity_score"]["value"] == report["lungs"]["severity_score"] == 1
    assert report["reader"]["signs"] == {"halo": False}
