"""Let `forestay backup` find the local etcd, as the chart does for one inside the cluster."""

from base64 import b64encode
from pathlib import Path

from forestay.api.model import Json
from forestay.api.names import STORE_ACCESS, SYSTEM_NAMESPACE
from forestay.dev.etcd import etcd_url
from forestay.dev.site import Site

_ETCD_SECRET = "forestay-etcd-client"
_KEY_SECRET = "forestay-record-key"


def store_access(site: Site) -> list[Json]:
    credentials = site.credentials
    client = credentials.identity("forestay-etcd-client")
    tls = {
        "ca.crt": credentials.authority("forestay-etcd"),
        "tls.crt": client.certificate,
        "tls.key": client.key,
    }
    servers = etcd_url(site.settings.forestay_etcd_ports[0])
    access = {"etcdServers": servers, "etcdSecret": _ETCD_SECRET, "recordKeySecret": _KEY_SECRET}
    return [
        _secret(_ETCD_SECRET, tls),
        _secret(_KEY_SECRET, {"keys": credentials.record_key}),
        _object("ConfigMap", STORE_ACCESS, access),
    ]


def _secret(name: str, files: dict[str, Path]) -> Json:
    return _object(
        "Secret", name, {key: b64encode(file.read_bytes()).decode() for key, file in files.items()}
    )


def _object(kind: str, name: str, data: dict[str, str]) -> Json:
    return {
        "apiVersion": "v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": SYSTEM_NAMESPACE},
        "data": data,
    }
