"""What Kubernetes deletes along with a Namespace or a CRD, whoever made it."""

from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.delivery.rollout.session import Shared
from forestay.delivery.rollout.targets import NAMESPACE
from forestay.delivery.rollout.traffic import for_each
from forestay.kube.client import METADATA_LIST
from forestay.kube.discovery import Resource
from forestay.kube.objects import ObjectRef, dig, group_of

# Their controllers copy annotations onto them, and leave them there when the workload loses them.
_PAST_TEMPLATES = {("apps", "ReplicaSet"), ("apps", "ControllerRevision")}


async def contents(shared: Shared, ref: ObjectRef, live: Json) -> dict[ObjectRef, Json]:
    """The metadata of each that is not on its way out. Raises StatusError if a kind cannot be listed."""
    if ref.group_kind == NAMESPACE:
        namespace, resources = ref.name, await shared.discovery.deleted_with_a_namespace()
    else:
        namespace, resources = "", _served_by(live)

    async def objects_of(resource: Resource) -> list[tuple[ObjectRef, Json]]:
        pages = shared.cluster.pages(resource.collection(namespace), accept=METADATA_LIST)
        try:
            items = [item async for page in pages for item in page["items"] or ()]
        except StatusError as error:
            if error.code == 404:  # the kind has gone, or was never established
                return []
            raise StatusError(error.code, error.reason, f"{resource.plural}: {error.message}") from error
        kind = group_of(resource.api_version), resource.kind
        return [
            (ObjectRef(*kind, item["metadata"].get("namespace", ""), item["metadata"]["name"]), item)
            for item in items
            if "deletionTimestamp" not in item["metadata"]
            and not (kind in _PAST_TEMPLATES and dig(item, "metadata", "ownerReferences"))
        ]

    return dict(each for found in await for_each(resources, objects_of) for each in found)


def _served_by(definition: Json) -> list[Resource]:
    """In the version that is stored, if that is served, so that no conversion webhook is needed."""
    spec, names = definition["spec"], definition["spec"]["names"]
    served = sorted((each for each in spec["versions"] if each["served"]), key=lambda v: not v["storage"])
    return [
        Resource(
            f"{spec['group']}/{each['name']}", names["kind"], names["plural"], spec["scope"] != "Cluster"
        )
        for each in served[:1]
    ]
