"""The token that has every role: from the settings, or made on the first start."""

import secrets
from pathlib import Path
from tempfile import NamedTemporaryFile

from lobewise_services.settings import Settings
from lobewise_services.store.database import make_private_folder
from lobewise_services.store.files import flush, locked


def new_secret() -> str:
    """256 random bits. The prefix lets secret scanners find a leaked one."""
    return f"lw_{secrets.token_urlsafe(32)}"


def token_file(settings: Settings) -> Path:
    return settings.data_dir.expanduser().absolute() / "api-token"


def ensure_api_token(settings: Settings) -> str:
    """The token. Processes that start together on one data folder get the same one."""
    if settings.api_token is not None:
        return settings.api_token.get_secret_value().strip()
    path = token_file(settings)
    make_private_folder(path.parent)
    with locked(path.with_suffix(".lock")):
        if not path.exists() or not path.read_text().strip():
            with NamedTemporaryFile("w", dir=path.parent, delete=False) as private:
                private.write(f"{new_secret()}\n")
            flush(Path(private.name))
            Path(private.name).replace(path)
        return path.read_text().strip()
