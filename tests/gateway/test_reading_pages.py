"""A day's reading in Chromium, with its slips: two readers, a lost connection, an ended session."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

from lobewise_services.store.tables import BrowserSession
from tests.support import stores
from tests.support.environment import wait_until
from tests.support.gateway import path, reported
from tests.support.pages import answer, refresh


@pytest.fixture
def uid(gateway):
    return reported(gateway.store, lesion_ml=366, forms=True)


def saturation(page):
    if not (field := page.get_by_label("Oxygen saturation", exact=True)).is_visible():
        page.get_by_text("Symptoms and laboratory").click()
    return field


def enter(field, text: str) -> None:
    field.fill(text)
    field.press("Enter")


def clinical(gateway, uid: str) -> dict:
    return stores.report_of(gateway.store, uid).reader.clinical


def sign(page, button: str = "Sign report") -> None:
    page.get_by_role("button", name=button).click()
    page.get_by_role("dialog").get_by_role("button", name="Sign", exact=True).click()


def end_sessions(gateway) -> None:
    with gateway.store.write() as session:
        session.execute(delete(BrowserSession))


def test_a_colleagues_value_in_the_field_under_the_cursor_is_a_conflict(gateway, visit, uid):
    page, other = visit(f"/studies/{uid}"), gateway.as_role("reader")
    notice = page.locator("#unsaved")

    def put(route, **body):
        seen = {"If-Match": other.get(path(uid, "report")).headers["etag"]}
        other.put(path(uid, route), json=body, headers=seen).raise_for_status()

    enter(saturation(page), "85")
    expect(page.locator("[data-name=oxygen_saturation]")).to_have_attribute(
        "data-source", "confirmed"
    )
    put("clinical", oxygen_saturation=97)
    refresh(page)
    expect(notice).to_contain_text("“85”. Someone else has changed this. The report has “97”")
    expect(page.locator("#sign")).to_be_disabled()
    notice.get_by_role("button", name="Use theirs").click()
    expect(saturation(page)).to_have_value("97")

    page.locator("#outcome").fill("Influenza")
    put("outcome", outcome="COVID-19")
    page.keyboard.press("Enter")
    expect(notice).to_contain_text("The report has “COVID-19”")
    assert stores.study(gateway.store, uid).outcome == "COVID-19"
    notice.get_by_role("button", name="Keep mine").click()
    sign(page)
    expect(page.locator("#banner")).to_contain_text("Verified")
    assert stores.study(gateway.store, uid).outcome == "Influenza"


def test_what_is_entered_offline_is_marked_and_signing_waits_for_it(gateway, visit, uid):
    page = visit(f"/studies/{uid}")
    field = saturation(page)
    page.context.set_offline(True)
    enter(field, "88")
    answer(page, "fever", "Yes").click()
    expect(page.locator("#unsaved p")).to_have_count(2)
    expect(page.locator(".answer[data-name][data-source=unsaved]")).to_have_count(2)
    expect(page.locator("#sign")).to_be_disabled()
    page.context.set_offline(False)
    refresh(page)
    sign(page)
    expect(page.locator("#banner")).to_contain_text("Verified")
    assert clinical(gateway, uid) == {"oxygen_saturation": 88, "fever": True}


def test_an_ended_session_loses_nothing_and_leaves_nothing_to_the_next(gateway, visit, uid):
    token = gateway.token("reader", name="Dr First")
    page = visit(f"/studies/{uid}", token)
    page.locator("#impression").fill("Half a thought")
    end_sessions(gateway)
    refresh(page)
    enter(page.locator("#session-ended #token"), token)
    wait_until(lambda: stores.report_of(gateway.store, uid).impression == "Half a thought")

    page.locator("#sign").click()
    expect(page.locator("dialog pre")).to_contain_text("Half a thought")
    end_sessions(gateway)
    page.get_by_role("dialog").get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator("#session-ended")).to_be_visible()
    worklist = visit("/", token)
    worklist.get_by_label("Search").fill("private")
    expect(worklist.locator("#no-match")).to_be_visible()
    refresh(page)
    expect(page.locator("#session-ended")).to_be_hidden()
    expect(page.locator("#unsaved")).to_contain_text("Not signed. Your session had ended.")

    page.locator("#impression").fill("Not for the next reader")
    end_sessions(gateway)
    second = visit("/", gateway.token("reader", name="Dr Second"))
    for tab in (second, page, worklist):
        expect(tab.locator("#caller")).to_have_text("Dr Second")
    expect(worklist.get_by_label("Search")).to_have_value("")
    expect(page.locator("#impression")).to_have_value("Half a thought")
    assert stores.report_of(gateway.store, uid).verification is None


def test_no_slip_of_the_mouse_or_keys_changes_an_answer(gateway, visit, uid):
    gateway.as_role("reader").put(path(uid, "signs"), json={"conclusion": 1}).raise_for_status()
    page = visit(f"/studies/{uid}")
    answer(page, "halo", "Yes").dblclick()
    page.get_by_text("Five levels").click()
    page.get_by_role("button", name="1 Normal").click()
    for key in ("ArrowDown", "End", "p"):
        page.locator("[data-name=distribution] select").press(key)
    field = saturation(page)
    enter(field, "9o")
    expect(page.locator("#unsaved")).to_contain_text("Give a number from")
    enter(field, "90,5")
    field.press("ArrowUp")
    field.hover()
    page.mouse.wheel(0, 100)
    page.locator("#sign").click()
    expect(page.get_by_role("dialog")).to_contain_text("normal, but the report also gives 366 ml")
    assert (
        page.locator("dialog pre").text_content() == gateway.http.get(path(uid, "report.txt")).text
    )
    reader = stores.report_of(gateway.store, uid).reader
    assert (reader.signs, reader.conclusion) == ({"halo": True}, 1)
    assert reader.clinical == {"oxygen_saturation": 90.5}
    page.keyboard.press("Escape")
    answer(page, "halo", "Withdraw Halo sign").click()
    wait_until(lambda: not stores.report_of(gateway.store, uid).reader.signs.get("halo"))


def test_a_reader_works_through_the_list_on_a_tablet_and_by_keyboard(gateway, visit):
    page = visit("/")
    page.set_viewport_size({"width": 768, "height": 1024})
    expect(page.locator("#empty")).to_contain_text("AE title LOBEWISE, on port")
    urgent = reported(gateway.store, PatientID="1", RequestedProcedurePriority="STAT")
    routine, taken = (reported(gateway.store, PatientID=each) for each in "23")
    gateway.as_role("reader", name="Dr Busy").put(path(taken, "presence"))
    refresh(page)
    expect(page.locator("#studies tr").nth(1)).to_contain_text("Open: Dr Busy")
    assert page.locator(".card.flush").evaluate("(card) => card.scrollWidth <= card.clientWidth")
    page.keyboard.press("ArrowDown")
    reported(gateway.store, PatientID="4", RequestedProcedurePriority="STAT")
    refresh(page)
    expect(page.locator("#studies tr")).to_have_count(4)
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{gateway.url}/studies/{urgent}")
    page.go_back()
    expect(page.locator(f"#studies a[href$='{urgent}']")).to_be_focused()

    page.goto(f"{gateway.url}/studies/{routine}")
    page.get_by_role("button", name="Insert the findings").click()
    page.keyboard.press("Alt+n")
    page.get_by_role("dialog").get_by_role("button", name="Sign", exact=True).press("Enter")
    expect(page).not_to_have_url(f"{gateway.url}/studies/{routine}")
    expect(page.locator("#banner")).to_contain_text("Urgent")
    report = stores.report_of(gateway.store, routine)
    assert (report.verification.name, report.impression) == ("admin", report.findings_text)


def test_the_worklist_keeps_its_page(gateway, visit):
    first, _ = (reported(gateway.store, PatientID=each) for each in "12")
    page = visit("/")
    page.route("**/studies?*", lambda asked: asked.continue_(url=f"{asked.request.url}&limit=1"))
    page.get_by_role("button", name="Next").click()
    link = page.locator(f"#studies a[href$='{first}']")
    link.click()
    page.get_by_role("link", name="Worklist").click()
    expect(link).to_be_focused()
    expect(page.get_by_role("button", name="Previous")).to_be_visible()
