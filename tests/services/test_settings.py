import re

import pytest

from lobewise.errors import DeclinedError
from lobewise_services.settings import Settings, load_settings
from tests.support.environment import ROOT

NORTH_CALLER = '[[callers]]\nae_title = "PACS"\naddress = "192.0.2.1"\nsite = "north"'


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(text: str) -> None:
        (tmp_path / "lobewise.toml").write_text(text)
        monkeypatch.setenv("LOBEWISE_CONFIG", str(tmp_path / "lobewise.toml"))

    return write


def test_both_ports_are_on_loopback_and_there_is_no_default_token():
    settings = load_settings()
    assert (settings.dicom_host, settings.http_host) == ("127.0.0.1", "127.0.0.1")
    assert settings.api_token is None


def test_options_beat_variables_which_beat_the_file(configure, monkeypatch):
    configure("dicom_port = 1\nhttp_port = 1\nquiet_s = 1\n")
    monkeypatch.setenv("LOBEWISE_DICOM_PORT", "2")
    monkeypatch.setenv("LOBEWISE_HTTP_PORT", "2")
    monkeypatch.setenv("LOBEWISE_QUIET_S", "")
    settings = load_settings(dicom_port=3, http_port=None)
    assert (settings.dicom_port, settings.http_port, settings.quiet_s) == (3, 2, 1)


HOOK = '[[destinations]]\nkind = "webhook"\nname = "a"\nurl = "http://127.0.0.1"\n'


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("quiet_seconds = 3", "quiet_seconds"),
        ("quiet_s = ", "line 1"),
        ('ae_title = "A TITLE THAT IS TOO LONG"', "ae_title"),
        (HOOK + 'site = "*"\nsecret = "hunter2"', "secret"),
        (HOOK + 'secret = "hunter2 hunter2 hunter2"\n' + NORTH_CALLER, "needs a site"),
        ((HOOK + 'site = "*"\nsecret = "hunter2 hunter2 hunter2"\n') * 2, "same name"),
        ('[[callers]]\nae_title = "PACS"\naddress = "pacs"', "callers.0.address"),
        (f'dicom_tls_client_ca_file = "{__file__}"', "dicom_tls_cert_file"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_shown(configure, text, named):
    configure(text + "\n")
    with pytest.raises(DeclinedError, match=named) as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


def test_a_missing_file_is_not_ignored(monkeypatch, tmp_path):
    monkeypatch.setenv("LOBEWISE_CONFIG", str(tmp_path / "missing.toml"))
    with pytest.raises(DeclinedError, match="not a file"):
        load_settings()


def test_the_manual_lists_every_setting_and_its_example_loads(configure):
    manual = (ROOT / "docs" / "operations.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in manual] == []
    configure(
        "\n".join(re.findall(r"```toml\n(.*?)```", (ROOT / "docs/dicom.md").read_text(), re.S))
    )
    assert {each.kind for each in load_settings().destinations} == {"dicom", "stow", "webhook"}
