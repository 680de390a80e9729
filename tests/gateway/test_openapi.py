import socket
import subprocess
import sys

import pytest

from lobewise_services.store.view import save_view
from lobewise_services.studies.forms import view_folder
from tests.support.chests import Chest
from tests.support.environment import ROOT
from tests.support.gateway import TOKEN, reported

CONFIG = ROOT / "tests" / "gateway" / "schemathesis.toml"


def test_the_api_does_what_its_openapi_document_says(gateway, tmp_path):
    store = gateway.store
    uids = {"STUDY_UID": reported(store, forms=True), "DOOMED": reported(store)}
    save_view(view_folder(store, uids["STUDY_UID"]), Chest().ball((50, 0, 40), 9).segmentation())
    command = ["--config-file", CONFIG, "run", f"{gateway.url}/openapi.json"]
    result = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", *command],
        env=uids | {"TOKEN": TOKEN},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_an_endless_header_is_cut_short(gateway):
    with socket.create_connection(("127.0.0.1", gateway.settings.http_port)) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX-Long: ")
        with pytest.raises(ConnectionError):
            connection.sendall(b"x" * 2**26)
    assert gateway.http.get("/healthz").status_code == 200


def test_errors_outside_any_route_are_problems_too(gateway):
    for answer, status in [
        (gateway.http.get("/api/v2/studies"), 404),
        (gateway.http.get("/static/missing.js"), 404),
        (gateway.http.patch("/api/v1/studies"), 405),
        (gateway.http.get("/api/v1/studies/..%2F..%2Fapi-token"), 404),
        (gateway.http.get("/api/v1/studies/<b>"), 400),
        (gateway.http.get("/api/v1/studies/1.2/report?wait=nan"), 400),
        (gateway.http.get("/api/v1/studies?patient_id=%00"), 400),
    ]:
        assert answer.headers["content-type"] == "application/problem+json"
        assert answer.json()["status"] == answer.status_code == status
