"""One name for a repository whose host spells it differently for HTTPS and for SSH.

The name decides who is asked to look at a commit, and who has the same source as a deleted Application. It is
never given to a Policy or a cache: those judge the URL that is fetched.
"""

import re
from functools import lru_cache

from forestay.api.urls import normalise_url

_AZURE_SSH = re.compile(r"(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com/v3/([^/]+/[^/]+)/([^/]+)")
_AZURE_OLD_HOST = re.compile(r"^([^./]+)\.visualstudio\.com/")
_AZURE = re.compile(r"(?P<above>.+)/_(?:git|ssh)/(?:_optimized/|_full/)?(?P<name>[^/]+)")
_AZURE_ORGANISATION = re.compile(r"(dev\.azure\.com/[^/]+)(?:/defaultcollection)?(/[^/]+)?")
_BITBUCKET_CLOUD_SSH = re.compile(r"(?:alt)?ssh\.bitbucket\.org(/.+)")
_DATA_CENTER_HTTPS = re.compile(r"([^/]+)(?:/[^/]+)?/scm(/[^/]+/[^/]+)")
_DATA_CENTER_SSH = re.compile(r"[^/]+:7999/[^/]+/[^/]+")
_PORT = re.compile(r"^([^/]+):[0-9]+(?=/|$)")


def loosely(address: str) -> str:
    """A normalised URL without its scheme, in lower case and without its port."""
    return _PORT.sub(r"\1", address).lower()


def common_name(address: str) -> str:
    """`address` is a normalised URL without its scheme. Those of other hosts are returned as they are."""
    loose = loosely(address)
    if azure := _azure_name(loose):
        return azure
    if cloud := _BITBUCKET_CLOUD_SSH.fullmatch(loose):
        return f"bitbucket.org{cloud[1]}"
    if data_center := _DATA_CENTER_HTTPS.fullmatch(loose):
        return data_center[1] + data_center[2]
    return loose if _DATA_CENTER_SSH.fullmatch(address) else address


@lru_cache(maxsize=4096)
def repository_key(url: str) -> str:
    """Without the scheme, since SSH and HTTPS lead to the same repository."""
    try:
        return common_name(normalise_url(url).partition("://")[2].removesuffix(".git"))
    except ValueError:
        return url


def _azure_name(address: str) -> str | None:
    if ssh := _AZURE_SSH.fullmatch(address):
        return f"dev.azure.com/{ssh[1]}/_git/{ssh[2]}"
    if not (found := _AZURE.fullmatch(_AZURE_OLD_HOST.sub(r"dev.azure.com/\1/", address))):
        return None
    above, name = found["above"], found["name"]
    if cloud := _AZURE_ORGANISATION.fullmatch(above):
        above = cloud[1] + (cloud[2] or f"/{name}")  # a project with the repository's name may be left out
    return f"{above}/_git/{name}"
