"""Take over objects that kubectl or Helm made, without recreating them."""

from collections import defaultdict

from forestay.api.ledger import Content
from forestay.api.model import Json
from forestay.api.names import FIELD_MANAGER
from forestay.delivery.model import field_sets
from forestay.delivery.model.adoption import inherited_entries
from forestay.kube.client import MERGE_PATCH, METADATA_LIST, Cluster

_JSON_PATCH = "application/json-patch+json"
_PAST = ("superseded", "uninstalled")
RETIRED_OWNER = "helm-adopted-by-forestay"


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


async def retire_helm_records(cluster: Cluster, deployer: Cluster, content: Content) -> None:
    """Change the `owner` label of Helm's release Secrets, so that Helm no longer finds the releases.

    The Secrets are not Forestay's to delete, and the label can be put back.
    """
    records, patch = (
        await helm_records(cluster, content.namespace),
        {"metadata": {"labels": {"owner": RETIRED_OWNER}}},
    )
    for name in (name for each in content.releases if each.charts for name in records.get(each.name, ())):
        path = f"/api/v1/namespaces/{content.namespace}/secrets/{name}"
        await deployer.request("PATCH", path, patch, content_type=MERGE_PATCH)


async def set_managers(deployer: Cluster, path: str, live: Json, managers: list[Json]) -> Json:
    metadata = {"managedFields": managers, "resourceVersion": live["metadata"]["resourceVersion"]}
    return await deployer.request("PATCH", path, {"metadata": metadata}, content_type=MERGE_PATCH)


async def predict_adoption(deployer: Cluster, path: str, applied: Json) -> Json:
    """Predict an adopted object once the fields of its former managers are removed.

    `applied` is the result of our dry-run apply. An apply cannot be dry-run with different `managedFields`,
    so the fields are removed here, and a second dry run fills in defaults and validates the result.
    """
    entries = applied["metadata"].get("managedFields", [])
    former = [entry for entry in inherited_entries(applied) if entry["manager"] != FIELD_MANAGER]
    staying = field_sets.union(entry for entry in entries if entry not in former)
    bare = field_sets.without(applied, field_sets.union(former), staying)
    return applied if bare == applied else await dry_run_as(deployer, path, applied, bare)


async def dry_run_as(deployer: Cluster, path: str, before: Json, after: Json) -> Json:
    """Dry-run an update of the whole object. It is sent as a patch, so the deployer needs no other verb."""
    patch = [{"op": "add", "path": f"/{name}", "value": after.get(name)} for name in before | after]
    return await deployer.request("PATCH", path, patch, params={"dryRun": "All"}, content_type=_JSON_PATCH)
