import pytest
from playwright.sync_api import sync_playwright

from tests.support.environment import program
from tests.support.gateway import TOKEN, Gateway
from tests.support.servers import Postgres

# Nothing delivers in these tests, so nothing connects to it.
ARCHIVE = {"name": "archive", "kind": "dicom", "site": "*", "ae_title": "X"}
DESTINATIONS = [ARCHIVE | {"host": "127.0.0.1", "port": 104}]


@pytest.fixture(scope="session")
def on_sqlite(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("gateway"), destinations=DESTINATIONS) as gateway:
        yield gateway


@pytest.fixture(scope="session")
def on_postgresql(tmp_path_factory):
    with Postgres() as server:
        settings = {"database_url": server.new_database(), "destinations": DESTINATIONS}
        with Gateway(tmp_path_factory.mktemp("gateway"), **settings) as gateway:
            yield gateway


@pytest.fixture
def gateway(on_sqlite):
    """A gateway with no studies. Tokens, totals and the audit trail last between tests."""
    yield on_sqlite
    on_sqlite.erase_all()


@pytest.fixture(params=["on_sqlite", "on_postgresql"])
def any_gateway(request):
    """For behaviour that rests on the database's dialect."""
    gateway = request.getfixturevalue(request.param)
    yield gateway
    gateway.erase_all()


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, gateway):
    """Open an address, signing in on the way. Any script error or foreign request fails."""
    context, faults = browser.new_context(viewport={"width": 1500, "height": 900}), []
    context.on("weberror", lambda error: faults.append(error.error.stack))
    context.on("request", lambda sent: sent.url.startswith(gateway.url) or faults.append(sent.url))
    context.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))

    def open_page(address: str, token: str = TOKEN):
        page = context.new_page()
        page.goto(gateway.url + address)
        page.get_by_label("Your access token").fill(token)
        page.keyboard.press("Enter")
        return page

    yield open_page
    context.close()
    assert not faults
