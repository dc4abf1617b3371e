"""The hosts and names that belong to each cloud. No token goes to a host that is not matched here."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from forestay.api.errors import FieldError
from forestay.api.model import Json
from forestay.api.urls import Location, parse_url

Provider = Literal["aws", "gcp", "azure"]

# Anyone can have a host under amazonaws.com, such as a bucket's, so a region is matched strictly.
_REGION = r"(?P<region>[a-z]{2}(-[a-z]+){1,2}-[0-9])"
_AWS = r"(amazonaws\.com|amazonaws\.com\.cn)"
_PART = r"[A-Za-z0-9_][-A-Za-z0-9_.()]*"

_HOSTS = {
    ("aws", "oci"): rf"[0-9]{{12}}\.dkr\.ecr\.{_REGION}\.{_AWS}",
    ("aws", "https"): rf"git-codecommit\.{_REGION}\.{_AWS}",
    ("gcp", "oci"): r"[a-z0-9-]+-docker\.pkg\.dev|((us|eu|asia)\.)?gcr\.io",
    ("azure", "oci"): r"[a-z0-9-]+\.azurecr\.io",
    ("azure", "https"): r"dev\.azure\.com",
}
_HOSTS_IN_WORDS = {
    "aws": "oci://ACCOUNT.dkr.ecr.REGION.amazonaws.com and https://git-codecommit.REGION.amazonaws.com",
    "gcp": "oci://LOCATION-docker.pkg.dev and oci://gcr.io",
    "azure": "oci://NAME.azurecr.io and https://dev.azure.com",
}
_CLUSTERS = {
    "aws": rf"arn:aws(-cn|-us-gov)?:eks:{_REGION}:(?P<account>[0-9]{{12}})"
    r":cluster/(?P<name>[A-Za-z0-9][-\w]*)",
    "gcp": r"projects/[a-z0-9][-a-z0-9.:]*/locations/[a-z0-9-]+/clusters/[a-z0-9-]+",
    "azure": rf"(?i)/subscriptions/[-0-9a-f]{{36}}/resourceGroups/{_PART}"
    rf"/providers/Microsoft\.ContainerService/managedClusters/{_PART}",
}
_CLUSTERS_IN_WORDS = {
    "aws": "arn:aws:eks:REGION:ACCOUNT:cluster/NAME",
    "gcp": "projects/PROJECT/locations/LOCATION/clusters/NAME",
    "azure": "/subscriptions/ID/resourceGroups/GROUP"
    "/providers/Microsoft.ContainerService/managedClusters/NAME",
}
_KEYS = {
    "aws": rf"(?P<key>arn:aws(-cn|-us-gov)?:kms:{_REGION}:[0-9]{{12}}:(key|alias)/[-\w/]+)"
    r"(\+(?P<role>arn:[!-~]+))?",
    "gcp": r"projects/[a-z0-9][-a-z0-9.:]*/locations/[a-z0-9-]+/keyRings/[-\w]+/cryptoKeys/[-\w]+",
    "azure": r"https://[A-Za-z0-9-]+\.(?P<service>(vault|managedhsm)\.azure\.net)/keys/[-\w]+(/\w+)?",
}


class CloudIdentity(NamedTuple):
    provider: Provider
    account: str
    """A ServiceAccount in the namespace of the object that names it."""


def match_host(provider: str, location: Location) -> re.Match[str] | None:
    pattern = _HOSTS.get((provider, location.scheme))
    return re.fullmatch(pattern, location.authority) if pattern else None


def match_cluster(provider: str, resource: str) -> re.Match[str] | None:
    return re.fullmatch(_CLUSTERS[provider], resource, re.ASCII)


def match_key(provider: str, name: str) -> re.Match[str] | None:
    return re.fullmatch(_KEYS[provider], name, re.ASCII)


def own_hosts(provider: str) -> str:
    return f"provider {provider} signs in only to {_HOSTS_IN_WORDS[provider]}"


def identity_conflicts(fields: Json) -> Iterator[FieldError]:
    """The rules of every model that has `provider`, `serviceAccountName` and `secretRef`."""
    has_account = fields.get("serviceAccountName") is not None
    if fields.get("provider") is None:
        if has_account:
            message = "Forbidden: it names who signs in to a cloud; set provider too"
            yield FieldError("serviceAccountName", message, "FieldValueForbidden")
        return
    if not has_account:
        message = "Required value: provider signs in as a ServiceAccount"
        yield FieldError("serviceAccountName", message, "FieldValueRequired")
    if fields.get("secretRef") is not None:
        yield FieldError("secretRef", "Forbidden: set either secretRef or provider", "FieldValueForbidden")


def foreign_host(provider: Any, url: Any) -> Iterator[FieldError]:
    if isinstance(provider, str) and provider in _HOSTS_IN_WORDS and isinstance(url, str):
        with suppress(ValueError):  # the URL's own field reports that
            if not match_host(provider, parse_url(url)):
                yield FieldError("provider", f"Invalid value: {own_hosts(provider)}")


def malformed_cluster(provider: Any, resource: Any) -> Iterator[FieldError]:
    is_known = isinstance(provider, str) and provider in _CLUSTERS
    if is_known and isinstance(resource, str) and not match_cluster(provider, resource):
        yield FieldError("resource", f"Invalid value: must have the form {_CLUSTERS_IN_WORDS[provider]}")
