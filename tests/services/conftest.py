import pytest

from tests.support.servers import Postgres
from tests.support.stores import open_store


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def make_store(tmp_path):
    """Opens stores on one data folder. Keywords are settings."""
    stores = []

    def make(**settings):
        stores.append(open_store(tmp_path, **settings))
        return stores[-1]

    yield make
    for store in stores:
        store.close()


@pytest.fixture
def store(make_store):
    return make_store()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    on_postgres = request.param == "postgresql"
    return request.getfixturevalue("postgres").new_database() if on_postgres else None


@pytest.fixture
def any_store(make_store, database_url):
    """For behaviour that rests on the database's locks or its dialect."""
    return make_store(database_url=database_url)
