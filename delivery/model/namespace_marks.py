"""Foresee and judge what content does to the labels and annotations of namespaces."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from forestay.admission.policy.grants import Claim
from forestay.admission.policy.namespaces import Marks, is_guarded, is_unbounded, objections
from forestay.admission.policy.rules import Policies, Rules
from forestay.admission.policy.tenant_labels import tenant_manager
from forestay.api.model import Json
from forestay.api.names import FIELD_MANAGER
from forestay.api.namespace_metadata import NamespaceMetadata
from forestay.delivery.model.adoption import inherited_entries
from forestay.delivery.model.desired import NAMESPACE, Desired, Target, digest
from forestay.delivery.model.unit import Unit, on_cluster
from forestay.kube.objects import dig

_FIELDS = Marks._fields
# With `adopt`, what these set is the unit's to change. What a person set never is.
_PREDECESSORS = ("argocd-controller", "kustomize-controller")


class Relabelling(NamedTuple):
    """What `namespaceMetadata` does to one namespace."""

    name: str
    before: Marks
    after: Marks
    of_others: Marks
    wanted: Marks
    recorded: tuple[set[str], ...]
    """The keys of the labels and of the annotations for which `managedFields` name the unit."""

    @property
    def is_pending(self) -> bool:
        return self.before != self.after or self.recorded != tuple(map(set, self.wanted))

    def only(self, entries: Collection[tuple[str, str]]) -> "Relabelling":
        """The same for these entries, each a field and a key. The others stay as they are."""
        parts = []
        for field, present, theirs, asked in zip(
            _FIELDS, self.before, self.of_others, self.wanted, strict=True
        ):
            kept = {
                key: present[key] for key in present.keys() - theirs.keys() if (field, key) not in entries
            }
            parts.append(kept | {key: value for key, value in asked.items() if (field, key) in entries})
        return self._replace(after=_merged(self.of_others, Marks(*parts)), wanted=Marks(*parts))

    @property
    def differences(self) -> tuple[Json, Json]:
        """The namespace before and after, with only the entries that change."""

        def only_in(one: Marks, other: Marks) -> Json:
            pairs = zip(one, other, strict=True)
            return self.body(Marks(*(dict(sorted(a.items() - b.items())) for a, b in pairs)))

        return only_in(self.before, self.after), only_in(self.after, self.before)

    def body(self, marks: Marks) -> Json:
        metadata = {field: dict(entries) for field, entries in marks._asdict().items() if entries}
        return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name, **metadata}}


def manager_of(unit: Unit) -> str:
    as_tenant, as_administrator = _managers(unit)
    return as_administrator if is_unbounded(unit.spec.allow) else as_tenant


def _managers(unit: Unit) -> tuple[str, str]:
    """Each unit has field managers of its own, since several may share a namespace."""
    token, home = digest(unit.mark, "")[:16], on_cluster(unit.namespace, unit.cluster)
    return tenant_manager(home[:80], token), f"{FIELD_MANAGER}-{unit.name[:80]}-{token}"


def relabelling(unit: Unit, name: str, metadata: NamespaceMetadata | None, live: Json | None) -> Relabelling:
    wanted = Marks(metadata.labels, metadata.annotations) if metadata else Marks({}, {})
    entries = dig(live, "metadata", "managedFields") or []
    own = [each for each in entries if each["manager"] in _managers(unit)]
    inherited = [each for each in entries if unit.policy.adopt and each["manager"] in _PREDECESSORS]
    may_lower = unit.spec.allow.privileged or is_unbounded(unit.spec.allow)
    before, parts, to_write = _marks(live), [], []
    for field, present, asked in zip(_FIELDS, before, wanted, strict=True):
        ours = _keys(own, field)
        # Whoever comes to own an entry may remove it, so a tenant never does for one that confines it.
        guarded = set() if may_lower else set(filter(is_guarded, present.keys() - ours))
        claimed = ours | (_keys(inherited, field).intersection(asked) - guarded)
        free = claimed - _keys([each for each in entries if each not in (*own, *inherited)], field)
        parts.append({key: value for key, value in present.items() if key not in free})
        to_write.append(
            {key: value for key, value in asked.items() if key not in guarded or present[key] != value}
        )
    of_others, wanted = Marks(*parts), Marks(*to_write)
    current = [each for each in own if each["manager"] == manager_of(unit)]
    recorded = tuple(_keys(current, field) for field in _FIELDS)
    return Relabelling(name, before, _merged(of_others, wanted), of_others, wanted, recorded)


def against_relabelling(claim: Claim, change: Relabelling, policies: Policies, home: Rules) -> list[str]:
    found = [
        f"someone else has set {key} to another value; leave it out, or have them remove it"
        for theirs, asked in zip(change.of_others, change.wanted, strict=True)
        for key, value in asked.items()
        if theirs.get(key, value) != value
    ]
    found += objections(claim, change.name, change.before, change.after, change.of_others, policies, home)
    field = "spec.namespaceMetadata" if claim.scope else "spec.destination.namespaceMetadata"
    return [f"{field}: the namespace {change.name}: {each}" for each in found]


def permitted_part(claim: Claim, change: Relabelling, policies: Policies, home: Rules) -> Relabelling:
    """One entry that is refused must not keep the others from being repaired, restored or removed."""
    if not against_relabelling(claim, change, policies, home):
        return change
    accepted: set[tuple[str, str]] = set()
    for field, present, asked in zip(_FIELDS, change.before, change.wanted, strict=True):
        for key in sorted({*present, *asked}):
            if not against_relabelling(claim, change.only({*accepted, (field, key)}), policies, home):
                accepted.add((field, key))
    return change.only(accepted)


def declared_namespaces(unit: Unit, desired: Desired) -> list[Target]:
    """Those that have to be judged, hooks included."""
    bounded = () if is_unbounded(unit.spec.allow) else desired.targets
    return [target for target in bounded if target.ref.group_kind == NAMESPACE]


def against_declared(
    claim: Claim, target: Target, live: Json | None, policies: Policies, home: Rules
) -> Iterator[str]:
    return (f"{target}: {each}" for each in against_manifest(claim, target, live, policies, home))


def against_manifest(
    claim: Claim, target: Target, live: Json | None, policies: Policies, home: Rules
) -> list[str]:
    """An apply overrides every other manager, and removes what it no longer names or has adopted."""
    before, entries = _marks(live), dig(live, "metadata", "managedFields") or []
    is_new_to_us = not any(each["manager"] == FIELD_MANAGER for each in entries)
    own = inherited_entries(live) if live and is_new_to_us else []
    own += [each for each in entries if each["manager"] == FIELD_MANAGER]
    staying = []
    for field, present in zip(_FIELDS, before, strict=True):
        going = _keys(own, field) - _keys([each for each in entries if each not in own], field)
        # A hook is deleted and made again, and so loses everything.
        staying.append({key: value for key, value in present.items() if not (key in going or target.events)})
    after = _merged(Marks(*staying), _marks(target.body))
    return list(objections(claim, target.ref.name, before, after, before, policies, home))


def _marks(body: Json | None) -> Marks:
    def entries(field: str) -> Mapping[str, str]:
        return {key: value or "" for key, value in (dig(body, "metadata", field) or {}).items()}

    return Marks(*map(entries, _FIELDS))


def _merged(base: Marks, top: Marks) -> Marks:
    return Marks({**base.labels, **top.labels}, {**base.annotations, **top.annotations})


def _keys(entries: Collection[Json], field: str) -> set[str]:
    owned = (dig(entry, "fieldsV1", "f:metadata", f"f:{field}") or () for entry in entries)
    return {name.removeprefix("f:") for names in owned for name in names if name != "."}
