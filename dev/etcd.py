"""A one-member etcd that talks only to holders of a certificate from its own authority."""

from forestay.dev.https import LOOPBACK
from forestay.dev.site import Site, flags
from forestay.install.running import Command


def etcd_url(port: int) -> str:
    return f"https://{LOOPBACK}:{port}"


def etcd_command(site: Site, name: str, ports: tuple[int, int]) -> Command:
    clients, peers = map(etcd_url, ports)
    identity = site.credentials.identity(name)
    tls: dict[str, object] = {
        "cert-file": identity.certificate,
        "key-file": identity.key,
        "trusted-ca-file": site.credentials.authority(name),
        "client-cert-auth": "true",
    }
    settings: dict[str, object] = {
        "name": name,
        "data-dir": site.directory.state / name,
        "logger": "zap",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"{name}={peers}",
        # A lone member wins its election as soon as this timeout lets it.
        "heartbeat-interval": 20,
        "election-timeout": 100,
    }
    peer_tls = {f"peer-{flag}": value for flag, value in tls.items()}
    return [site.tools / "etcd", *flags(settings | tls | peer_tls)]
