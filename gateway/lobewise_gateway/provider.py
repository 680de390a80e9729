"""The hospital's OpenID Connect provider: the code flow with PKCE, as Authlib runs it."""

import ssl
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError
from pydantic import BaseModel

from lobewise.errors import DeclinedError
from lobewise_services.settings import Oidc

CALLBACK = "/sign-in/callback"
FAULTS = (AuthlibBaseError, JoseError, httpx2.HTTPError, KeyError, ValueError)


class Attempt(BaseModel):
    """What the browser keeps while it is at the provider, so that any gateway can finish."""

    state: str
    nonce: str
    code_verifier: str
    next: str


class Provider:
    def __init__(self, oidc: Oidc) -> None:
        self.settings = oidc
        self._callback = str(oidc.public_url).rstrip("/") + CALLBACK
        self._client = OAuth().register(
            "provider",
            client_id=oidc.client_id,
            client_secret=oidc.client_secret.get_secret_value(),
            server_metadata_url=f"{oidc.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *oidc.scopes])),
                "code_challenge_method": "S256",
                "verify": ssl.create_default_context(cafile=oidc.ca_file),
                "timeout": 15,
            },
        )

    async def begin(self, next_page: str) -> tuple[str, Attempt]:
        """Where to send the browser."""
        prompt = {"prompt": "login"} if self.settings.always_ask else {}
        try:
            begun = await self._client.create_authorization_url(self._callback, **prompt)
        except FAULTS as error:
            raise _failure(error) from error
        return begun["url"], Attempt(**begun, next=next_page)

    async def finish(self, attempt: Attempt, code: str) -> dict[str, Any]:
        """The claims of an ID token that the provider signed, for this client and this attempt."""
        expected: dict[str, Any] = {
            "iss": {"essential": True, "values": [self.settings.issuer]},
            "aud": {"essential": True, "values": [self.settings.client_id]},
        }
        try:
            token = await self._client.fetch_access_token(
                self._callback, code=code, code_verifier=attempt.code_verifier
            )
            claims = await self._client.parse_id_token(token, attempt.nonce, expected)
        except FAULTS as error:
            raise _failure(error) from error
        if claims is None:
            raise DeclinedError("the provider gave no ID token")
        return dict(claims)


def _failure(error: Exception) -> DeclinedError:
    if isinstance(error, httpx2.HTTPError):
        return DeclinedError(f"the provider cannot be reached ({type(error).__name__})")
    return DeclinedError(f"the provider's answer was not accepted ({error})")
