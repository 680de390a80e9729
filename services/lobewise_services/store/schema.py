"""Bring the database up to the newest Alembic revision."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, Engine, func, select

from lobewise.errors import DeclinedError
from lobewise_services.store.files import locked

ADVISORY_LOCK = 0x10BE


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "lobewise_services.store:migrations")
    return config


def upgrade_schema(engine: Engine, lock_file: Path) -> None:
    """Every role does this as it starts, so they take turns."""
    # SQLite does not wait for its own lock while it switches a new database to WAL.
    with locked(lock_file), engine.begin() as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(ADVISORY_LOCK)))
        try:
            command.upgrade(alembic_config(connection), "head")
        except CommandError as error:
            raise DeclinedError(f"the database belongs to a later release: {error}") from None
