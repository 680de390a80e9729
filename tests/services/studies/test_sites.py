import pytest

from lobewise.errors import DeclinedError
from lobewise_services.access.roles import Role
from lobewise_services.access.tokens import create_token
from lobewise_services.intake.listener import identify_sender
from lobewise_services.intake.refusals import Refusal, RefusedError
from lobewise_services.intake.transfer import Sender
from lobewise_services.settings import load_settings
from lobewise_services.store.journal import count
from lobewise_services.store.tables import Change, Delivery
from lobewise_services.studies.sites import UNCHECKED, check_sites
from tests.support.dicom import dose_report
from tests.support.stores import changed, new_series, receive, reported, rows, study


def caller(title="PACS", **options) -> dict:
    return {"ae_title": title, "address": "127.0.0.1", **options}


def to(site: str | None) -> dict:
    node = {
        "kind": "dicom",
        "name": site or "pacs",
        "ae_title": "X",
        "host": "127.0.0.1",
        "port": 1,
    }
    return node | ({"site": site} if site else {})


def sent_by(store, title: str, issuer=None, **tags) -> str:
    sender = identify_sender(store.settings, title, "127.0.0.1")
    return receive(store, new_series(1, IssuerOfPatientID=issuer, **tags), sender)


@pytest.mark.parametrize(
    ("settings", "issuer", "site"),
    [
        ({}, None, "default"),
        ({"callers": [caller()], "destinations": [to(None)]}, "HOSPITAL", "default"),
        ({"callers": [caller(site="north")]}, "HOSPITAL", "north"),
        ({"callers": [caller(site="north", issuers={"S": "south"})]}, "S", "south"),
        ({"destinations": [to("PACS")]}, "HOSPITAL", "PACS"),
        ({"destinations": [to("north"), to("south")]}, "south", "south"),
        ({"destinations": [to("north")]}, None, "PACS"),
    ],
)
def test_the_site(make_store, settings, issuer, site):
    store = make_store(**settings)
    assert study(store, sent_by(store, "PACS", issuer)).site == site


def test_a_token_for_a_site_takes_nothing_from_the_one_destination(make_store):
    store = make_store(destinations=[to(None)])
    create_token(store, "Reader", [Role.READER], "north")
    assert len(rows(store, Delivery, reported(store))) == 1


def test_where_sites_are_named_a_destination_must_have_one():
    with pytest.raises(DeclinedError, match="pacs needs a site"):
        load_settings(callers=[caller(site="north")], destinations=[to(None)])


def test_another_site_can_neither_add_to_a_study_nor_correct_it(make_store):
    store, series = make_store(destinations=[to("north"), to("south")]), new_series()
    uid = receive(store, series[:6], Sender("A", "north"))
    for sender in (Sender("B", "south"), Sender("A", "south", confined=True), Sender("south")):
        for files in (series[6:], changed(series[:6], PatientID="OTHER")):
            with pytest.raises(RefusedError, match="another site"):
                receive(store, files, sender)
    assert study(store, uid).patient_id == "PHANTOM"
    with pytest.raises(RefusedError) as raised:
        receive(store, new_series(IssuerOfPatientID="north"), Sender("B", "south", confined=True))
    assert raised.value.refusal is Refusal.NOT_AUTHORIZED


def test_a_dose_report_without_the_issuer_does_not_decide_the_site(make_store):
    store = make_store(destinations=[to("north")])
    uid = receive(store, [dose_report()])
    assert study(store, sent_by(store, "PACS", "north", StudyInstanceUID=uid)).site == "north"


def as_released(store, *origins: tuple[str, str | None]) -> list[str]:
    """Studies as release 0.1.0 placed them: by the issuer, else by the caller."""
    uids = [
        reported(store, new_series(IssuerOfPatientID=issuer), Sender(title, issuer or title))
        for title, issuer in origins
    ]
    with store.write() as session:
        count(session, UNCHECKED)
    return uids


def test_with_no_site_named_an_upgrade_makes_one(any_store):
    uids = as_released(any_store, ("CT1", None), ("PACS", "HOSPITAL"))
    check_sites(any_store)
    assert {study(any_store, uid).site for uid in uids} == {"default"}
    assert {rows(any_store, Change, uid)[0].site for uid in uids} == {"default"}


def test_an_issuer_that_only_hid_a_callers_site_gives_way_to_it(make_store):
    (uid,) = as_released(make_store(), ("PACS", "HOSPITAL"))
    check_sites(store := make_store(callers=[caller(site="north")], destinations=[to("north")]))
    assert study(store, uid).site == "north"


@pytest.mark.parametrize("site", ["south", "north"])
def test_an_upgrade_that_would_join_sites_is_refused_until_told(make_store, site):
    north, south = as_released(make_store(), ("PACS", "north"), ("PACS", "south"))
    for _ in range(2):
        with pytest.raises(DeclinedError, match=r'add issuers = \{ "south" = "south" \}'):
            check_sites(make_store(callers=[caller(site="north")]))
    check_sites(store := make_store(callers=[caller(site="north", issuers={"south": site})]))
    assert [study(store, x).site for x in (north, south, sent_by(store, "PACS", "south"))] == [
        "north",
        site,
        site,
    ]


def test_a_destination_that_only_an_issuer_reached_is_refused_with_no_study_stored(make_store):
    store = make_store(callers=[caller(site="north")], destinations=[to("north"), to("south")])
    with pytest.raises(DeclinedError, match='Add a caller with site = "south"'):
        check_sites(store)


def test_studies_follow_their_caller_when_it_is_first_given_a_site(make_store):
    uid = sent_by(make_store(), "PACS")
    check_sites(store := make_store(callers=[caller(site="north")]))
    assert study(store, uid).site == "north"
