"""Compare what a render reaches with its `allow`, and work out the block that would pass."""

from typing import Any

from forestay.admission.policy.grants import entry_name, permits
from forestay.admission.policy.needs import Need
from forestay.admission.policy.reach import HOST_NETWORK
from forestay.admission.policy.verdict import Verdict, listed, quoted
from forestay.api.allow import Allow
from forestay.api.patterns import covers_path
from forestay.api.validation import field_errors

_WHAT = {
    "secrets": "uses the Secret {}, which the render does not own",
    "configs": "uses the ConfigMap {}, which the render does not own",
    "volumes": "uses the claim or data source {}, which the render does not own",
    "service_accounts": "uses the ServiceAccount {}, which the render does not own",
    "objects": "uses {}, which the render does not own",
    "persistent_volumes": "binds the PersistentVolume {}, which the render does not own",
    "network_volumes": "mounts the network volume {}",
    "external_ips": "takes the traffic to the address {}",
    "priority_classes": "has the system priority class {}",
    "rbac": "is a Role or RoleBinding",
    "host_paths": "uses the host path {}",
    "networks": "joins the network {}",
    "privileged": "goes beyond the Pod Security baseline",
    "namespaces": "reaches the namespace {}, which is not the destination",
    "cluster_resources": "is the cluster-scoped kind {}",
}


class Allowance:
    def __init__(self, allow: Allow) -> None:
        self._allow = allow
        self._places: dict[tuple[str, str, bool], dict[str, str]] = {}
        """For each thing that is asked for: who asks where, and in what words if not the usual ones."""

    def ask(self, who: str, need: Need) -> None:
        places = self._places.setdefault((need.entry, need.value, need.passed_on), {})
        places.setdefault(f"{who}: {need.field}", need.what)

    def verdict(self) -> Verdict:
        denials = []
        missing: dict[str, list[str]] = {}
        for (entry, value, passed_on), asked in self._places.items():
            places, name = list(asked), f"spec.allow.{entry_name(entry)}"
            what = (asked[places[0]] or _WHAT[entry]).format(quoted(value))
            if (entry, value) == ("networks", HOST_NETWORK):
                what = 'uses the network or ports of the host ("host")'
            if passed_on:
                what = f"{quoted(value) if value else 'true'} is more than the Sync allows"
                name = f"the Sync's {name}"
            if not passed_on and not _is_name(entry, value):
                advice = "that is no valid name, so correct it"
            elif permits(self._allow, entry, value):
                continue
            elif "*" in value:
                advice = f"narrow it, or widen {name}"
            else:
                missing.setdefault(entry, []).append(value)
                advice = f"add it to {name}" if value else f"set {name} to true"
            others = f" (also {listed(places[1:], 2)})" if places[1:] else ""
            denials.append(f"{places[0]}: {what}; {advice}{others}")
        return Verdict(tuple(denials), allow=self._widened(missing) if missing else None)

    def _widened(self, missing: dict[str, list[str]]) -> Allow:
        update: dict[str, Any] = {}
        for entry, values in missing.items():
            held = getattr(self._allow, entry)
            added = _outermost(values) if entry == "host_paths" else sorted(set(values))
            update[entry] = True if isinstance(held, bool) else held + added
        return self._allow.model_copy(update=update)


def _is_name(entry: str, value: str) -> bool:
    """A repository must not get a wildcard into the block that someone will paste."""
    return not value or ("*" not in value and not field_errors(Allow, {entry_name(entry): [value]}))


def _outermost(paths: list[str]) -> list[str]:
    roots: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not covers_path(roots[-1:], path):
            roots.append(path)
    return roots
