"""ACR, Azure Repos and AKS, as the Entra identity that has a federated credential for a ServiceAccount."""

import time
from base64 import b64decode

import orjson

from forestay.api.limits import Limits
from forestay.api.urls import Location
from forestay.delivery.clouds.exchange import Exchange, claims_of
from forestay.delivery.clouds.grants import ClusterLogin, SourceLogin
from forestay.kube.offload import offload
from forestay.kube.yaml_reader import read_settings

_CLIENT, _TENANT = "azure.workload.identity/client-id", "azure.workload.identity/tenant-id"
_GUID = r"[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"
# What a token is for. The two IDs are those of Microsoft's own applications, in every tenant.
_REGISTRIES = "https://containerregistry.azure.net"
_MANAGEMENT = "https://management.azure.com"
_DEVOPS = "499b84ac-1321-427f-aa17-267ca6975798"
_AKS = "6dae42f8-4368-4678-94ff-3960e28e3630"
_REFRESH_TOKEN_USER = "00000000-0000-0000-0000-000000000000"
_PARSE_SECONDS = 10


async def source_login(exchange: Exchange, location: Location) -> SourceLogin:
    if location.scheme == "https":
        token, expires = await access_token(exchange, _DEVOPS)
        return SourceLogin(expires, bearer_token=token)
    token, _ = await access_token(exchange, _REGISTRIES)
    form = {"grant_type": "access_token", "service": location.host, "access_token": token}
    answer = orjson.loads(await exchange.post_form(f"https://{location.host}/oauth2/exchange", form))
    token = exchange.secret(answer["refresh_token"])
    return SourceLogin(float(claims_of(token)["exp"]), (_REFRESH_TOKEN_USER, token))


async def cluster_login(exchange: Exchange, resource: str) -> ClusterLogin:
    """Only the address and the CA are taken from the kubeconfig that Azure hands out."""
    token, _ = await access_token(exchange, _MANAGEMENT)
    url = f"{_MANAGEMENT}{resource}/listClusterUserCredential?api-version=2024-10-01"
    text = b64decode((await exchange.call("POST", url, token))["kubeconfigs"][0]["value"])
    cluster = (await offload(read_settings, text, Limits(), seconds=_PARSE_SECONDS))["clusters"][0]["cluster"]
    token, expires = await access_token(exchange, _AKS)
    return ClusterLogin(expires, cluster["server"], b64decode(cluster["certificate-authority-data"]), token)


async def access_token(exchange: Exchange, resource: str) -> tuple[str, float]:
    tenant = exchange.account.setting(_TENANT, _GUID, "the ID of its Entra tenant")
    form = {
        "grant_type": "client_credentials",
        "client_id": exchange.account.setting(_CLIENT, _GUID, "the client ID of its identity"),
        "scope": f"{resource}/.default",
        "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        "client_assertion": await exchange.assertion("api://AzureADTokenExchange"),
    }
    url = f"https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token"
    answer = orjson.loads(await exchange.post_form(url, form))
    return exchange.secret(answer["access_token"]), time.time() + float(answer["expires_in"])
