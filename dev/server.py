"""Forestay and its etcd. They run on the machine's own network, where the user's Git hosts are in reach."""

import hashlib
import json
import os
import sys
import time
from collections.abc import Sequence

from forestay.api.names import API_SERVICE, API_VERSION, GROUP
from forestay.dev.applying import apply_all
from forestay.dev.daemons import NotYet
from forestay.dev.etcd import etcd_command, etcd_url
from forestay.dev.https import LOOPBACK, Endpoint
from forestay.dev.installation import Installation, adapt, shipped_manifests
from forestay.dev.site import Site, flags
from forestay.dev.store_access import store_access

FORESTAY = "forestay"
ETCD = "forestay-etcd"

_API_SERVICE_PATH = f"/apis/apiregistration.k8s.io/v1/apiservices/{API_SERVICE}"
_INSTALLED = f"{GROUP}/dev-installed"
_PROBED = f"{GROUP}/dev-probed"
_AGGREGATED_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


def start_forestay(site: Site, arguments: Sequence[str] = ()) -> None:
    """Install and start whatever is missing, and return once the API answers through kube-apiserver."""
    site.announce("Forestay", FORESTAY, ETCD)
    port = site.settings.forestay_port
    manifests = shipped_manifests(site.tools / "helm")
    installation = adapt(manifests, port, site.credentials.authority(FORESTAY).read_bytes())
    digest = hashlib.sha256(json.dumps(installation).encode()).hexdigest()
    if _installed_digest(site.api) == digest:
        # Applying again would undo the user's edits, and the webhooks of a stopped Forestay could refuse it.
        installation = Installation([], [], [])
    apply_all(site.api, installation.foundation)
    apply_all(site.api, store_access(site))
    start_etcd(site)
    start_replica(site, FORESTAY, port, "all", arguments)
    apply_all(site.api, installation.routes)
    wait_for_api(site)
    apply_all(site.api, installation.contents)
    _annotate_api_service(site.api, _INSTALLED, digest)


def start_etcd(site: Site) -> None:
    ports = site.settings.forestay_etcd_ports
    site.daemons.ensure(ETCD, etcd_command(site, ETCD, ports))
    etcd = Endpoint(ports[0], site.credentials.authority(ETCD), site.credentials.identity(f"{ETCD}-client"))
    site.daemons.wait_for("Forestay's etcd", lambda: etcd.probe("/health"), needs=[ETCD])


def start_replica(site: Site, name: str, port: int, role: str, arguments: Sequence[str] = ()) -> None:
    credentials = site.credentials
    server, etcd = credentials.identity("forestay-server"), credentials.identity(f"{ETCD}-client")
    settings: dict[str, object] = {
        "role": role,
        "kubeconfig": credentials.kubeconfig(FORESTAY),
        "bind-address": LOOPBACK,
        "port": port,
        "tls-cert-file": server.certificate,
        "tls-key-file": server.key,
        "tls-ca-file": credentials.authority(FORESTAY),
        "etcd-servers": etcd_url(site.settings.forestay_etcd_ports[0]),
        "etcd-ca-file": credentials.authority(ETCD),
        "etcd-cert-file": etcd.certificate,
        "etcd-key-file": etcd.key,
        "record-key-file": credentials.record_key,
        "cache-dir": site.directory.state / f"{name}-cache",
    }
    if site.settings.service_proxy:
        settings["service-proxy"] = site.settings.service_proxy
    serve = [sys.executable, "-m", "forestay.cli", "serve", "--allow-local-sources"]
    # The user's own environment carries the proxy and CA settings that fetching needs.
    path = os.pathsep.join([str(site.tools), os.environ.get("PATH", os.defpath)])
    environment = {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"}
    site.daemons.ensure(name, [*serve, *flags(settings), *arguments], environment)
    direct = Endpoint(port, credentials.authority(FORESTAY), None)
    site.daemons.wait_for(name, lambda: direct.probe("/readyz"), needs=[name])


def wait_for_api(site: Site) -> None:
    def check() -> None:
        try:
            _check_api(site.api)
        except NotYet:
            # After an outage the aggregator may not look again for a minute, unless the APIService changes.
            _annotate_api_service(site.api, _PROBED, f"{time.time():.0f}")
            raise

    site.daemons.wait_for("Forestay's API", check, needs=[FORESTAY, ETCD])


def _check_api(api: Endpoint) -> None:
    for resource in api.probe(f"/apis/{API_VERSION}").json["resources"]:
        if "list" in resource["verbs"]:
            api.probe(f"/apis/{API_VERSION}/{resource['name']}?limit=1")
    groups = api.probe("/apis", [("Accept", _AGGREGATED_DISCOVERY)]).json["items"]
    versions = [
        version for group in groups if group["metadata"]["name"] == GROUP for version in group["versions"]
    ]
    if not any(version.get("freshness") == "Current" and version.get("resources") for version in versions):
        raise NotYet(f"kube-apiserver's discovery of {GROUP} is not current")


def _installed_digest(api: Endpoint) -> str | None:
    metadata = api.request("GET", _API_SERVICE_PATH).json["metadata"]
    digest: str | None = metadata.get("annotations", {}).get(_INSTALLED)
    return digest


def _annotate_api_service(api: Endpoint, name: str, value: str) -> None:
    patch = {"metadata": {"annotations": {name: value}}}
    headers = [("Content-Type", "application/merge-patch+json")]
    api.request("PATCH", _API_SERVICE_PATH, json.dumps(patch).encode(), headers)
