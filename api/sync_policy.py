"""When a source is applied, how long Forestay waits for it, and what it may delete."""

from collections.abc import Iterator
from itertools import compress
from typing import Literal

from pydantic import Field

from forestay.api.errors import FieldError
from forestay.api.model import Json, Model
from forestay.api.scalars import Duration, seconds

SHORTEST_INTERVAL_SECONDS = 10
CONSENTS = ("pruneVolumes", "pruneNamespaces", "pruneCRDs")


class ApplyPolicy(Model):
    """What Applications and Syncs have in common."""

    interval: Duration = "3m"
    """Time between source checks. Below 10s it counts as 10s."""
    wait: bool = False
    """A sync succeeds only once everything is healthy and stable."""
    timeout: Duration = "5m"
    """How long each wait may take: for a wave, a hook, a deletion, or a cluster that does not answer."""
    stability_window: Duration = "20s"
    """How long workloads must stay Ready with no restart after a change, for its revision to be good."""
    rollback_on_failure: bool = False
    """A failed sync restores the last good revision and holds the failed content. Implies `wait`."""
    history_max: int = Field(default=10, ge=0)
    """Revisions kept; 0 keeps all. The last good one is never dropped."""
    prune_resources: bool | None = None
    """Delete objects that a release no longer declares. Default: as `prune`."""
    prune_volumes: bool = False
    """Let claims and volumes be deleted, by any route. Needs `prune`."""
    prune_namespaces: bool = False
    """Let Namespaces be deleted, by any route. Needs `prune`."""
    prune_crds: bool = Field(default=False, alias="pruneCRDs")
    """Let CustomResourceDefinitions be deleted, by any route. Needs `prune`."""
    prune_first: bool = False
    """Delete, wait until gone, then install. Needs `prune` or `pruneResources`."""
    allow_empty: bool = False
    """Accept a render of nothing. Without this it is an error, and deletes nothing."""
    adopt: bool = False
    """Take over objects that exist and that Forestay never owned. Without this they are a conflict."""
    suspend: bool = False
    """Stop acting. Reporting goes on."""
    deletion_policy: Literal["orphan", "delete"] = "orphan"
    """What its own deletion does to the objects: leave them running, or remove them."""

    @property
    def consents(self) -> frozenset[str]:
        given = self.prune_volumes, self.prune_namespaces, self.prune_crds
        return frozenset(compress(CONSENTS, given))


def needing_prune(fields: Json) -> Iterator[FieldError]:
    """The fields of a policy that are refused without `prune`."""
    for name in CONSENTS:
        if fields.get(name) is True:
            yield FieldError(name, "Forbidden: needs prune: true", "FieldValueForbidden")
    if fields.get("pruneFirst") is True and fields.get("pruneResources") is not True:
        message = "Forbidden: needs prune: true or pruneResources: true"
        yield FieldError("pruneFirst", message, "FieldValueForbidden")


class SyncPolicy(ApplyPolicy):
    """When and how the source is applied."""

    automated: bool = False
    """Apply new content and repair drift unasked. Otherwise only report, and wait for `sync`."""
    prune: bool = False
    """Delete releases that are no longer declared."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        if fields.get("prune") is not True:
            yield from needing_prune(fields)

    @property
    def interval_seconds(self) -> float:
        return max(seconds(self.interval), SHORTEST_INTERVAL_SECONDS)

    @property
    def waits(self) -> bool:
        return self.wait or self.rollback_on_failure

    @property
    def prunes_resources(self) -> bool:
        return self.prune if self.prune_resources is None else self.prune_resources

    def warnings(self) -> Iterator[str]:
        if seconds(self.interval) < SHORTEST_INTERVAL_SECONDS:
            yield f"spec.syncPolicy.interval: {self.interval} counts as {SHORTEST_INTERVAL_SECONDS}s"
        if self.waits and seconds(self.timeout) <= seconds(self.stability_window):
            yield (
                f"spec.syncPolicy.timeout: no changed workload can pass a stabilityWindow of "
                f"{self.stability_window} within {self.timeout}"
            )
