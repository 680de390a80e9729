"""An OpenID Connect provider on loopback, which signs in whoever `claims` describes."""

import json
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import uuid4

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT, SECRET = "lobewise", "a-secret-of-these-tests"


class Provider(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.published = self.key = RSAKey.generate_key(2048, auto_kid=True)
        self.claims, self.codes = {}, {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        address, url = urlsplit(self.path), self.server.url
        if address.path == "/authorize":
            asked, code = dict(parse_qsl(address.query)), uuid4().hex
            self.server.codes[code] = asked
            back = urlencode({"code": code, "state": asked["state"]})
            self.reply(303, {}, f"{asked['redirect_uri']}?{back}")
        elif address.path == "/jwks":
            self.reply(200, {"keys": [self.server.published.as_dict(private=False)]})
        else:
            ends = {"authorization_endpoint": "authorize", "token_endpoint": "token"}
            ends = {name: f"{url}/{end}" for name, end in (ends | {"jwks_uri": "jwks"}).items()}
            self.reply(200, ends | {"issuer": url})

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked = self.server.codes.pop(form["code"], {})
        proof = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        client = f"Basic {b64encode(f'{CLIENT}:{SECRET}'.encode()).decode()}"
        if (asked.get("code_challenge"), self.headers["Authorization"]) != (proof.decode(), client):
            return self.reply(400, {"error": "invalid_grant"})
        now, key = int(time.time()), self.server.key
        claims = {"iss": self.server.url, "aud": CLIENT, "sub": "u1", "iat": now, "exp": now + 60}
        claims |= {"nonce": asked["nonce"]} | self.server.claims
        token = jwt.encode({"alg": "RS256", "kid": self.server.published.kid}, claims, key)
        return self.reply(200, {"access_token": "a", "token_type": "Bearer", "id_token": token})

    def reply(self, status: int, body: dict, location: str | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if location:
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_) -> None:
        pass
