"""Mark the claims that a StatefulSet leaves behind, while it is still there to show that it made them."""

from forestay.admission.policy.promises import CLAIM, promised_as, promises
from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.delivery.model.left_claims import LEFT_BY, has_labels, left_by
from forestay.delivery.runtime.session import Session
from forestay.kube.client import MERGE_PATCH, METADATA_LIST
from forestay.kube.objects import ObjectRef


async def mark_left_claims(session: Session, ref: ObjectRef, stateful_set: Json) -> None:
    labels = {each.target: each.labels for each in promises(stateful_set, ref, ref.namespace)}
    if not labels:
        return
    path = f"/api/v1/namespaces/{ref.namespace}/persistentvolumeclaims"
    patch = {"metadata": {"annotations": {LEFT_BY: left_by(session.unit)}}}
    for claim in [each async for each in session.shared.cluster.items(path, accept=METADATA_LIST)]:
        name = claim["metadata"]["name"]
        stem = promised_as(ObjectRef(*CLAIM, ref.namespace, name))
        if stem in labels and has_labels(claim, labels[stem]):
            try:
                await session.deployer.request("PATCH", f"{path}/{name}", patch, content_type=MERGE_PATCH)
            except StatusError as error:
                # An account without that right still deletes. Its source then returns through `allow`.
                if error.code not in (403, 404):
                    raise
