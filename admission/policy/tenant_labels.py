"""Tell which labels of a namespace only a tenant has set, so that they earn it no grant.

A label is judged when it is written, but a Policy that selects on it may come later. The name of the field
manager is the record: it stays when the Application goes, and changes in the same write as the label.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from forestay.admission.policy.rules import NAME_LABEL, CompiledPolicy, Policies, Rules
from forestay.api.model import Json
from forestay.api.names import FIELD_MANAGER
from forestay.kube.objects import dig

_PREFIX = f"{FIELD_MANAGER}-tenant/"


def tenant_manager(home: str, token: str) -> str:
    return f"{_PREFIX}{home}/{token}"


class Namespace(NamedTuple):
    name: str
    labels: dict[str, str]
    set_by_tenants: Mapping[str, frozenset[str]]
    """The key of each label that nobody else has set, with the namespaces of those who did."""

    @classmethod
    def of(cls, body: Json) -> "Namespace":
        return cls(body["metadata"]["name"], body["metadata"].get("labels", {}), _set_by_tenants(body))

    def rules(self, policies: Policies, find: Callable[[str], "Namespace | None"]) -> Rules:
        """A tenant's label brings a Policy's rules, but its grant only if the tenant has that already."""

        def may_grant(policy: CompiledPolicy) -> bool:
            def has_it(home: str) -> bool:
                return (found := find(home)) is not None and found._is_selected(policy, lambda _: False)

            return self._is_selected(policy, has_it)

        if not self.set_by_tenants:
            return policies.selecting(self.name, self.labels)
        return policies.selecting(self.name, self.labels, may_grant)

    def _is_selected(self, policy: CompiledPolicy, is_trusted: Callable[[str], bool]) -> bool:
        doubtful = {key for key, homes in self.set_by_tenants.items() if not any(map(is_trusted, homes))}
        labels = {key: value for key, value in self.labels.items() if key not in doubtful}
        name = {NAME_LABEL: self.name}
        return policy.selects(self.name, labels | name) and policy.selects(self.name, self.labels | name)


def _set_by_tenants(namespace: Json) -> dict[str, frozenset[str]]:
    homes: dict[str, frozenset[str]] = {}
    of_others = set()
    for entry in namespace["metadata"].get("managedFields") or ():
        manager = entry.get("manager", "")
        for name in dig(entry, "fieldsV1", "f:metadata", "f:labels") or ():
            key = name.removeprefix("f:")
            if manager.startswith(_PREFIX):
                homes[key] = homes.get(key, frozenset()) | {manager.split("/")[1]}
            else:
                of_others.add(key)
    return {key: each for key, each in homes.items() if key not in of_others}
