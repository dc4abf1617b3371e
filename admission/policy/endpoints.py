"""The rule for where Forestay connects on a namespace's behalf, and `grant.endpoints`.

Forestay's pods reach more of the cluster than a tenant's may, so a URL must not borrow their place in the
network. Whoever connects finds out whose address it is, and this module only judges the result.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from forestay.admission.policy.rules import Rules
from forestay.admission.policy.verdict import Verdict, quoted
from forestay.api.patterns import any_matches
from forestay.api.urls import normalise_url, parse_url, split_server

THE_CLUSTER = ""
"""The holder of an address that is in the cluster and of no namespace, as those of nodes are."""

_API_SERVER = re.compile(r"kubernetes(\.default(\.svc(\.cluster\.local)?)?)?")
_CLUSTER_NAME = re.compile(r".+\.(?P<namespace>[^.]+)\.(svc|(svc|pod)\.cluster\.local)")


class Contact(NamedTuple):
    """One connection, as a cache must remember it to judge it for the next namespace that asks."""

    url: str
    """As Policies name it: for a request to a registry, its `oci://` URL."""
    holders: Sequence[str]
    """The namespaces, or THE_CLUSTER, that hold its addresses. Empty outside the cluster."""
    is_plain: bool = False
    """It uses HTTP without TLS."""

    @classmethod
    def by_name(cls, url: str) -> Self:
        """What the URL alone tells. One that cannot be parsed is refused elsewhere."""
        try:
            return cls(url, holders_by_name(parse_url(url).host))
        except ValueError:
            return cls(url, ())


class Endpoints(NamedTuple):
    """Where in the cluster one namespace may have Forestay connect. The default is nowhere."""

    namespace: str = ""
    patterns: Sequence[str] = ()

    @classmethod
    def of(cls, namespace: str, rules: Rules) -> Self:
        return cls(namespace, [pattern for policy in rules.policies for pattern in policy.endpoints])

    def check(self, contact: Contact) -> Verdict:
        """The message is the same whoever holds the address, so it tells nothing of other namespaces."""
        is_foreign = any(holder == THE_CLUSTER or holder != self.namespace for holder in contact.holders)
        if not is_foreign or self._grants(contact.url):
            return Verdict()
        problem = "leads to kube-apiserver, a node, or a Service or pod of another namespace"
        return _refusal(contact.url, problem)

    def check_plain(self, contact: Contact) -> Verdict:
        """A pattern for a registry outside the cluster does not let whoever breaks its TLS have HTTP."""
        is_meant = contact.url.startswith("http://") or bool(contact.holders)
        if not contact.is_plain or (is_meant and self._grants(contact.url)):
            return Verdict()
        return _refusal(contact.url, "is served over plain HTTP")

    def _grants(self, url: str) -> bool:
        return any_matches(self.patterns, normalise_url(url))


NO_ENDPOINTS = Endpoints()


def holders_by_name(host: str) -> list[str]:
    """Names count before DNS is asked, whose answer would tell whether another namespace has a Service."""
    if _API_SERVER.fullmatch(host):
        return [THE_CLUSTER]
    found = _CLUSTER_NAME.fullmatch(host)
    return [found["namespace"]] if found else []


def _refusal(url: str, problem: str) -> Verdict:
    normal = normalise_url(url)
    server, path = split_server(normal)
    denial = f"{quoted(normal)} {problem}; a Policy must have it in grant.endpoints"
    return Verdict((denial,), grant_lists={"endpoints": [f"{server}**" if path else normal]})
