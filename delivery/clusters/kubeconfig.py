"""Refuse a Cluster's kubeconfig unless it is only data, which runs no program and reads no local file.

Fields are permitted by a list, so one that a later kubectl learns to run or read is refused too. Messages
quote nothing of the file but the names of known fields: with one wrong indent, a token becomes a key.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.api.urls import parse_endpoint
from forestay.delivery.failures import Stalled, listed
from forestay.delivery.sources.addresses import is_forbidden
from forestay.kube.kubeconfig import Kubeconfig, KubeconfigError
from forestay.kube.yaml_reader import YamlError, read_settings

_PERMITTED: dict[str, dict[str, type]] = {
    "cluster": {
        "server": str,
        "certificate-authority-data": str,
        "tls-server-name": str,
        "insecure-skip-tls-verify": bool,
        "disable-compression": bool,
        "extensions": list,
    },
    "user": {"token": str, "client-certificate-data": str, "client-key-data": str, "extensions": list},
    "context": {"cluster": str, "user": str, "namespace": str, "extensions": list},
}
_USE_CREDENTIALS = "use token, or client-certificate-data and client-key-data"
_WHY_NOT = {
    "exec": f"it runs a program; {_USE_CREDENTIALS}",
    "auth-provider": f"it runs a plugin; {_USE_CREDENTIALS}",
    "tokenFile": "it reads a local file; use token",
    **{
        name: f"it reads a local file; use {name}-data, as `kubectl config view --flatten` does"
        for name in ("certificate-authority", "client-certificate", "client-key")
    },
    **dict.fromkeys(("username", "password"), f"Kubernetes takes no passwords; {_USE_CREDENTIALS}"),
    **dict.fromkeys(
        ("as", "as-uid", "as-groups", "as-user-extra"), "Forestay chooses whom it acts as; leave it out"
    ),
    "proxy-url": "Forestay connects to clusters directly; leave it out",
}


def read_kubeconfig(data: bytes, limits: Limits) -> Kubeconfig:
    """Parse and check a Cluster's kubeconfig. Raises Stalled, listing every problem."""
    try:
        document = read_settings(data, limits)
    except YamlError as error:
        raise refused([f"it is not valid YAML, at line {error.line}"]) from None
    if not isinstance(document, dict):
        raise refused(["it is not a kubeconfig: it must have clusters, users and contexts"])
    if problems := [problem for section in _PERMITTED for problem in _section_problems(document, section)]:
        raise refused(problems)
    contexts = document.get("contexts") or []
    name = document.get("current-context") or (contexts[0].get("name") if len(contexts) == 1 else None)
    context = _named(document, "context", name, "current-context")
    cluster = _named(document, "cluster", context.get("cluster"), "the current context's cluster")
    user = _named(document, "user", context.get("user"), "the current context's user")
    try:
        config = Kubeconfig.of(cluster, user)
    except KubeconfigError as error:
        raise refused([*_server_problems(cluster), str(error)]) from None
    if problems := [*_server_problems(cluster), *_credential_problems(config)]:
        raise refused(problems)
    return config


def refused(problems: list[str]) -> Stalled:
    return Stalled(Reason.KUBECONFIG_REFUSED, listed(problems))


def _section_problems(document: Json, section: str) -> Iterator[str]:
    """The refused fields of every entry in a section, whether or not the current context uses it."""
    entries, permitted = document.get(f"{section}s") or [], _PERMITTED[section]
    for index, entry in enumerate(entries if isinstance(entries, list) else [None]):
        where = f"{section}s[{index}].{section}"
        if not isinstance(entry, dict) or not isinstance(fields := entry.get(section) or {}, dict):
            yield f"{where}: must be a mapping, in a list of entries with name and {section}"
            continue
        for name, value in fields.items():
            if name in permitted:
                if value is not None and not isinstance(value, permitted[name]):
                    yield f"{where}.{name}: must be a {permitted[name].__name__}"
            elif name not in _WHY_NOT:
                yield f"{where}: has an unknown field; it may have {', '.join(permitted)}"
            elif value is not None:
                yield f"{where}.{name}: {_WHY_NOT[name]}"


def _named(document: Json, section: str, name: Any, who: str) -> Json:
    found = [entry for entry in document.get(f"{section}s") or () if name and entry.get("name") == name]
    if len(found) != 1:
        raise refused([f"{who} must name exactly one entry of {section}s"])
    return found[0].get(section) or {}


def _server_problems(cluster: Json) -> Iterator[str]:
    if problem := url_problem(cluster.get("server") or ""):
        yield f"server: {problem}"
    if cluster.get("insecure-skip-tls-verify") and cluster.get("certificate-authority-data"):
        yield "insecure-skip-tls-verify: it contradicts certificate-authority-data; leave it out"


def url_problem(server: str) -> str | None:
    expected = "must be an https:// URL without a user or a query"
    try:
        url = parse_endpoint(server)
    except ValueError as error:
        return f"{expected}, and {error}"
    if url.scheme != "https" or url.has_user or url.query or url.fragment or not server.isprintable():
        return expected
    with suppress(ValueError):  # a name is checked when it is resolved
        if is_forbidden(url.host):
            return "it is a link-local, multicast or metadata address, to which Forestay never connects"
    return None


def _credential_problems(config: Kubeconfig) -> Iterator[str]:
    if bool(config.certificate) != bool(config.key):
        yield "client-certificate-data and client-key-data: each needs the other"
    elif not (config.token or config.key):
        yield f"the current context's user has no credentials; {_USE_CREDENTIALS}"
    if not (config.token.isascii() and config.token.isprintable()):
        yield "token: must be printable ASCII on one line"
