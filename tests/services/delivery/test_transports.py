import threading

import pytest
from pynetdicom.association import Association

from lobewise_services.delivery import transports
from lobewise_services.settings import DicomDestination
from tests.support.environment import wait_until
from tests.support.peers import Pacs, to_bytes
from tests.support.stores import new_series


@pytest.fixture
def reactor_wins(monkeypatch):
    """The sender's reactor gets one turn after each answer has come, as on a busy machine."""
    send = Association.send_c_store

    def send_late(association, dataset):
        dimse, read = association.dimse, association.dimse.get_msg

        def read_late(block=False):
            if threading.current_thread() is not association:
                wait_until(dimse.msg_queue.qsize)
                read(block=False)
            return read(block)

        with monkeypatch.context() as patch:
            patch.setattr(dimse, "get_msg", read_late)
            return send(association, dataset)

    monkeypatch.setattr(Association, "send_c_store", send_late)


@pytest.mark.usefixtures("reactor_wins")
def test_an_answer_is_not_lost_to_the_senders_own_reactor(tmp_path, monkeypatch):
    file = tmp_path / "image.dcm"
    file.write_bytes(to_bytes(new_series()[0]))
    with Pacs() as pacs:
        transports.send_by_cstore(DicomDestination(**pacs.destination()), "LOBEWISE", [file] * 2)
        assert len(pacs.received) == 2

        monkeypatch.setattr(transports, "reserve_responses", lambda _: None)
        impatient = DicomDestination(**pacs.destination(timeout_s=2))
        with pytest.raises(transports.DeliveryError, match="no answer"):
            transports.send_by_cstore(impatient, "LOBEWISE", [file])
