"""One stand-in for the three clouds, behind a proxy on loopback that leads every host name to it.

It believes a ServiceAccount's token only if the real kube-apiserver vouches for it and its audience. No
name is resolved meanwhile, so nothing can reach a real cloud.
"""

import asyncio
import base64
import json
import secrets
import socket
import ssl
import time
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

import pytest
from aiohttp import web

from forestay.delivery.sources.web import _tls_context
from forestay.install.pki import Authority
from tests.support.source_servers import WebServer

ECR = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
CODECOMMIT = "git-codecommit.eu-west-1.amazonaws.com"
GAR, ACR, DEVOPS = "europe-docker.pkg.dev", "shop.azurecr.io", "dev.azure.com"
GUID = "11111111-2222-3333-4444-555555555555"
POOL = "projects/1/locations/global/workloadIdentityPools/pool/providers/hub"
ANNOTATIONS = {
    "eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/reader",
    "forestay.dev/gcp-workload-identity-provider": POOL,
    "azure.workload.identity/client-id": GUID,
    "azure.workload.identity/tenant-id": GUID,
}
CLUSTERS = {
    "aws": "arn:aws:eks:eu-west-1:123456789012:cluster/edge",
    "gcp": "projects/shop/locations/europe-west1/clusters/edge",
    "azure": f"/subscriptions/{GUID}/resourceGroups/shop"
    "/providers/Microsoft.ContainerService/managedClusters/edge",
}
KEYS = {
    "aws": (
        "kms",
        {
            "arn": "arn:aws:kms:eu-west-1:123456789012:key/sops",
            "role": "arn:aws:iam::123456789012:role/decrypter",
            "context": {"team": "shop"},
        },
    ),
    "gcp": ("gcp_kms", {"resource_id": "projects/shop/locations/global/keyRings/a/cryptoKeys/sops"}),
    "azure": ("azure_kv", {"vault_url": "https://shop.vault.azure.net", "name": "sops", "version": "1"}),
}
"""Each cloud's entry in the metadata of a SOPS file."""
_AKS = "6dae42f8-4368-4678-94ff-3960e28e3630/.default"


def _encoded(data):
    return base64.b64encode(data).decode()


