"""Take over objects that kubectl or Helm made, without recreating them."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from forestay.api.model import Json
from forestay.api.names import FIELD_MANAGER
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled, listed
from forestay.delivery.model import field_sets
from forestay.delivery.model.changes import EVERYTHING, Action, Change
from forestay.delivery.model.desired import SECRET
from forestay.delivery.model.exemptions import keeps_edits
from forestay.kube.client import MERGE_PATCH, METADATA_LIST, Cluster
from forestay.kube.objects import dig

# Tools whose place we take. Their fields become ours, or one that is dropped from Git would stay for good.
_PREDECESSORS = {
    "helm",
    "kubectl",
    "kubectl-create",
    "kubectl-client-side-apply",
    "before-first-apply",
    "argocd-controller",
    "kustomize-controller",
    "helm-controller",
    "configsync.gke.io",
}
_JSON_PATCH = "application/json-patch+json"
_PAST = ("superseded", "uninstalled")
_RETIRED_OWNER = "helm-adopted-by-forestay"


async def helm_records(cluster: Cluster, namespace: str) -> dict[str, list[str]]:
    """The names of the Secrets in which Helm keeps each live release of a namespace."""
    records, is_live = defaultdict(list), set()
    path = f"/api/v1/namespaces/{namespace}/secrets"
    async for page in cluster.pages(path, {"labelSelector": "owner=helm"}, METADATA_LIST):
        for item in page["items"] or ():
            labels = item["metadata"]["labels"]
            records[labels.get("name", "")].append(item["metadata"]["name"])
            if labels.get("status") not in _PAST:
                is_live.add(labels.get("name", ""))
    return {release: names for release, names in records.items() if release in is_live}


async def retire_helm_record(deployer: Cluster, namespace: str, name: str) -> None:
    """Helm finds releases by a label. The record is not ours to delete, and the label can be put back."""
    patch = {"metadata": {"labels": {"owner": _RETIRED_OWNER}}}
    await deployer.request(
        "PATCH", f"/api/v1/namespaces/{namespace}/secrets/{name}", patch, content_type=MERGE_PATCH
    )


def managers_after_adoption(live: Json) -> list[Json] | None:
    """The `managedFields` in which our predecessors' fields are ours. None if there are no such fields."""
    if not (inherited := inherited_entries(live)):
        return None
    others = [entry for entry in live["metadata"]["managedFields"] if entry not in inherited]
    return [field_sets.our_entry(live["apiVersion"], field_sets.union(inherited)), *others]


async def set_managers(deployer: Cluster, path: str, live: Json, managers: list[Json]) -> Json:
    metadata = {"managedFields": managers, "resourceVersion": live["metadata"]["resourceVersion"]}
    return await deployer.request("PATCH", path, {"metadata": metadata}, content_type=MERGE_PATCH)


async def predict_adoption(deployer: Cluster, path: str, applied: Json) -> Json:
    """What an object becomes once the fields of our predecessors go too. `applied` is a dry run of ours.

    An apply cannot be dry-run with other owners than the stored ones. So the fields are taken out here, and
    the cluster fills in its defaults and judges the result.
    """
    entries = applied["metadata"].get("managedFields", [])
    former = [entry for entry in inherited_entries(applied) if entry["manager"] != FIELD_MANAGER]
    staying = field_sets.union(entry for entry in entries if entry not in former)
    bare = field_sets.without(applied, field_sets.union(former), staying)
    return applied if bare == applied else await dry_run_as(deployer, path, applied, bare)


async def dry_run_as(deployer: Cluster, path: str, before: Json, after: Json) -> Json:
    """Dry-run an update of the whole object. It is sent as a patch, which is all that a deployer needs."""
    patch = [{"op": "add", "path": f"/{name}", "value": after.get(name)} for name in before | after]
    return await deployer.request("PATCH", path, patch, params={"dryRun": "All"}, content_type=_JSON_PATCH)


def secret_refusal(changes: Iterable[Change]) -> Stalled | None:
    """A chart that makes up passwords would replace the live ones, and a stored Secret cannot be had back."""
    problems = []
    for change in changes:
        is_new_to_us = change.action is Action.ADOPT or (
            change.action is Action.TAKE_OVER and not change.drifted
        )
        if is_new_to_us and change.target.ref.group_kind == SECRET and change.live:
            keys = ", ".join(_changed_keys(change.live, change.target.body, change.ignored))
            if keys:
                problems.append(f"{change.target}: adopting it would change the keys {keys}")
    advice = '\nGive the chart the live values, or accept the change with a sync of {"force": true}.'
    return Stalled(Reason.AWAITING_SYNC, listed(problems) + advice) if problems else None


def _changed_keys(live: Json, wanted: Json, ignored: Collection[str]) -> list[str]:
    """A key that is not declared goes only if it becomes ours. One that a controller added stays."""
    before, after = live.get("data") or {}, wanted.get("data") or {}
    inherited = {name for entry in inherited_entries(live) for name in dig(entry, "fieldsV1", "f:data") or ()}

    def changes(key: str) -> bool:
        if key not in after:
            return f"f:{key}" in inherited
        return before[key] != after[key] and "/data" not in ignored and f"/data/{key}" not in ignored

    return [] if EVERYTHING in ignored else sorted(filter(changes, before))


def inherited_entries(live: Json) -> list[Json]:
    """In whatever API version they were written. A field that today's version lacks does no harm."""
    managers = {*_PREDECESSORS, FIELD_MANAGER}
    if keeps_edits(live):
        managers = {name for name in managers if not name.startswith("kubectl")}
    entries = live["metadata"].get("managedFields", [])
    return [entry for entry in entries if entry["manager"] in managers and not entry.get("subresource")]
