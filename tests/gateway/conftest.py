import pytest

from tests.support.gateway import Gateway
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
