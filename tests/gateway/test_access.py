import logging
import re
import ssl
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from sqlalchemy import update

from lobewise.errors import DeclinedError
from lobewise_gateway.server import Server, listen
from lobewise_services.access.bootstrap import ensure_api_token, token_file
from lobewise_services.access.tokens import revoke_token
from lobewise_services.settings import Settings
from lobewise_services.store.tables import BrowserSession, Delivery, now
from tests.support import stores
from tests.support.gateway import TOKEN, Gateway, path, reported
from tests.support.peers import make_certificate

STUDY = "/api/v1/studies/{study_uid}"
AT_A_POINT = {("DELETE", f"{STUDY}/lesions"), ("GET", f"{STUDY}/view/lesion")}
READER_ONLY = {
    "signs",
    "clinical",
    "lesions",
    "check",
    "edits",
    "restore",
    "outcome",
    "verify",
    "unconfirmed",
    "comparison",
    "{prior_uid}",
    "impression",
}


def operations(gateway) -> list[tuple[str, str]]:
    paths = gateway.http.get("/openapi.json").json()["paths"]
    return [(method.upper(), route) for route, methods in paths.items() for method in methods]


def ask(client, method: str, route: str, uid="1.2.3", delivery_id=10**9) -> httpx.Response:
    others = {"plane": "axial", "index": 0, "details_id": 1, "prior_uid": "1.2", "fit_id": 10**9}
    others["model_id"] = "combined-000000000000"
    address = route.format(study_uid=uid, delivery_id=delivery_id, **others)
    params = {"x": 0, "y": 0, "z": 0} if (method, route) in AT_A_POINT else {}
    params |= {"version": 1} if route.endswith("restore") else {}
    return client.request(method, address, params=params, json={"outcome": "x"})


def roles_for(method: str, route: str) -> set[str]:
    last = route.rsplit("/", 1)[1]
    if route.split("/")[3:4] in (["models"], ["fits"], ["outcomes"]):
        return {"scientist", "operator"}
    if last in READER_ONLY:
        return {"reader"}
    if last in ("retry", "queue", "audit", "replay", "{details_id}") or (method, route) == (
        "DELETE",
        STUDY,
    ):
        return {"operator"}
    if route.startswith("/dicomweb"):
        return {"sender", "operator"}
    return {"metrics", "operator"} if route == "/metrics" else {"reader", "operator"}


def test_every_route_but_the_probes_needs_a_token(gateway):
    for client in (gateway.client(), gateway.client("wrong")):
        for method, route in [*operations(gateway), ("GET", "/openapi.json")]:
            answer = ask(client, method, route)
            assert (answer.status_code == 401) != (route in ("/healthz", "/readyz")), route
    assert answer.headers["www-authenticate"] == "Bearer"
    assert answer.headers["content-type"] == "application/problem+json"


@pytest.mark.parametrize("role", ["reader", "operator", "scientist", "metrics", "sender"])
def test_a_role_opens_its_own_routes_only(gateway, role):
    client = gateway.as_role(role)
    for method, route in operations(gateway):
        if route not in ("/healthz", "/readyz"):
            refused = ask(client, method, route).status_code == 403
            assert refused != (role in roles_for(method, route)), (method, route)


def test_every_route_refuses_a_parameter_that_it_does_not_know(gateway):
    client = gateway.client(TOKEN, params={"acession": "A1"})
    for method, route in operations(gateway):
        if route not in ("/healthz", "/readyz"):
            answer = ask(client, method, route)
            assert (answer.status_code, "'acession'" in answer.text) == (400, True), route


def test_another_sites_study_is_like_one_that_does_not_exist(any_gateway):
    store = any_gateway.store
    own, foreign = reported(store, "north"), reported(store, "south", forms=True)
    client = any_gateway.as_role("reader", "operator", site="north")
    (delivery,) = stores.rows(store, Delivery, foreign)
    for method, route in operations(any_gateway):
        if route.startswith(("/api/v1/studies/", "/api/v1/deliveries/")):
            answer = ask(client, method, route, foreign, delivery.id)
            assert answer.status_code == 404, route
            assert answer.content == ask(client, method, route).content
    any_gateway.http.get(path(foreign))
    client.get(path(own))
    for address in ("/api/v1/studies", "/api/v1/changes", "/api/v1/audit"):
        text = client.get(address).text
        assert own in text
        assert foreign not in text
    assert client.get("/api/v1/studies?site=south").status_code == 404
    queue = client.get("/api/v1/queue").json()
    assert queue["studies"]["reported"] == queue["destinations"][0]["deliveries"]["pending"] == 1
    assert sum(hour["reported"] for hour in queue["throughput"]) == 1
    assert client.get("/metrics").status_code == 403


def test_the_trail_says_who_saw_or_changed_a_study(any_gateway):
    uid = reported(any_gateway.store, AccessionNumber="A7")
    reader = any_gateway.as_role("reader", name="Dr Seen")
    reader.get("/api/v1/studies?accession_number=A7")
    reader.get(path(uid, "report"))
    reader.put(path(uid, "signs"), json={"halo": True})
    reader.post(path(uid, "verify"))
    params = {"study_uid": uid, "limit": 3}
    page = any_gateway.http.get("/api/v1/audit", params=params).json()
    rest = any_gateway.http.get("/api/v1/audit", params=params | {"cursor": page["next"]}).json()
    assert [(each["actor"], each["action"]) for each in page["items"] + rest["items"]] == [
        ("Dr Seen", "signed (version 3)"),
        ("Dr Seen", "gave signs (version 2)"),
        ("Dr Seen", "saw report version 1"),
        ("Dr Seen", "found by search"),
    ]


