import errno
import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from pydicom import uid as uids
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS

from lobewise_services.intake.refusals import Refusal, RefusedError
from lobewise_services.intake.transfer import Sender, Transfer
from lobewise_services.store.tables import Arrival, Counter, Event, Status
from lobewise_services.studies.erasure import erase
from tests.support.dicom import deeply_nested, deflate_bomb, encode, transcode
from tests.support.stores import (
    PACS,
    QUIET_S,
    SETTLE_S,
    age,
    changed,
    keep,
    new_series,
    receive,
    reported,
    rows,
    stored_files,
    study,
)


def refusal(store, files, sender=PACS, **options) -> RefusedError:
    with pytest.raises(RefusedError) as raised:
        receive(store, files, sender, **options)
    assert not list(store.spool.iterdir())
    return raised.value


def journal(store, uid) -> str:
    return " ".join(event.detail for event in rows(store, Event, uid))


@pytest.mark.parametrize("extra_bytes", [0, 9_000_000])
def test_the_bytes_are_stored_as_they_came_however_they_are_cut(store, extra_bytes):
    dataset = new_series()[0]
    dataset.PixelData += random.Random(0).randbytes(extra_bytes)
    content, cuts = encode(dataset), random.Random(1)
    with Transfer(store, PACS) as transfer, transfer.spool() as part:
        while part.size < len(content):
            part.write(content[part.size : part.size + cuts.choice([1, 300, 70_000, 5_000_000])])
        receipt = transfer.keep(part)
    assert receipt.sop_instance_uid == dataset.SOPInstanceUID
    assert [file.read_bytes() for file in stored_files(store, receipt.study_uid)] == [content]


def test_the_file_and_then_its_name_are_flushed_before_success(store, monkeypatch):
    first, second, *_ = new_series()
    steps, fsync, link = [], os.fsync, os.link
    with Transfer(store, PACS) as transfer:
        uid = keep(transfer, first).study_uid
        (earlier,) = stored_files(store, uid)
        monkeypatch.setattr(os, "fsync", lambda fd: steps.append(os.fstat(fd).st_ino) or fsync(fd))
        monkeypatch.setattr(os, "link", lambda *paths: steps.append("named") or link(*paths))
        keep(transfer, second)
    (file,) = set(stored_files(store, uid)) - {earlier}
    assert steps == [file.stat().st_ino, "named", file.parent.stat().st_ino]


def test_files_of_a_listener_that_died_are_found(store):
    never_closed = Transfer(store, PACS)
    uid = [keep(never_closed, each) for each in new_series()][0].study_uid  # noqa: RUF015
    assert age(store, uid, SETTLE_S).status is Status.RECEIVING
    assert age(store, uid, QUIET_S).status is Status.QUEUED