class Clouds(WebServer):
    def __init__(self, folder, authority, cluster):
        super().__init__(folder, authority)
        self.cluster = cluster
        self.signed_in = []
        """The user behind each token that was exchanged."""
        self.issued = {}
        """What each secret that it gave out is for."""
        self.override = None
        self.cluster_token = None
        self.cluster_address = cluster and f"127.0.0.1:{cluster.site.settings.api_port}"
        self.services = {
            "sts.eu-west-1.amazonaws.com": self._aws_sts,
            "api.ecr.eu-west-1.amazonaws.com": self._ecr,
            "eks.eu-west-1.amazonaws.com": self._eks,
            "sts.googleapis.com": self._google_sts,
            "iamcredentials.googleapis.com": self._google_iam,
            "container.googleapis.com": self._gke,
            "login.microsoftonline.com": self._entra,
            "management.azure.com": self._aks,
            "kms.eu-west-1.amazonaws.com": self._aws_kms,
            "cloudkms.googleapis.com": self._google_kms,
            "shop.vault.azure.net": self._key_vault,
        }

    async def handle(self, request):
        if self.override:
            self.requests.append(request)
            return await self.override(request)
        service = self._acr if request.path == "/oauth2/exchange" else self.services.get(request.host)
        if service:
            return await service(request, await request.post())
        if not self._may_read(request):
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="cloud"'})
        return await super().handle(request)

    def _may_read(self, request):
        scheme, _, value = request.headers.get("Authorization", "").partition(" ")
        if scheme != "Basic":
            purpose = self.issued.get(value)
            return (request.host, purpose) == (DEVOPS, "499b84ac-1321-427f-aa17-267ca6975798/.default")
        user, password = base64.b64decode(value).decode().split(":", 1)
        if request.host == CODECOMMIT:
            return self.issued.get(user.partition("%")[2]) == "session" and len(password) == 16 + 64
        return (request.host, user, self.issued.get(password)) in [
            (ECR, "AWS", "ecr"),
            (GAR, "oauth2accesstoken", "google"),
            (ACR, "00000000-0000-0000-0000-000000000000", "acr"),
        ]

    def _issue(self, purpose, token=None):
        token = token or secrets.token_hex(20)
        self.issued[token] = purpose
        return token

    def _review(self, token, audience):
        body = {"spec": {"token": token, "audiences": [audience]}}
        status = self.cluster.request("POST", "/apis/authentication.k8s.io/v1/tokenreviews", body).json[
            "status"
        ]
        assert status["audiences"] == [audience]
        self._issue("assertion", token)
        self.signed_in.append(status["user"]["username"])

    def _require(self, request, purpose):
        token = request.headers.get("X-Amz-Security-Token") or request.headers["Authorization"].split()[1]
        assert self.issued[token] == purpose

    @property
    def _authority(self):
        return _encoded(self.cluster.site.credentials.authority("cluster").read_bytes())

    async def _aws_sts(self, request, form):
        assert form["Version"] == "2011-06-15" and len(form["RoleSessionName"]) <= 64
        if is_further := form["Action"] == "AssumeRole":
            self._require(request, "session")
        else:
            assert form["Action"] == "AssumeRoleWithWebIdentity" and form["RoleArn"].endswith(":role/reader")
            self._review(form["WebIdentityToken"], "sts.amazonaws.com")
        purpose = form["RoleArn"] if is_further else "session"
        return web.Response(
            text='<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">'
            "<AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>ASIAEXAMPLE</AccessKeyId>"
            f"<SecretAccessKey>{self._issue('key')}</SecretAccessKey>"
            f"<SessionToken>{self._issue(purpose)}</SessionToken>"
            "</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
        )

    async def _ecr(self, request, form):
        self._require(request, "session")
        assert "/eu-west-1/ecr/aws4_request" in request.headers["Authorization"]
        token = _encoded(f"AWS:{self._issue('ecr')}".encode())
        data = {"authorizationToken": token, "expiresAt": time.time() + 12 * 3600}
        return web.json_response({"authorizationData": [data]})

    # Their ciphertext is the key itself.
    async def _aws_kms(self, request, form):
        self._require(request, KEYS["aws"][1]["role"])
        asked = await request.json()
        assert request.headers["X-Amz-Target"] == "TrentService.Decrypt"
        assert (asked["KeyId"], asked["EncryptionContext"]) == (KEYS["aws"][1]["arn"], {"team": "shop"})
        return web.json_response({"Plaintext": asked["CiphertextBlob"]})

    async def _google_kms(self, request, form):
        self._require(request, "google")
        assert request.path == f"/v1/{KEYS['gcp'][1]['resource_id']}:decrypt"
        return web.json_response({"plaintext": (await request.json())["ciphertext"]})

    async def _key_vault(self, request, form):
        self._require(request, "https://vault.azure.net/.default")
        asked = await request.json()
        assert (request.path, asked["alg"]) == ("/keys/sops/1/decrypt", "RSA-OAEP-256")
        key = base64.urlsafe_b64encode(base64.b64decode(asked["value"]))
        return web.json_response({"value": key.decode().rstrip("=")})

    async def _eks(self, request, form):
        self._require(request, "session")
        assert request.path == "/clusters/edge"
        cluster = {"arn": CLUSTERS["aws"], "endpoint": f"https://{self.cluster_address}"}
        return web.json_response({"cluster": cluster | {"certificateAuthority": {"data": self._authority}}})

    async def _google_sts(self, request, form):
        assert (request.path, form["audience"]) == ("/v1/token", f"//iam.googleapis.com/{POOL}")
        self._review(form["subject_token"], form["audience"])
        purpose = "google" if "userinfo.email" in form["scope"] else "federated"
        return web.json_response(
            {"access_token": self._issue(purpose, self.cluster_token), "expires_in": 3600}
        )

    async def _google_iam(self, request, form):
        self._require(request, "federated")
        assert request.path.endswith("/reader@shop.iam.gserviceaccount.com:generateAccessToken")
        end = datetime.fromtimestamp(time.time() + 3600, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return web.json_response({"accessToken": self._issue("google"), "expireTime": end})

    async def _gke(self, request, form):
        self._require(request, "google")
        assert request.path == f"/v1/{CLUSTERS['gcp']}"
        trust = {"clusterCaCertificate": self._authority}
        return web.json_response({"endpoint": self.cluster_address, "masterAuth": trust})

    async def _entra(self, request, form):
        assert (request.path, form["client_id"]) == (f"/{GUID}/oauth2/v2.0/token", GUID)
        self._review(form["client_assertion"], "api://AzureADTokenExchange")
        token = self._issue(form["scope"], self.cluster_token if form["scope"] == _AKS else None)
        return web.json_response({"access_token": token, "expires_in": 3599})

    async def _acr(self, request, form):
        assert self.issued[form["access_token"]] == "https://containerregistry.azure.net/.default"
        assert form["service"] == request.host == ACR
        claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + 3 * 3600}).encode()).decode()
        return web.json_response({"refresh_token": self._issue("acr", f"e30.{claims.rstrip('=')}.x")})

    async def _aks(self, request, form):
        self._require(request, "https://management.azure.com/.default")
        assert (request.method, request.path) == ("POST", f"{CLUSTERS['azure']}/listClusterUserCredential")
        cluster = {"server": f"https://{self.cluster_address}", "certificate-authority-data": self._authority}
        config = {"clusters": [{"cluster": cluster}], "users": [{"user": {"exec": {"command": "kubelogin"}}}]}
        return web.json_response({"kubeconfigs": [{"value": _encoded(json.dumps(config).encode())}]})


async def _pump(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


@pytest.fixture
async def clouds(cluster, tmp_path_factory, monkeypatch):
    async with serving(Clouds, cluster, tmp_path_factory.mktemp("clouds"), monkeypatch) as clouds:
        yield clouds


@asynccontextmanager
async def serving(kind, cluster, folder, monkeypatch):
    authority = Authority.create("clouds")
    clouds = kind(folder, authority, cluster)
    hosts = [*clouds.services, ECR, CODECOMMIT, GAR, ACR, DEVOPS]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.issue("server", hosts=hosts).write(folder, "tls"))
    runner = web.ServerRunner(web.Server(clouds.handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()

    async def tunnel(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        answers, requests = await asyncio.open_connection(*runner.addresses[0])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(_pump(reader, requests), _pump(answers, writer))

    def only_loopback(host, *arguments, resolve=socket.getaddrinfo, **options):
        if host not in ("127.0.0.1", "localhost"):
            raise socket.gaierror
        return resolve(host, *arguments, **options)

    proxy = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    (folder / "ca.crt").write_bytes(authority.certificate)
    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    for name in ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1,localhost")
    for name in ("SSL_CERT_FILE", "GIT_SSL_CAINFO"):
        monkeypatch.setenv(name, str(folder / "ca.crt"))
    _tls_context.cache_clear()
    yield clouds
    _tls_context.cache_clear()
    proxy.close()
    await runner.cleanup()
