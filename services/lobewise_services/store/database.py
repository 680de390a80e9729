"""Open the database and the data folder."""

import errno
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.orm import Session

from lobewise.errors import DeclinedError
from lobewise_services.settings import Settings
from lobewise_services.store.files import StudyFolder, check_layout, make_folder
from lobewise_services.store.schema import upgrade_schema
from lobewise_services.store.tables import Base

MEGABYTE = 2**20
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Store:
    """One process's way to the database and the files. Threads may share it.

    Opening it creates what is missing and brings the schema up to date.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.root = settings.data_dir.expanduser().absolute()
        self.spool = self.root / "spool"
        make_private_folder(self.root)
        check_layout(self.root)
        make_folder(self.spool)
        self.engine = open_engine(database_url(settings, self.root))
        self._writer = self.engine.execution_options(writes=True)
        upgrade_schema(self._writer, self.root / "schema.lock")

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, flushed to disk on leaving. Its rows stay readable afterwards.

        SQLite has one writer at a time, so do no slow work inside, and never nest two.
        """
        with Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def folder(self, name: str) -> StudyFolder:
        """The files of the study whose `folder` column is `name`."""
        return StudyFolder(self.root / "studies" / name[:2] / name)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def is_outage(self, error: Exception) -> bool:
        """Whether a fault is the disk's or the database's, so that waiting may mend it."""
        no_room = isinstance(error, OSError) and error.errno in NO_ROOM
        # Some libraries report a full disk as anything at all.
        return no_room or isinstance(error, OperationalError) or self.free_bytes() < MEGABYTE

    def close(self) -> None:
        self.engine.dispose()


def make_private_folder(path: Path) -> None:
    try:
        make_folder(path)
        if path.stat().st_mode & 0o077:
            path.chmod(0o700)
    except OSError as error:
        raise DeclinedError(f"{path} cannot be the data folder: {error.strerror}") from None
    if not os.access(path, os.W_OK):
        raise DeclinedError(f"the data folder {path} is not writable")


def database_url(settings: Settings, root: Path) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(root / "lobewise.sqlite"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        raise DeclinedError("LOBEWISE_DATABASE_URL is not a URL") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise DeclinedError("LOBEWISE_DATABASE_URL must name PostgreSQL or SQLite")
    return url


def open_engine(url: URL) -> Engine:
    # Parameters hold patient details, and would otherwise be part of each error's message.
    shared: dict[str, Any] = {"hide_parameters": True, "max_overflow": 15}
    if url.get_backend_name() == "postgresql":
        return create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 5}, **shared)
    engine = create_engine(url, connect_args={"timeout": 30}, **shared)
    event.listen(engine, "connect", configure_sqlite)
    event.listen(engine, "begin", begin_sqlite)
    return engine


def configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `begin_sqlite` begins transactions, not the driver.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def begin_sqlite(connection: Connection) -> None:
    # A transaction that reads first and writes later fails at once if another has written
    # meanwhile. Taking the write lock at the start makes it wait its turn instead.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")


def insert_into(session: Session, table: type[Base]) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    dialect = sqlite if session.get_bind().dialect.name == "sqlite" else postgresql
    return dialect.insert(table)
