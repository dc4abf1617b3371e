"""Recognise a commit that only scales content that was rolled back, and so cannot be its fix."""

from forestay.api.ledger import Content
from forestay.api.model import Json
from forestay.delivery.model.desired import digest, manifests_in

# Of workloads and of custom resources with a scale, of HorizontalPodAutoscalers, and of KEDA's ScaledObjects.
_SCALE_FIELDS = ("replicas", "minReplicas", "maxReplicas", "minReplicaCount", "maxReplicaCount")


def only_scales(wanted: Content, rejected: Content, restored: Content) -> bool:
    """If scaling was all that the rejected content did, then another number may well be the fix."""
    return _without_scale(wanted) == _without_scale(rejected) != _without_scale(restored)


def _without_scale(content: Content) -> tuple[str, str | None, list[str]]:
    bodies = (
        digest([release.name, release.wave, _unscaled(manifest.body)], "")
        for release, manifest, _ in manifests_in(content)
    )
    return content.namespace, content.registry_auth, sorted(bodies)


def _unscaled(body: Json) -> Json:
    if not isinstance(spec := body.get("spec"), dict):
        return body
    return body | {"spec": {name: value for name, value in spec.items() if name not in _SCALE_FIELDS}}
