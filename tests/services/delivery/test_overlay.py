"""The overlay series, which is sent only where it is asked for."""

import pytest

from lobewise_services.delivery.courier import deliver_due
from lobewise_services.delivery.queue import replay
from lobewise_services.store.files import remove_folder
from lobewise_services.store.tables import Delivery
from tests.support.chests import Chest
from tests.support.gateway import analysed
from tests.support.peers import Pacs
from tests.support.stores import QUIET_S, age, rows, sign_report, study


@pytest.fixture
def site(make_store):
    with Pacs() as pacs, Pacs() as other:
        destinations = [pacs.destination(forms=["overlay", "sr"]), other.destination("other")]
        store = make_store(destinations=destinations)
        uid = analysed(store, Chest().ball((-50, 30, 42), 10).segmentation())

        def deliver():
            age(store, uid, QUIET_S)
            for destination in store.settings.destinations:
                deliver_due(store, destination)
            return [each for each in rows(store, Delivery, uid) if each.destination == "pacs"][-1]

        yield store, uid, pacs, other, deliver


def test_it_goes_once_for_each_set_of_masks_and_again_unchanged_on_request(site):
    store, uid, pacs, other, deliver = site
    deliver()
    first = [each for each in pacs.received if each.Modality == "OT"]
    assert pacs.modalities(uid) == ["SR", *["OT"] * 27]
    assert other.modalities(uid) == ["SEG", "SR", "DOC"]
    sign_report(store, uid)
    signed = deliver()
    assert pacs.modalities(uid)[28:] == ["SR"]
    replay(store, signed.id, "operator")
    deliver()
    assert pacs.received[30:] == first

    remove_folder(store.folder(study(store, uid).folder).views()[0])
    replay(store, signed.id, "operator")
    assert deliver().error == "the overlay's images are gone or damaged"
    assert pacs.modalities(uid)[57:] == ["SR"], "the other forms still go"


def test_a_refusal_is_named_once_and_not_for_each_image(site):
    _, _, pacs, _, deliver = site
    pacs.status = 0xA700
    assert deliver().error.count("Secondary Capture Image Storage got status A700") == 1
