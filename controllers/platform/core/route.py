"""Find the address and TLS settings of a Platform's core from the Service and Secrets of its namespace."""

import asyncio
import base64
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from forestay.api.core_url import CoreURL, check_core_url
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable, Stalled
from forestay.kube.client import Cluster

_ADVICE = "coreHub.url must name a Service of this namespace that selects the core's pods"


class SecretKey(NamedTuple):
    name: str
    key: str


@dataclass(frozen=True)
class CoreAccess:
    """How to reach and log in to a core. The Secrets that it names are in `namespace`."""

    namespace: str
    url: str
    pod_labels: Mapping[str, str]
    insecure_skip_verify: bool = False
    ca_secret: SecretKey | None = None
    token_secret: str | None = None
    license_secret: SecretKey | None = None
    tag: str = ""


class Route(NamedTuple):
    url: CoreURL
    address: str
    tls: ssl.SSLContext | bool
    port: int | None = None
    """Where to connect, if not to the port of `url`."""


async def find_route(cluster: Cluster, access: CoreAccess) -> Route:
    """Resolve the URL through the Service object. A DNS search domain could lead out of the cluster."""
    try:
        url = check_core_url(access.url)
    except ValueError as error:
        raise Stalled(Reason.INVALID_SPEC, f"coreHub.url {error}") from None
    if url.namespace not in (None, access.namespace):
        raise Stalled(Reason.NOT_ALLOWED, f"{url.host} is not in the namespace {access.namespace}; {_ADVICE}")
    service = await cluster.find(f"/api/v1/namespaces/{access.namespace}/services/{url.service}")
    if service is None:
        raise Retryable(Reason.REFERENCE_NOT_FOUND, f"Service {url.service} does not exist; {_ADVICE}")
    check_service(service["spec"], url, access.pod_labels)
    endpoint = await _ready_endpoint(cluster, access.namespace, url.service)
    address = service["spec"]["clusterIP"]
    return Route(url, endpoint if address == "None" else address, await _tls(cluster, access))


def check_service(spec: Json, url: CoreURL, pod_labels: Mapping[str, str]) -> None:
    selector = spec.get("selector")
    if spec.get("type") == "ExternalName" or not selector or not selector.items() <= pod_labels.items():
        raise Stalled(Reason.NOT_ALLOWED, f"Service {url.service} does not select the core's pods; {_ADVICE}")
    ports = [entry["port"] for entry in spec.get("ports") or ()]
    if spec["clusterIP"] != "None" and url.port not in ports:
        message = f"Service {url.service} has no port {url.port}; coreHub.url must name one of {ports}"
        raise Stalled(Reason.INVALID_SPEC, message)


async def read_secret(cluster: Cluster, namespace: str, secret: SecretKey, field: str) -> bytes:
    found = await cluster.find(f"/api/v1/namespaces/{namespace}/secrets/{secret.name}")
    if found and (encoded := (found.get("data") or {}).get(secret.key)):
        return base64.b64decode(encoded)
    problem = f"has no key {secret.key}" if found else "does not exist"
    raise Retryable(Reason.REFERENCE_NOT_FOUND, f"Secret {secret.name} {problem}; check coreHub.{field}")


async def endpoint_slices(cluster: Cluster, namespace: str, service: str) -> list[Json]:
    path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
    params = {"labelSelector": f"kubernetes.io/service-name={service}"}
    return list((await cluster.request("GET", path, params=params))["items"])


async def _ready_endpoint(cluster: Cluster, namespace: str, service: str) -> str:
    for part in await endpoint_slices(cluster, namespace, service):
        for endpoint in (part["addressType"] != "FQDN" and part.get("endpoints")) or ():
            if endpoint.get("conditions", {}).get("ready", True):
                return str(endpoint["addresses"][0])
    raise Retryable(Reason.CORE_UNREACHABLE, f"no pod behind Service {service} is ready")


async def _tls(cluster: Cluster, access: CoreAccess) -> ssl.SSLContext | bool:
    if access.insecure_skip_verify:
        return False
    authority = None
    if access.ca_secret:
        data = await read_secret(cluster, access.namespace, access.ca_secret, "caSecretRef")
        authority = data.decode("ascii", errors="ignore") or " "
    try:
        context = await asyncio.to_thread(ssl.create_default_context, cadata=authority)
    except ssl.SSLError:
        message = "the Secret of coreHub.caSecretRef holds no certificate in PEM form"
        raise Retryable(Reason.AUTHENTICATION_FAILED, message) from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many private CAs lack what Python 3.13 demands
    return context
