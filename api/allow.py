"""What a render may reach outside itself."""

import re
from typing import Annotated

from pydantic import Field

from forestay.api.model import Model
from forestay.api.names import SYSTEM_NAMESPACE
from forestay.api.patterns import check_wildcards
from forestay.api.scalars import checked_by, matching

_LONGEST_PATH = 1024
_NAME = r"[a-z0-9*]([-a-z0-9.*]*[a-z0-9*])?"
_WILDCARDS = checked_by(check_wildcards)


def _check_host_path(path: str) -> None:
    if path in ("*", "**"):
        return
    if not path.startswith("/") or ".." in path.split("/"):
        raise ValueError("must be an absolute path without '..', such as /var/log")
    if len(path) > _LONGEST_PATH or not path.isprintable():
        raise ValueError(f"must be at most {_LONGEST_PATH} printable characters")


def _check_reachable(namespace: str) -> None:
    if namespace == SYSTEM_NAMESPACE:
        raise ValueError(f"must not be {SYSTEM_NAMESPACE}, which no grant reaches")


def _check_kind(pattern: str) -> None:
    if not re.fullmatch(rf"[A-Z*][A-Za-z0-9*-]*(\.{_NAME})?", pattern) or len(pattern) > 317:
        raise ValueError("must be Kind.group, as in ClusterRole.rbac.authorization.k8s.io, or a core Kind")


def _check_object(pattern: str) -> None:
    kind, _, name = pattern.partition("/")
    if pattern == "*":
        return
    if not 0 < len(name) <= 253 or "/" in name or not name.isprintable():
        raise ValueError("must be Kind.group/name, as in Deployment.apps/web, or Kind/name for a core kind")
    _check_kind(kind)


def _check_network_volume(pattern: str) -> None:
    if not re.fullmatch(r"[a-z*][A-Za-z*]*(/[^/]+)*", pattern) or {".", ".."} & {*pattern.split("/")}:
        raise ValueError("must be a type of volume, an address and a path, as in nfs/10.0.0.5/exports/shop")
    _check_host_path(f"/{pattern}")


NamePattern = Annotated[
    str, matching(_NAME, 253, "a name or pattern of lower-case letters, digits, '-', '.' and '*'"), _WILDCARDS
]
NamespacePattern = Annotated[
    str,
    matching(
        r"[a-z0-9*]([-a-z0-9*]*[a-z0-9*])?",
        63,
        "a name or pattern of lower-case letters, digits, '-' and '*'",
    ),
    _WILDCARDS,
]
NetworkPattern = Annotated[
    str, matching(rf"({_NAME}/)?{_NAME}", 317, "host, or a network's name or namespace/name"), _WILDCARDS
]
HostPath = Annotated[str, checked_by(_check_host_path), _WILDCARDS]
KindPattern = Annotated[str, checked_by(_check_kind), _WILDCARDS]
ObjectPattern = Annotated[str, checked_by(_check_object), _WILDCARDS]
NetworkVolume = Annotated[str, checked_by(_check_network_volume), _WILDCARDS]
AddressPattern = Annotated[
    str,
    matching(r"\*+|[0-9A-Fa-f*]*[.:][0-9A-Fa-f.:*]*", 45, "an IP address, or a pattern such as 203.0.113.*"),
    _WILDCARDS,
]


class GrantedAllow(Model):
    """The entries of `allow` that need a grant."""

    host_paths: list[HostPath] = Field(default_factory=list)
    """These node paths and what lies under them. `/srv/app` permits neither `/srv` nor `/srv/app2`."""
    networks: list[NetworkPattern] = Field(default_factory=list)
    """`host` for the host's network and ports, and secondary networks by name or `namespace/name`."""
    privileged: bool = False
    """Whatever else the Pod Security baseline forbids."""
    namespaces: list[Annotated[NamespacePattern, checked_by(_check_reachable)]] = Field(default_factory=list)
    """Namespaces other than the destination. No pattern matches kube-system or forestay-admin."""
    cluster_resources: list[KindPattern] = Field(default_factory=list)
    """Cluster-scoped kinds, as `Kind.group` patterns. The core group is just `Kind`."""
    persistent_volumes: list[NamePattern] = Field(default_factory=list)
    """PersistentVolumes that a claim names in `volumeName`, and that the render does not own."""
    network_volumes: list[NetworkVolume] = Field(default_factory=list)
    """Storage that is found by its address, as `TYPE/ADDRESS/PATH`, and what lies under it."""
    external_ips: list[AddressPattern] = Field(default_factory=list, alias="externalIPs")
    """A Service's `externalIPs`, with which it takes the cluster's traffic to those addresses."""
    priority_classes: list[NamePattern] = Field(default_factory=list)
    """The priority classes named `system-*`. The others are free."""


class Allow(GrantedAllow):
    """Whatever a render reaches outside itself is refused unless it is named here."""

    secrets: list[NamePattern] = Field(default_factory=list)
    """Secrets that the render uses and does not own."""
    configs: list[NamePattern] = Field(default_factory=list)
    """ConfigMaps that the render uses and does not own. `kube-root-ca.crt` is free."""
    volumes: list[NamePattern] = Field(default_factory=list)
    """Claims, and sources of a claim's data, that the render uses and does not own."""
    service_accounts: list[NamePattern] = Field(default_factory=list)
    """ServiceAccounts that the render uses and does not own. `default` is free."""
    objects: list[ObjectPattern] = Field(default_factory=list)
    """Objects of other kinds that the render uses or looks up and does not own, as `Kind.group/name`."""
    rbac: bool = False
    """Roles and RoleBindings, through which a pod could read the rest."""
