"""Signing in at an OpenID Connect provider."""

import pytest
from joserfc.jwk import RSAKey
from playwright.sync_api import expect

from lobewise.errors import DeclinedError
from lobewise_services.settings import load_settings
from tests.support import stores
from tests.support.environment import free_port
from tests.support.gateway import Gateway, path, reported
from tests.support.provider import CLIENT, SECRET, Provider

READER = {"name": "Dr Núñez", "realm": {"groups": ["staff", "radiology"]}, "site": "north"}
OIDC = {
    "client_id": CLIENT,
    "client_secret": SECRET,
    "roles_claim": "realm.groups",
    "roles": {"reader": ["radiology"], "operator": ["pacs"]},
    "site_claim": "site",
}


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def gateway(provider, tmp_path_factory):
    port = free_port()
    oidc = OIDC | {"issuer": provider.url, "public_url": f"http://127.0.0.1:{port}"}
    with Gateway(tmp_path_factory.mktemp("gateway"), http_port=port, oidc=oidc) as gateway:
        yield gateway


def test_a_reader_signs_a_report_with_the_name_role_and_site_of_the_claims(
    gateway, provider, browser
):
    own, foreign = reported(gateway.store, "north"), reported(gateway.store, "south")
    provider.claims = READER
    with browser.new_context(base_url=gateway.url) as context:
        page = context.new_page()
        page.goto(f"/studies/{own}")
        page.get_by_role("link", name="Sign in with your hospital account").click()
        page.locator("#sign").click()
        page.get_by_role("dialog").get_by_role("button", name="Sign", exact=True).click()
        expect(page.locator("#banner")).to_contain_text("Verified", timeout=30_000)
        assert stores.report_of(gateway.store, own).verification.name == "Dr Núñez"
        assert page.request.get(path(foreign)).status == 404
        assert page.request.get("/api/v1/queue").status == 403
        (cookie,) = context.cookies()
        assert gateway.client(cookie["value"]).get(path(own)).status_code == 401
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("/sign-in")
    assert (
        gateway.client(cookies={cookie["name"]: cookie["value"]}).get(path(own)).status_code == 401
    )
    assert gateway.as_role("reader").get(path(own)).status_code == 200


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"realm": {"groups": ["staff"]}}, "gives a role"),
        ({"site": None}, "must name one site"),
        ({"site": ["north", "south"]}, "must name one site"),
        ({"name": " "}, "no name"),
        ({"name": "Admin"}, "reserved"),
        ({"iss": "another"}, "not accepted"),
        ({"aud": "another", "azp": CLIENT}, "not accepted"),
        ({"nonce": "another"}, "not accepted"),
        ({"exp": 1}, "not accepted"),
    ],
)
def test_claims_that_do_not_fit_are_refused_with_the_cause(gateway, provider, claims, cause):
    provider.claims, client = READER | claims, gateway.client(follow_redirects=True)
    assert cause in client.get("/sign-in/provider").text
    assert client.get("/api/v1/studies").status_code == 401


def test_only_the_providers_key_and_the_browser_that_began_count(gateway, provider, monkeypatch):
    provider.claims, client = READER, gateway.client()
    back = client.get(client.get("/sign-in/provider").headers["location"]).headers["location"]
    other = gateway.client()
    other.get("/sign-in/provider")
    for stranger in (gateway.client(), other):
        assert "began in another tab" in stranger.get(back).text
    assert client.get(back).headers["location"] == "/"
    monkeypatch.setattr(provider, "key", RSAKey.generate_key(2048))
    assert "not accepted" in gateway.client(follow_redirects=True).get("/sign-in/provider").text


def test_a_service_with_sites_needs_the_claim_that_names_one():
    oidc = OIDC | {"issuer": "http://127.0.0.1:1", "public_url": "http://127.0.0.1:2"}
    callers = [{"ae_title": site, "address": "127.0.0.1", "site": site} for site in "NS"]
    with pytest.raises(DeclinedError, match="site_claim"):
        load_settings(oidc=oidc | {"site_claim": None}, callers=callers)


def test_sites_that_only_tokens_name_need_that_claim_too(provider, tmp_path):
    port, provider.claims = free_port(), READER
    oidc = OIDC | {"issuer": provider.url, "public_url": f"http://127.0.0.1:{port}"}
    with Gateway(tmp_path, http_port=port, oidc=oidc | {"site_claim": None}) as gateway:
        for site, status in (("north", 200), ("south", 401)):
            gateway.token("reader", site=site)
            client = gateway.client(follow_redirects=True)
            page = client.get("/sign-in/provider")
            assert client.get("/api/v1/studies").status_code == status
        assert "site_claim" in page.text
