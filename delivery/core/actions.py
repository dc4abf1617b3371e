"""All that the core can ask of the world. `engine/executor.py` carries each out, and a test can stand in.

The type in brackets is that of the result, which comes back to the core as a fact. Any action may end in a
Failure instead.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Generic, NamedTuple, TypeVar, dataclass_transform

from forestay.api.delivery_status import PendingRequest
from forestay.api.ledger import Content
from forestay.delivery.core.findings import SourceCheck
from forestay.delivery.failures import Failure
from forestay.delivery.health.verdict import Health
from forestay.delivery.model.changes import Changes
from forestay.delivery.model.desired import Desired, Target
from forestay.delivery.model.plan import Leftover, Plan, Standing, Wait
from forestay.delivery.model.pod_use import RunningPod
from forestay.delivery.model.proposal import Proposal
from forestay.delivery.ownership.declarations import Declaration
from forestay.delivery.ownership.neighbours import Objection
from forestay.kube.objects import ObjectRef

T = TypeVar("T")

Targets = tuple[Target, ...]
Refs = frozenset[ObjectRef]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Action(Generic[T]):
    """Each subclass is a frozen dataclass, so that its result can be looked up by value."""

    is_lasting: ClassVar[bool] = False
    """Its result holds for the whole phase, whatever is written meanwhile."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True)(cls)


class Question(Action[T]):
    """Gathers facts. It may prepare for that, as by creating a namespace, but writes no declared object."""


class Command(Action[T]):
    """Changes the cluster, the inventory or what other units know. Each is safe to repeat after a crash."""


class HookEvents(NamedTuple):
    by_release: dict[str, str]
    release_digests: dict[str, str]


class HookRun(NamedTuple):
    has_ended: bool
    health: Health


class Applied(NamedTuple):
    wait: Wait | None = None
    rules_in_the_way: Refs = frozenset()
    """Quotas, policies and the like that cause `refusal`, and that the same content no longer declares."""
    refusal: Failure | None = None


class Deleted(NamedTuple):
    lingering: list[ObjectRef]
    """The delete was accepted, and the object is still there."""
    kept: dict[ObjectRef, str]
    """The guard objected at the last moment."""
    refused: dict[ObjectRef, str]


class Resolve(Question[Desired]):
    """Stored content, as objects of the kinds that the cluster serves now."""

    is_lasting = True
    digest: str


class ReadContent(Question[Content]):
    is_lasting = True
    digest: str


class RequirePermission(Question[None]):
    """Fails unless `allow` and the Policies permit this content, or without one, the spec itself."""

    is_lasting = True
    desired: Desired | None


class OnlyScales(Question[bool]):
    """The rule in `scaling.py`, which is too slow for the event loop, on three stored contents."""

    wanted: str
    rejected: str
    restored: str


class PassGates(Question[Failure | None]):
    """Fails if a gate refuses. Otherwise gives the reason why the operation must wait, if it must."""

    proposal: Proposal


class PlanHooks(Question[HookEvents]):
    proposal: Proposal


class MakePlan(Question[Plan]):
    desired: Desired
    running: Desired | None
    after_writes: bool = False


class DryRun(Question[Changes]):
    desired: Desired
    targets: Targets


class CheckHealth(Question[list[Standing]]):
    targets: Targets


class FindAwaitingHooks(Question[set[ObjectRef]]):
    """Deleted webhook configurations that must not come back without their release's hooks."""

    desired: Desired
    targets: Targets


class WatchHook(Question[HookRun]):
    hook: Target


class FindLeftovers(Question[list[Leftover]]):
    """Objects of the inventory that `desired` does not declare, and that are not proved to be gone."""

    desired: Desired
    only: Refs | None = None


class FindUnplanned(Question[list[str]]):
    """When Applications leave an app set: those that stay or join, and have yet to render their source."""

    desired: Desired
    doomed: Refs


class FindPods(Question[list[RunningPod]]):
    """Those that have not ended and could use one of these objects."""

    refs: Refs


class ArePodsGoing(Question[bool]):
    pods: tuple[RunningPod, ...]


class FindHeirs(Question[set[ObjectRef]]):
    """Those of the objects that another unit declares, and will take over."""

    refs: Refs


class AskNeighbours(Question[Mapping[ObjectRef, Objection]]):
    """Calls `Neighbours.objections`, which explains the fields. `since` is set only during a removal."""

    refs: Refs
    undone: Refs
    since: float | None


class PollSource(Command[SourceCheck]):
    """Take in a source check that has ended, and start one that is due. It does not wait for any."""

    request: PendingRequest | None = field(hash=False)


class ImportManifests(Command[tuple[str, str]]):
    """Store a copy of manifests that the unit's Platform recorded. Gives their source revision and digest."""

    name: str


class Declare(Command[None]):
    declaration: Declaration


class Save(Command[None]):
    at_once: bool = True
    """Otherwise with the next save, for what the next pass would find out again after a crash."""


class EnterNewObjects(Command[None]):
    """If these are all new, put them in the inventory now. That saves the first step a write to etcd."""

    desired: Desired
    targets: Targets


class Apply(Command[Applied]):
    """Write all of these, or if the dry run refuses one, none."""

    desired: Desired
    targets: Targets


class LabelNamespaces(Command[bool]):
    """Make the destination true to the content's `namespaceMetadata`. Gives whether that changed anything."""

    desired: Desired


class ClearHook(Command[bool]):
    """Delete what the hook's last run left. Gives whether that is gone."""

    hook: Target


class StartHook(Command[Wait | None]):
    """Create the hook's object, unless this run has done so."""

    hook: Target


class CleanUpHooks(Command[None]):
    hooks: Targets
    outcome: str = "hook-succeeded"


class ClearStuckPods(Command[None]):
    desired: Desired
    stateful_sets: tuple[Standing, ...]


class Doom(Command[None]):
    """Note which leftovers a sync has decided to delete, so that later passes go on trying."""

    leftovers: Refs
    doomed: Refs


class Delete(Command[Deleted]):
    leftovers: tuple[Leftover, ...]
    leaving: Refs
    """All that is deleted in this prune, which the guard needs to judge a Namespace or a CRD."""


class SuspendDismissed(Command[None]):
    """Suspend the Applications that have left an app set and are not deleted."""

    leftovers: tuple[Leftover, ...]


class RetireHelmRecords(Command[None]):
    desired: Desired