def test_polling_does_not_flood_the_trail(gateway):
    uid = reported(gateway.store)
    for _ in range(10):
        gateway.http.get(path(uid, "report"))
    trail = gateway.http.get("/api/v1/audit", params={"study_uid": uid}).json()["items"]
    assert len(trail) in (1, 2)


def sign_in(gateway, token: str, **headers) -> tuple[httpx.Client, str]:
    browser = gateway.client()
    answer = browser.post("/session", headers={"Authorization": f"Bearer {token}"} | headers)
    return browser, answer.raise_for_status().headers["set-cookie"]


def csrf_of(browser) -> dict:
    return {"X-CSRF-Token": re.search('csrf-token" content="(.+?)"', browser.get("/").text)[1]}


def test_a_cookie_reads_but_changes_only_with_its_own_csrf_token(gateway):
    uid, token = reported(gateway.store), gateway.token("reader")
    (browser, cookie), (other, _) = sign_in(gateway, token), sign_in(gateway, token)
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert token not in cookie
    assert browser.get(path(uid, "report")).status_code == 200
    assert browser.post(path(uid, "verify")).status_code == 403
    assert browser.post(path(uid, "verify"), headers=csrf_of(other)).status_code == 403
    assert browser.post(path(uid, "verify"), headers=csrf_of(browser)).status_code == 200
    assert browser.post("/session", headers=csrf_of(browser)).status_code == 401


@pytest.mark.parametrize("ending", ["signed out", "revoked", "expired"])
def test_a_session_ends(gateway, ending):
    browser, _ = sign_in(gateway, gateway.token("reader", name=ending))
    copy = gateway.client(cookies=dict(browser.cookies))
    assert copy.get("/api/v1/studies").status_code == 200
    if ending == "signed out":
        browser.delete("/session", headers=csrf_of(browser))
    elif ending == "revoked":
        revoke_token(gateway.store, ending)
    else:
        with gateway.store.write() as session:
            session.execute(update(BrowserSession).values(expires_at=now()))
    assert copy.get("/api/v1/studies").status_code == 401
    assert copy.get("/queue").headers["location"] == "/sign-in?next=%2Fqueue"


def test_behind_a_tls_proxy_the_cookie_is_secure(gateway):
    assert "Secure" not in sign_in(gateway, TOKEN)[1]
    assert "Secure" in sign_in(gateway, TOKEN, **{"X-Forwarded-Proto": "https"})[1]
    assert "Secure" in sign_in(gateway, TOKEN, Origin="https://lobewise.example")[1]


def test_https_by_setting(tmp_path):
    certificate, key = make_certificate(tmp_path, "gateway")
    with Gateway(tmp_path, http_tls_cert_file=certificate, http_tls_key_file=key) as gateway:
        client = gateway.client(TOKEN, verify=ssl.create_default_context(cafile=certificate))
        assert "Secure" in client.post("/session").headers["set-cookie"]
        with pytest.raises(DeclinedError, match="cannot listen"):
            listen(gateway.settings)
    with pytest.raises(DeclinedError, match="certificate"):
        Server(Settings(data_dir=tmp_path / "data", http_tls_cert_file=key))


def test_the_first_start_makes_one_private_token(tmp_path):
    settings = Settings(data_dir=tmp_path / "data")
    with ThreadPoolExecutor(4) as pool:
        (token,) = set(pool.map(ensure_api_token, [settings] * 4))
    assert stat.S_IMODE(token_file(settings).stat().st_mode) == 0o600
    assert token != ensure_api_token(Settings(data_dir=tmp_path / "other"))
    with Gateway(tmp_path, api_token=None) as gateway:
        assert gateway.client(token).get("/api/v1/queue").status_code == 200
        assert gateway.settings.http_host == "127.0.0.1"


def test_logs_and_metrics_hold_route_templates_only(gateway, caplog):
    caplog.set_level(logging.DEBUG, "lobewise")
    uid = reported(gateway.store, PatientID="SECRET")
    for address in ("/api/v1/studies?patient_id=SECRET", path(uid, "report"), "/SECRET"):
        gateway.http.get(address)
    metrics = gateway.http.get("/metrics").text
    ours = [vars(record) for record in caplog.records if record.name != "httpx"]
    assert f"{STUDY}/report" in [record.get("route") for record in ours]
    assert f'route="{STUDY}/report"' in metrics
    assert not re.search(f"SECRET|{re.escape(uid)}|{TOKEN}", f"{ours} {metrics}")


def test_the_gateway_never_imports_torch_or_numba(gateway, tmp_path):
    """Not even after drawing each form and reading a mask, which import on first use."""
    uid = reported(gateway.store, forms=True)
    script = f"""
import sys
from fastapi.testclient import TestClient
from lobewise_gateway.server import create_app
from lobewise_services.settings import Settings

app = create_app(Settings(data_dir={str(gateway.store.root)!r}, api_token="t"))
http = TestClient(app, base_url="http://gateway{path(uid)}")
http.headers["Authorization"] = "Bearer t"
http.put("/signs", json={{"halo": True}}).raise_for_status()
for name in ("report.pdf", "sr.dcm", "seg.dcm"):
    content = http.get(name).raise_for_status().content
assert http.put("/lesions", content=b"\\x1f\\x8b").status_code == 422
http.put("/lesions", content=content).raise_for_status()
print(sorted({{"torch", "numba"}} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "[]", result.stderr
