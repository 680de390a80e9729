from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from lobewise.errors import DeclinedError
from lobewise_services.store.tables import Base


def test_the_migrations_build_exactly_the_tables(any_store):
    with any_store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_roles_may_start_together_on_an_empty_database(make_store, database_url):
    with ThreadPoolExecutor(4) as pool:
        stores = list(pool.map(lambda _: make_store(database_url=database_url), range(4)))
    with stores[0].read() as session:
        assert session.scalar(text("SELECT count(*) FROM alembic_version")) == 1


def test_a_later_releases_database_is_refused(make_store):
    with make_store().write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(DeclinedError, match="later release"):
        make_store()


def test_an_open_data_folder_is_made_private(make_store, tmp_path):
    (tmp_path / "data").mkdir(mode=0o755)
    assert make_store().root.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("url", ["nonsense", "mysql://user:hunter2@127.0.0.1/db"])
def test_an_unusable_database_url_is_refused_without_its_password(make_store, url):
    with pytest.raises(DeclinedError, match="LOBEWISE_DATABASE_URL") as raised:
        make_store(database_url=url)
    assert "hunter2" not in str(raised.value)


def test_a_later_releases_data_folder_is_refused(make_store):
    marker = make_store().root / "layout-version"
    assert marker.read_text() == "1\n"
    marker.write_text("2\n")
    with pytest.raises(DeclinedError, match="later release: layout 2"):
        make_store()
