"""Recognise a commit that only scales content that was rolled back, and so cannot be its fix."""

from forestay.api.content import Release
from forestay.api.ledger import Content
from forestay.api.model import Json
from forestay.delivery.model.desired import SCALE_FIELDS, digest, manifests_in


def only_scales(wanted: Content, rejected: Content, restored: Content) -> bool:
    """If scaling was all that the rejected content did, then another number may well be the fix."""
    held = {(_delivery_of(each), each.scales or each.inputs) for each in rejected.releases}
    alike = {each.name for each in wanted.releases if (_delivery_of(each), each.scales) in held}
    is_scaled = _without_scale(wanted, alike) == _without_scale(rejected, alike)
    return is_scaled and _without_scale(rejected, set()) != _without_scale(restored, set())


def _delivery_of(release: Release) -> tuple[str, int, str | None, str | None]:
    """What `scales` does not vouch for, since it compares only the chart's own output."""
    return release.name, release.wave, release.image_registry, release.changes


def _without_scale(content: Content, left_out: set[str]) -> tuple[object, ...]:
    bodies = (
        digest([release.name, release.wave, _unscaled(manifest.body)], "")
        for release, manifest, _ in manifests_in(content)
        if release.name not in left_out
    )
    return content.namespace, content.registry_auth, content.namespace_metadata, sorted(bodies)


def _unscaled(body: Json) -> Json:
    if not isinstance(spec := body.get("spec"), dict):
        return body
    return body | {"spec": {name: value for name, value in spec.items() if name not in SCALE_FIELDS}}