@pytest.mark.filterwarnings("ignore:Invalid value", "ignore:The value length")
@pytest.mark.parametrize("keyword", ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"])
def test_a_bad_uid_is_refused_by_name_and_reaches_no_path(store, keyword):
    for value in ["../../escaped", "1.2/3", "", "..", "1" * 65, None]:
        assert keyword in str(refusal(store, new_series(1, **{keyword: value})))
    assert not (store.root / "studies").exists()


def test_no_tag_value_is_part_of_a_path(store):
    uid = receive(store, new_series(1, StudyInstanceUID="1.2.777", SOPInstanceUID="1.2.777.1"))
    assert "." not in str(stored_files(store, uid)[0].relative_to(store.root).with_suffix(""))


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_the_same_images_change_nothing_whatever_their_encoding_or_other_tags(store):
    series = new_series(PatientName="Müller^Jo")
    uid = reported(store, series)
    before = study(store, uid).updated_at, journal(store, uid)
    receive(store, series, Sender("ANOTHER"))
    for syntax in (uids.ImplicitVRLittleEndian, uids.JPEGLSLossless, uids.JPEG2000Lossless):
        receive(store, [transcode(each, syntax) for each in changed(series)])
    receive(store, changed(series, SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jo"))
    receive(store, changed(series, RetrieveAETitle="ARCHIVE"))
    receive(store, changed(series, PatientName="MÜLLER^JO^^", StudyDescription="CT THORAX"))
    receive(store, changed(series, PatientName="M?ller^Jo", StudyDate="2024.01.15"))
    assert (study(store, uid).updated_at, journal(store, uid)) == before
    assert not rows(store, Arrival, uid)


@pytest.mark.parametrize(
    "other",
    [{"RescaleIntercept": -1000}, {"ImagePositionPatient": [0, 0, 77]}, {"PixelData": bytes(504)}],
)
def test_another_image_under_a_known_uid_is_set_aside_and_costs_the_study_nothing(store, other):
    series = new_series()
    original, uid = encode(series[0]), receive(store, series[:1])
    (odd,) = changed(series[:1], **other)
    receive(store, [odd, odd, *series[1:]])
    files = [file.read_bytes() for file in stored_files(store, uid)]
    assert (len(files), original in files) == (12, True)
    aside = store.folder(study(store, uid).folder).aside
    assert [file.read_bytes() for file in aside.iterdir()] == [encode(odd)]
    assert "Other content" in journal(store, uid)


def test_every_refusal_is_a_status_of_c_store():
    assert {each.value for each in Refusal} <= STORAGE_SERVICE_CLASS_STATUS.keys() - {0x0111}


def test_a_truncated_study_says_why_and_can_be_mended(store):
    series = new_series()
    uid = receive(store, [encode(each)[:-100] for each in series])
    skipped = age(store, uid, QUIET_S)
    assert skipped.status is Status.SKIPPED
    assert "truncated" in skipped.reason
    receive(store, series)
    assert age(store, uid, SETTLE_S).status is Status.QUEUED
    assert len(list(store.folder(skipped.folder).replaced.iterdir())) == len(series)


def test_names_are_decoded_and_stay_text(any_store):
    name = "王^小东'); DROP TABLE studies"
    files = new_series(1, SpecificCharacterSet="GB18030", PatientName=name, AccessionNumber="A\0B")
    stored = study(any_store, receive(any_store, files))
    assert (stored.patient_name, stored.accession_number) == (name, "AB")


def test_each_limit_gets_a_refusal_that_states_it(make_store):
    store = make_store(max_instance_mb=1, max_decoded_mb=10, max_series_slices=10)
    assert "1 MB" in str(refusal(store, [encode(new_series()[0]) + bytes(2**20)]))
    assert "10 MB" in str(refusal(store, new_series(1, Rows=60_000, Columns=60_000)))
    assert "10 slices" in str(refusal(store, new_series(11)))
    with store.read() as session:
        assert session.get(Counter, "instances_refused:too_large").value == 3


def test_the_slice_limit_holds_across_associations(make_store):
    store, series = make_store(max_series_slices=10), new_series(11)
    age(store, receive(store, series[:10]), SETTLE_S)
    assert refusal(store, series[10:]).refusal is Refusal.TOO_LARGE


@pytest.mark.parametrize("make", [deflate_bomb, deeply_nested, bytes, lambda: b"%PDF" * 99])
def test_a_file_that_cannot_be_read_is_refused(store, make):
    assert refusal(store, [make()]).refusal is Refusal.UNREADABLE


def test_damaged_headers_are_stored_or_refused_and_never_stop_the_scheduler(store):
    chance, accepted = random.Random(7), set()
    with Transfer(store, PACS) as transfer:
        for dataset in new_series(300):
            content = bytearray(encode(dataset))
            for _ in range(3):
                content[chance.randrange(132, len(content) - 500)] = chance.randrange(256)
            with suppress(RefusedError):
                accepted.add(keep(transfer, bytes(content)).study_uid)
    assert accepted
    assert {age(store, uid, QUIET_S).status for uid in accepted} <= {"queued", "skipped"}


def test_a_ct_image_in_a_syntax_that_no_worker_decodes_is_refused(store):
    content = encode(transcode(new_series()[0], uids.JPEGLosslessSV1))
    content = content.replace(uids.JPEGLosslessSV1.encode(), b"1.2.840.10008.1.2.4.55")
    assert refusal(store, [content]).refusal is Refusal.TRANSFER_SYNTAX


def test_a_nearly_full_disk_answers_out_of_resources(make_store):
    assert refusal(make_store(min_free_disk_mb=2**40), new_series()).status == 0xA700


def test_a_failed_flush_is_no_success(store, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert refusal(store, new_series()).status == 0xA700


def test_erasure_in_mid_transfer_asks_for_another_try(store):
    first, second, *_ = new_series()
    with Transfer(store, PACS) as transfer:
        uid = keep(transfer, first).study_uid
        erase(store, uid)
        with suppress(RefusedError):
            keep(transfer, second)
        keep(transfer, second)
    assert len(stored_files(store, uid)) == 1


def test_senders_racing_with_one_study_make_one_study(any_store):
    files = [encode(each) for each in new_series()]
    with ThreadPoolExecutor(6) as pool:
        (uid,) = set(pool.map(lambda _: receive(any_store, files), range(6)))
    assert len(stored_files(any_store, uid)) == 12
    assert journal(any_store, uid).count("First instance") == 1
