"""Artifact Registry and GKE, by Workload Identity Federation."""

import re
import time
from base64 import b64decode
from datetime import datetime

import orjson

from forestay.api.names import GROUP
from forestay.api.urls import Location
from forestay.delivery.clouds.exchange import Exchange, claims_of
from forestay.delivery.clouds.grants import ClusterLogin, SourceLogin

_ACCOUNT = "iam.gke.io/gcp-service-account"
_PROVIDER = f"{GROUP}/gcp-workload-identity-provider"
_FLUX_PROVIDER = "gcp.auth.fluxcd.io/workload-identity-provider"
_GKE_ISSUER = re.compile(
    r"https://container\.googleapis\.com/v1/projects/([^/]+)/locations/[^/]+/clusters/[^/]+"
)
_PLATFORM = "https://www.googleapis.com/auth/cloud-platform"
# Without the second, GKE knows a service account only by its number, and not by its address.
_SCOPES = (_PLATFORM, "https://www.googleapis.com/auth/userinfo.email")


async def source_login(exchange: Exchange, location: Location) -> SourceLogin:
    token, expires = await access_token(exchange)
    return SourceLogin(expires, ("oauth2accesstoken", token))


async def cluster_login(exchange: Exchange, resource: str) -> ClusterLogin:
    token, expires = await access_token(exchange)
    cluster = await exchange.call("GET", f"https://container.googleapis.com/v1/{resource}", token)
    host = cluster["endpoint"]
    # A cluster's DNS endpoint has a certificate from a public authority.
    authority = (
        b"" if host.endswith(".gke.goog") else b64decode(cluster["masterAuth"]["clusterCaCertificate"])
    )
    return ClusterLogin(expires, f"https://{host}", authority, token)


def gke_audiences(issuer: str) -> tuple[str, str] | None:
    """For the ServiceAccount's token and for the exchange. The issuer spares us the metadata server."""
    if not (named := _GKE_ISSUER.fullmatch(issuer)):
        return None
    pool = f"{named[1]}.svc.id.goog"
    return pool, f"identitynamespace:{pool}:{issuer}"


async def _audiences(exchange: Exchange) -> tuple[str, str]:
    account = exchange.account
    key = next((each for each in (_PROVIDER, _FLUX_PROVIDER) if each in account.annotations), None)
    if key is None and (found := gke_audiences(claims_of(await account.token(GROUP))["iss"])):
        return found
    provider = account.setting(
        key or _PROVIDER,
        r"projects/[0-9]+/locations/global/workloadIdentityPools/[-a-z0-9]+/providers/[-a-z0-9]+",
        "projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME, unless it is on GKE",
    )
    return f"//iam.googleapis.com/{provider}", f"//iam.googleapis.com/{provider}"


async def access_token(exchange: Exchange) -> tuple[str, float]:
    account, address = exchange.account, None
    if _ACCOUNT in account.annotations:
        pattern = r"[-a-z0-9]+@[-a-z0-9.]+\.gserviceaccount\.com"
        address = account.setting(_ACCOUNT, pattern, "the address of a Google service account")
    of_token, of_exchange = await _audiences(exchange)
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "audience": of_exchange,
        "scope": _PLATFORM if address else " ".join(_SCOPES),
        "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "subject_token": await exchange.assertion(of_token),
    }
    answer = orjson.loads(await exchange.post_form("https://sts.googleapis.com/v1/token", form))
    token = exchange.secret(answer["access_token"])
    if address is None:
        return token, time.time() + float(answer["expires_in"])
    url = f"https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{address}:generateAccessToken"
    answer = await exchange.call("POST", url, token, {"scope": _SCOPES})
    return exchange.secret(answer["accessToken"]), datetime.fromisoformat(answer["expireTime"]).timestamp()
