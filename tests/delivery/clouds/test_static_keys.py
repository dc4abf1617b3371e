"""Flux's long-lived keys for the key services, against the stand-in for the clouds."""

import asyncio
import base64
import json
from datetime import UTC, datetime

import pytest
import yaml
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.clouds import GUID, KEYS, Clouds, serving
from tests.support.rendering import rendering
from tests.support.sops import encrypt, secret
from tests.support.source_servers import authority, server

__all__ = ["authority", "encrypt", "rendering", "server"]

KEY = rsa.generate_private_key(65537, 2048)
PEM = KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
).decode()
NAME = x509.Name.from_rfc4514_string("CN=test")
CERTIFICATE = x509.CertificateBuilder(
    NAME, NAME, KEY.public_key(), 1, datetime(2020, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
).sign(KEY, hashes.SHA256())
AWS = {"aws_access_key_id": "AKIAEXAMPLE", "aws_secret_access_key": "long-lived"}
GOOGLE = {"type": "service_account", "client_email": "a@example.com", "private_key": PEM}
AZURE = {"tenantId": GUID, "clientId": GUID}


def decoded(text):
    return base64.urlsafe_b64decode(text + "==")


def verified(assertion):
    signed, _, signature = assertion.rpartition(".")
    KEY.public_key().verify(decoded(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
    return [json.loads(decoded(part)) for part in signed.split(".")]


class WithStaticKeys(Clouds):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.services["oauth2.googleapis.com"] = self._google

    def _require(self, request, purpose):
        if purpose == "session":
            assert "Credential=AKIAEXAMPLE/" in request.headers["Authorization"]
            assert request.headers.get("X-Amz-Security-Token") in (None, "temporary")
        else:
            super()._require(request, purpose)

    async def _google(self, request, form):
        if form["grant_type"] == "refresh_token":
            assert (form["client_secret"], form["refresh_token"]) == ("long-lived", "refresh")
        else:
            _, claims = verified(form["assertion"])
            assert (claims["iss"], claims["aud"]) == ("a@example.com", "https://oauth2.googleapis.com/token")
        return web.json_response({"access_token": self._issue("google")})

    async def _entra(self, request, form):
        assert (request.path, form["client_id"]) == (f"/{GUID}/oauth2/v2.0/token", GUID)
        if "client_assertion" in form:
            header, claims = verified(form["client_assertion"])
            assert decoded(header["x5t"]) == CERTIFICATE.fingerprint(hashes.SHA1())
            assert claims["aud"] == f"https://{request.host}{request.path}"
        elif form["client_secret"] != "long-lived":
            return web.json_response({"error_description": f"{form['client_secret']} is wrong"}, status=401)
        return web.json_response({"access_token": self._issue(form["scope"])})


@pytest.fixture
async def with_key(rendering, repository, encrypt, server, tmp_path, monkeypatch):
    """Commits a file for all three key services, and gives a source whose Secret has one key."""

    async def tell_the_key(request):
        return web.json_response({"data": {"ciphertext": (await request.json())["plaintext"]}})

    server.intercept = tell_the_key
    (tmp_path / "own.crt").write_bytes(server.ca["ca.crt"])
    environment = {"VAULT_TOKEN": "any", "VAULT_CACERT": str(tmp_path / "own.crt")}
    options = {"keys": [f"--hc-vault-transit={server.url}/v1/a/keys/b"], "environment": environment}
    document = yaml.safe_load(await asyncio.to_thread(encrypt, secret(password="hunter2"), **options))
    [told] = document["sops"].pop("hc_vault")
    document["sops"] |= {kind: [entry | {"enc": told["enc"]}] for kind, entry in KEYS.values()}
    repository.commit({"db.yaml": yaml.safe_dump(document, sort_keys=False)})

    def source(name, content):
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent="\t")
        return {"decryption": {"secretRef": rendering.add("Secret", "keys", {f"sops.{name}": text})}}

    async with serving(WithStaticKeys, None, tmp_path, monkeypatch):
        yield source


async def test_each_form_of_key_decrypts(rendering, with_key):
    certificate = CERTIFICATE.public_bytes(serialization.Encoding.PEM).decode()
    for name, content in (
        ("aws-kms", yaml.safe_dump(AWS).replace("\n", "\r\n").encode("utf-16")),
        ("aws-kms", AWS | {"aws_session_token": "temporary"}),
        ("gcp-kms", GOOGLE | {"token_uri": "https://127.0.0.1:1/never"}),
        (
            "gcp-kms",
            {
                "type": "authorized_user",
                "client_id": "a",
                "client_secret": "long-lived",
                "refresh_token": "refresh",
            },
        ),
        ("azure-kv", AZURE | {"clientSecret": "long-lived"}),
        ("azure-kv", AZURE | {"clientCertificate": PEM + certificate}),
        ("azure-kv", {"tenant": GUID, "appId": GUID, "password": "long-lived"}),
    ):
        release = await rendering.release(**with_key(name, content))
        assert release.objects[0].body == secret(password="hunter2")


async def test_an_unfit_key_is_named_and_never_quoted(rendering, with_key):
    for name, content, problem in (
        ("aws-kms", "hunter2: [", "must be one mapping"),
        ("aws-kms", {"aws_access_key_id": "hunter2"}, "has no valid aws_secret_access_key"),
        ("gcp-kms", {"type": "external_account"}, "set decryption.provider"),
        ("gcp-kms", GOOGLE | {"private_key": "hunter2"}, "no private RSA key"),
        ("azure-kv", {"clientId": GUID}, "managed identity"),
        (
            "azure-kv",
            AZURE | {"clientSecret": "hunter2", "authorityHost": "https://127.0.0.1:1"},
            "authorityHost",
        ),
        ("azure-kv", AZURE | {"clientSecret": "hunter2", "tenantId": "../a"}, "no valid tenantId"),
    ):
        message = await rendering.failure("DecryptionFailed", **with_key(name, content))
        assert f"sops.{name} of Secret shop/keys" in message
        assert problem in message and "hunter2" not in message
    wrong = with_key("azure-kv", AZURE | {"clientSecret": "hunter2"})
    assert (await rendering.failure("AuthenticationFailed", **wrong)).endswith("*** is wrong")
