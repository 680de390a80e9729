from contextlib import closing

import pytest
from typer.testing import CliRunner

from lobewise.errors import DeclinedError
from lobewise_cli.main import app
from lobewise_services.access.tokens import digest, identify
from tests.support.stores import open_store


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path)) as store:
        yield store


def token(store, *arguments: str) -> str:
    command = ["token", *arguments, "--data-dir", str(store.root)]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout.strip()


def holder(store, secret: str):
    with store.read() as session:
        return identify(session, digest(secret), admin_hash="")


def test_a_token_is_shown_once_stored_hashed_and_can_be_revoked_and_replaced(store):
    options = ["--role", "reader", "--role", "OPERATOR", "--site", "north"]
    secret = token(store, "create", "Dr [bold]Ødegård", *options)
    who = holder(store, secret)
    assert (who.name, who.roles, who.site) == ("Dr [bold]Ødegård", {"reader", "operator"}, "north")
    assert not any(secret.encode() in file.read_bytes() for file in store.root.glob("*.sqlite*"))
    listing = token(store, "list")
    assert who.name in listing
    assert secret not in listing

    with pytest.raises(DeclinedError, match="already has a token"):
        token(store, "create", who.name, *options)
    token(store, "revoke", who.name)
    assert holder(store, secret) is None
    replacement = token(store, "create", who.name, "--role", "reader")
    assert (holder(store, secret), holder(store, replacement).site) == (None, None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["create", "Admin", "--role", "reader"], "reserved"),
        (["create", "a\nb", "--role", "reader"], "bytes of text"),
        (["create", "x" * 65, "--role", "reader"], "bytes of text"),
        (["create", "x", "--role", "reader", "--site", ""], "site is empty"),
        (["create", "x", "--role", "metrics", "--site", "north"], "every site"),
        (["revoke", "nobody"], "no token"),
    ],
)
def test_a_bad_request_names_its_cause(store, arguments, cause):
    with pytest.raises(DeclinedError, match=cause):
        token(store, *arguments)
