import socket

import pytest
from dicomweb_client import DICOMwebClient
from sqlalchemy import select

from lobewise_services.store.tables import Arrival, Status, Study
from tests.support import stores
from tests.support.dicom import deeply_nested, deflate_bomb, encode
from tests.support.environment import wait_until
from tests.support.gateway import TOKEN, Gateway

MULTIPART = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=cut'}
END = b"--cut--\r\n"


def parts(*files) -> bytes:
    contents = [file if isinstance(file, bytes) else encode(file) for file in files]
    head = b"--cut\r\nContent-Type: application/dicom\r\n\r\n"
    return b"".join(head + content + b"\r\n" for content in contents)


def stow(client, content, address="/dicomweb/studies"):
    return client.post(address, content=content, headers=MULTIPART)


def failure_reasons(answer) -> list[int]:
    return [item["00081197"]["Value"][0] for item in answer.json()["00081198"]["Value"]]


@pytest.mark.parametrize("chunk_size", [10**6, 1000])
def test_dicomweb_client_stores_a_study_that_is_queued_early(gateway, chunk_size):
    files = stores.new_series()
    headers = {"Authorization": f"Bearer {gateway.token('sender')}"}
    client = DICOMwebClient(f"{gateway.url}/dicomweb", headers=headers, chunk_size=chunk_size)
    answer = client.store_instances(files)
    stored = [item.ReferencedSOPInstanceUID for item in answer.ReferencedSOPSequence]
    assert stored == [file.SOPInstanceUID for file in files]
    uid = files[0].StudyInstanceUID
    assert len(stores.stored_files(gateway.store, uid)) == len(files)
    assert stores.age(gateway.store, uid, stores.SETTLE_S).status is Status.QUEUED


def test_bytes_arrive_unchanged_however_the_stream_is_cut(gateway):
    files = stores.new_series(3, ImageComments="\r\n--cu\r\n--cutlery")
    body = b"a preamble\r\n" + parts(*files) + END
    answer = stow(gateway.http, (body[start : start + 97] for start in range(0, len(body), 97)))
    assert (answer.status_code, answer.headers["content-type"]) == (200, "application/dicom+json")
    kept = stores.stored_files(gateway.store, files[0].StudyInstanceUID)
    assert {file.read_bytes() for file in kept} == set(map(encode, files))


def test_each_instance_is_on_disk_before_the_request_ends(gateway):
    files = stores.new_series()

    def slowly():
        yield parts(*files[:2])
        wait_until(lambda: list(gateway.store.root.glob("studies/*/*/images/*.dcm")))
        yield parts(*files[2:]) + END

    assert stow(gateway.http, slowly()).status_code == 200


def test_one_bare_file_is_taken_too(gateway):
    file, *_ = stores.new_series()
    headers = {"Content-Type": "application/dicom"}
    assert gateway.http.post("/dicomweb/studies", content=encode(file), headers=headers).is_success
    (kept,) = stores.stored_files(gateway.store, file.StudyInstanceUID)
    assert kept.read_bytes() == encode(file)


def test_a_bad_part_does_not_stop_the_others(gateway):
    first, second, *_ = stores.new_series()
    bad = [b"not DICOM", b"", deeply_nested(), deflate_bomb(1024)]
    answer = stow(gateway.http, parts(first, *bad, second) + END)
    assert answer.status_code == 202
    assert len(failure_reasons(answer)) == len(bad)
    assert len(stores.stored_files(gateway.store, first.StudyInstanceUID)) == 2
    assert not list(gateway.store.spool.iterdir())


def test_another_study_than_the_one_addressed_is_a_conflict(gateway):
    file, *_ = stores.new_series()
    assert stow(gateway.http, parts(file) + END).status_code == 200
    elsewhere = stow(gateway.http, parts(file) + END, "/dicomweb/studies/1.2.3")
    assert (elsewhere.status_code, failure_reasons(elsewhere)) == (409, [0xA900])


def test_a_site_token_stores_in_its_own_site_only(gateway):
    sender, _ = (gateway.as_role("sender", site=site) for site in ("north", "south"))
    (own, *_), (foreign, *_) = stores.new_series(), stores.new_series(IssuerOfPatientID="south")
    assert failure_reasons(stow(sender, parts(own, foreign) + END)) == [0x0124]
    with gateway.store.read() as session:
        assert session.scalars(select(Study.site)).all() == ["north"]


def test_a_body_that_is_cut_off_waits_out_the_quiet_period(gateway):
    files = stores.new_series()
    answer = stow(gateway.http, parts(*files)[:-100])
    assert (answer.status_code, failure_reasons(answer)) == (202, [0xC000])
    uid = files[0].StudyInstanceUID
    assert stores.age(gateway.store, uid, stores.SETTLE_S).status is Status.RECEIVING


def test_a_sender_that_vanishes_keeps_what_was_whole(gateway):
    files = stores.new_series()
    uid = files[0].StudyInstanceUID
    headers = MULTIPART | {"Authorization": f"Bearer {TOKEN}", "Host": "x", "Content-Length": 10**9}
    lines = ["POST /dicomweb/studies HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items())]
    with socket.create_connection(("127.0.0.1", gateway.settings.http_port)) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + parts(*files)[:-100])
        images = "studies/*/*/images/*.dcm"
        wait_until(lambda: len(list(gateway.store.root.glob(images))) == len(files) - 1)
    wait_until(lambda: gateway.http.get(f"/api/v1/audit?study_uid={uid}").json()["items"])
    assert [arrival.closed for arrival in stores.rows(gateway.store, Arrival, uid)] == [False]


@pytest.mark.parametrize(
    ("content_type", "content", "status"),
    [
        ("application/json", b"", 415),
        ('multipart/related; type="application/dicom+json"; boundary=cut', END, 415),
        ('multipart/related; type="application/dicom"', END, 400),
        (MULTIPART["Content-Type"], END, 400),
        (MULTIPART["Content-Type"], b"no boundary at all", 400),
        (MULTIPART["Content-Type"], b"--cut\r\nX: " + b"x" * 10**6, 400),
    ],
    ids=range(6),
)
def test_a_malformed_request_is_a_problem(gateway, content_type, content, status):
    headers = {"Content-Type": content_type}
    answer = gateway.http.post("/dicomweb/studies", content=content, headers=headers)
    assert answer.json()["status"] == answer.status_code == status


def test_an_oversized_instance_is_refused_and_a_full_disk_asks_for_a_retry(tmp_path):
    file, *_ = stores.new_series()
    with Gateway(tmp_path, max_instance_mb=1, min_free_disk_mb=2**40) as gateway:
        oversized = stow(gateway.http, parts(bytes(2**21)) + END)
        assert (oversized.status_code, failure_reasons(oversized)) == (409, [0xC001])
        assert "larger than 1 MB" in oversized.headers["warning"]
        full = stow(gateway.http, parts(file) + END)
        assert (full.status_code, full.headers["retry-after"]) == (503, "60")
