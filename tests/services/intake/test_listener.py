import random
import socket
import struct
import subprocess
from contextlib import ExitStack, suppress
from copy import deepcopy

import pytest
from pydicom import Dataset, dcmread
from pydicom import uid as uids
from pynetdicom import AE
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelFind, Verification

from lobewise.errors import DeclinedError
from lobewise.volume.header import DECODABLE_TRANSFER_SYNTAXES
from lobewise_services.intake import listener
from lobewise_services.intake.listener import identify_sender, listening
from lobewise_services.intake.transfer import Sender
from lobewise_services.settings import Settings, Trust
from lobewise_services.store.tables import Arrival
from lobewise_services.tls import client_context
from tests.support.dicom import dose_report, save, scout, screenshot, transcode
from tests.support.environment import free_port, program, wait_until
from tests.support.peers import associate, make_certificate, send, storescu_command
from tests.support.servers import is_listening
from tests.support.stores import new_series, rows, stored_files, study


@pytest.fixture
def listen(make_store):
    with ExitStack() as servers:

        def start(**settings):
            store = make_store(dicom_port=free_port(), **settings)
            servers.enter_context(listening(store))
            return store, store.settings.dicom_port

        yield start


def test_dcmtk_can_echo(listen):
    _, port = listen()
    subprocess.run([program("echoscu"), "--repeat", "3", "127.0.0.1", str(port)], check=True)


@pytest.mark.parametrize(
    "options", [[], ["-xi"], ["-xb", "-R"], ["-xd", "-R"], ["--max-send-pdu", "4096"]]
)
def test_dcmtk_stores_a_whole_study(listen, tmp_path, options):
    store, port = listen()
    series = new_series(ImageComments="long " * 2000)
    uid = series[0].StudyInstanceUID
    others = [make(StudyInstanceUID=uid) for make in (scout, screenshot, dose_report)]
    save(series + others, tmp_path / "in")
    subprocess.run(storescu_command(port, tmp_path / "in", *options), check=True)
    stored = {each.SOPInstanceUID: each for each in map(dcmread, stored_files(store, uid))}
    assert len(stored) == 15
    for sent in series:
        assert (stored[sent.SOPInstanceUID].pixel_array == sent.pixel_array).all()
        assert stored[sent.SOPInstanceUID].file_meta.MediaStorageSOPClassUID == sent.SOPClassUID
    assert [arrival.closed for arrival in rows(store, Arrival, uid)] == [True]


@pytest.mark.parametrize(
    "syntax",
    [uids.JPEGLosslessSV1, uids.JPEG2000Lossless, uids.RLELossless],
    ids=lambda s: s.keyword,
)
def test_compressed_pixels_are_stored_undecoded(listen, syntax):
    store, port = listen()
    sent = transcode(new_series()[0], syntax)
    assert send(port, [sent]) == [0]
    stored = dcmread(stored_files(store, sent.StudyInstanceUID)[0])
    assert (stored.file_meta.TransferSyntaxUID, stored.PixelData) == (syntax, sent.PixelData)


def test_ct_is_negotiated_only_in_what_a_worker_decodes(listen):
    _, port = listen()
    private = "1.3.12.2.1107.5.9.1"
    wanted = [(uids.CTImageStorage, syntax) for syntax in DECODABLE_TRANSFER_SYNTAXES]
    wanted += [(uids.SecondaryCaptureImageStorage, uids.MPEG2MPML), (private, uids.RLELossless)]
    unwanted = [
        (uids.CTImageStorage, uids.MPEG2MPML),
        (uids.CTImageStorage, uids.JPEGBaseline8Bit),
        (StudyRootQueryRetrieveInformationModelFind, uids.ImplicitVRLittleEndian),
    ]
    entity = AE()
    for context in wanted + unwanted:
        entity.add_requested_context(*context)
    entity.add_requested_context(uids.EnhancedCTImageStorage, [uids.JPEG2000, uids.RLELossless])
    association = entity.associate("127.0.0.1", port)
    accepted = [(c.abstract_syntax, c.transfer_syntax[0]) for c in association.accepted_contexts]
    association.release()
    assert accepted == [*wanted, (uids.EnhancedCTImageStorage, uids.RLELossless)]


def test_responses_are_not_delayed_and_the_pdu_is_large(make_store):
    store = make_store(dicom_port=free_port())
    with listening(store) as server:
        association = associate(store.settings.dicom_port, new_series(1))
        connection = server.active_associations[0].dul.socket.socket
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        assert association.acceptor.maximum_length == 2**20
        association.release()


def test_a_refusal_gives_its_reason_and_the_association_goes_on(listen):
    store, port = listen(max_instance_mb=1)
    large, small, *_ = new_series()
    large.PixelData = bytes(3_000_000)
    association = associate(port, [small], max_pdu=64)
    refused, stored = association.send_c_store(large), association.send_c_store(small)
    association.release()
    assert (refused.Status, refused.ErrorComment) == (0xC001, "the instance is larger than 1 MB")
    assert stored.Status == 0
    assert len(stored_files(store, small.StudyInstanceUID)) == 1


