"""Which of a release's manifests are hooks, and by whose rules they run.

A chart that has only Helm's hooks follows Helm. Everything else follows Argo CD, which gives Helm's events
phases of its own, so that hooks of both kinds have one order.
"""

from collections.abc import Iterator

from forestay.api.content import Manifest, Release
from forestay.api.hook_phases import (
    ARGO_DELETE_POLICY,
    ARGO_HOOK,
    DELETE_POLICIES,
    HELM_HOOK,
    SYNC,
    is_argo_hook,
    listed_in,
    phases_of,
)
from forestay.api.model import Json
from forestay.delivery.model.other_tools import Effect, asks_for

Events = frozenset[str] | None
"""Helm's events or Argo CD's phases. None for an ordinary object, and empty for one that is never applied."""

_RUN_TO_AN_END = (("batch/v1", "Job"), ("v1", "Pod"))


def with_events(release: Release) -> Iterator[tuple[Manifest, Events]]:
    everything = (*release.objects, *release.hooks)
    follows_helm = bool(release.charts or release.hooks) and not any(is_argo_hook(m.body) for m in everything)
    for is_helm_hook, manifests in ((False, release.objects), (True, release.hooks)):
        for manifest in manifests:
            body = manifest.body
            if not follows_helm or listed_in(body, ARGO_HOOK):
                events = phases_of(body)
            else:
                events = frozenset(map(str.lower, listed_in(body, HELM_HOOK))) if is_helm_hook else None
            yield manifest, frozenset([SYNC]) if events is None and _runs_at_every_sync(body) else events


def is_of_deletion(event: str | None) -> bool:
    return (event or "").lower().endswith("delete")


def named_policies(body: Json, *, follows_argo: bool) -> set[str]:
    """The delete policies that a hook names, by Helm's names for them."""
    policies = {policy.lower() for policy in listed_in(body, "helm.sh/hook-delete-policy")}
    if follows_argo:
        policies.update(DELETE_POLICIES.get(policy, policy) for policy in listed_in(body, ARGO_DELETE_POLICY))
    return policies


def _runs_at_every_sync(body: Json) -> bool:
    """Argo CD documents `Force=true,Replace=true` as the way to do that without a hook."""
    is_job = (body["apiVersion"], body["kind"]) in _RUN_TO_AN_END
    return is_job and bool(asks_for(body, Effect.OVERWRITE) and asks_for(body, Effect.REPLACE))
