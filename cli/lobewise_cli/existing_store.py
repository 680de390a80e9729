"""Reach a service's store from a command, without creating one for a mistyped folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lobewise.errors import DeclinedError

if TYPE_CHECKING:
    from lobewise_services.store.database import Store

DataDir = Annotated[Path | None, typer.Option(help="The service's data folder.")]


def open_existing_store(data_dir: Path | None) -> "Store":
    from lobewise_services.settings import load_settings
    from lobewise_services.store.database import Store

    settings = load_settings(data_dir=data_dir)
    if not (settings.data_dir.expanduser() / "spool").is_dir():
        raise DeclinedError(f"{settings.data_dir} is no service's data folder; give --data-dir")
    return Store(settings)