def test_an_aborted_association_has_not_finished(make_store):
    store, (dataset,) = make_store(dicom_port=free_port()), new_series(1)
    with listening(store) as server:
        association = associate(store.settings.dicom_port, [dataset])
        association.send_c_store(dataset, priority=1)
        association.abort()
        wait_until(lambda: not server.active_associations)
    assert [arrival.closed for arrival in rows(store, Arrival, dataset.StudyInstanceUID)] == [False]
    assert study(store, dataset.StudyInstanceUID).priority > 0


@pytest.mark.parametrize(
    ("ae_title", "address", "sender"),
    [
        ("PACS", "192.0.2.7", Sender("PACS", "north")),
        ("PACS", "::ffff:192.0.2.7", Sender("PACS", "north")),
        ("PACS", "198.51.100.7", None),
        ("OTHER", "192.0.2.7", None),
        ("OTHER", "127.0.0.1", Sender("OTHER")),
        ("OTHER", "::1", Sender("OTHER")),
    ],
)
def test_off_loopback_both_title_and_address_must_be_listed(ae_title, address, sender):
    settings = Settings(callers=[{"ae_title": "PACS", "address": "192.0.2.0/24", "site": "north"}])
    assert identify_sender(settings, ae_title, address) == sender


def test_an_unlisted_caller_is_rejected(listen, monkeypatch):
    def from_afar(settings, ae_title, _):
        return identify_sender(settings, ae_title, "192.0.2.7")

    monkeypatch.setattr(listener, "identify_sender", from_afar)
    _, port = listen(callers=[{"ae_title": "PACS", "address": "192.0.2.7"}])
    assert associate(port, new_series(1), "STRANGER").is_rejected
    assert send(port, new_series(1)) == [0]


def test_one_association_too_many_is_told_to_try_later(listen):
    _, port = listen(max_associations=2)
    files = new_series(1)
    for _ in range(3):
        assert is_listening(port)
    held = [associate(port, files) for _ in range(2)]
    assert all(association.is_established for association in held)
    answer = associate(port, files).acceptor.primitive
    assert (answer.result, answer.diagnostic) == (2, 2)
    for association in held:
        association.release()
    wait_until(lambda: send(port, files) == [0])


def test_tls_with_client_certificates(listen, tmp_path):
    (ours, our_key), (theirs, their_key) = (make_certificate(tmp_path, n) for n in ("a", "b"))
    store, port = listen(
        dicom_tls_cert_file=ours, dicom_tls_key_file=our_key, dicom_tls_client_ca_file=theirs
    )
    series = new_series()

    def over_tls(**identity):
        context = client_context(Trust(ca_file=ours, **identity))
        return send(port, series[:1], tls_args=(context, "127.0.0.1"))

    assert send(port, series[:1]) == over_tls() == [None]
    assert over_tls(cert_file=ours, key_file=our_key) == [None]
    save(series, tmp_path / "in")
    tls = map(str, ["+tls", their_key, theirs, "+cf", ours])
    with socket.create_connection(("127.0.0.1", port)):  # A silent client holds up no other.
        subprocess.run(storescu_command(port, tmp_path / "in", *tls), check=True)
    assert len(stored_files(store, series[0].StudyInstanceUID)) == 12


def test_tls_needs_no_client_certificate_unless_asked(listen, tmp_path):
    certificate, key = make_certificate(tmp_path, "a")
    _, port = listen(dicom_tls_cert_file=certificate, dicom_tls_key_file=key)
    context = client_context(Trust(ca_file=certificate))
    assert send(port, new_series(2), tls_args=(context, "127.0.0.1")) == [0, 0]


@pytest.mark.parametrize("greeting", [b"GET / HTTP/1.1\r\n\r\n", b"\x01\0\xff\xff\xff\xff"])
def test_something_that_is_not_dicom_is_aborted(listen, greeting):
    _, port = listen()
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(greeting)
        assert connection.recv(1) == b"\x07"
    assert send(port, new_series(1)) == [0]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_garbled_data_ends_only_its_own_association(make_store):
    store, chance = make_store(dicom_port=free_port()), random.Random(3)
    port = store.settings.dicom_port
    with listening(store) as server:
        for _ in range(20):
            entity = AE()
            entity.add_requested_context(Verification)
            association = entity.associate("127.0.0.1", port)
            junk = chance.randbytes(chance.randrange(60))
            size = chance.choice([len(junk) + 2, len(junk) + 2, 0, 2**31])
            head = (4, len(junk) + 6, size, chance.choice([1, 1, 9]), chance.randrange(4))
            with suppress(OSError, AttributeError):
                association.dul.socket.socket.sendall(struct.pack(">BxIIBB", *head) + junk)
            association.abort()
        wait_until(lambda: not server.active_associations)
        assert send(port, new_series(1)) == [0]


def test_a_port_in_use_is_named(listen, make_store):
    _, port = listen()
    with pytest.raises(DeclinedError, match=str(port)), listening(make_store(dicom_port=port)):
        pass


def test_a_discs_index_does_not_stop_the_sender(listen):
    store, port = listen()
    series = new_series()
    index = Dataset()
    index.SOPClassUID, index.SOPInstanceUID = uids.MediaStorageDirectoryStorage, "1.2.3"
    index.file_meta = deepcopy(series[0].file_meta)
    assert send(port, [index, *series]) == [0] * (len(series) + 1)
    assert len(stored_files(store, series[0].StudyInstanceUID)) == len(series)
