"""The order of an operation, as a pure function of what it applies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import cast

from forestay.api.hook_phases import (
    OF_EVERY_SYNC,
    POST_DELETE,
    POST_SYNC,
    PRE_DELETE,
    PRE_SYNC,
    SYNC,
    SYNC_FAIL,
)
from forestay.api.names import GROUP
from forestay.api.steps import StepAction, StepKey
from forestay.delivery.model.desired import DEFINITION, NAMESPACE, Desired, Target
from forestay.delivery.model.other_tools import Effect, asks_for
from forestay.kube.objects import ObjectRef

_RBAC = "rbac.authorization.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"

# Kinds are applied in these stages, in order, so that what an object needs exists before it does.
_STAGES: dict[str, set[tuple[str, str]]] = {
    "definitions": {DEFINITION, NAMESPACE, (GROUP, "Policy")},
    "accounts": {
        ("", "ServiceAccount"),
        ("", "ResourceQuota"),
        ("", "LimitRange"),
        (_RBAC, "Role"),
        (_RBAC, "ClusterRole"),
        ("scheduling.k8s.io", "PriorityClass"),
        ("storage.k8s.io", "StorageClass"),
        ("node.k8s.io", "RuntimeClass"),
        (GROUP, "Cluster"),
        (GROUP, "Module"),
    },
    "configuration": {
        ("", "ConfigMap"),
        ("", "Secret"),
        (_RBAC, "RoleBinding"),
        (_RBAC, "ClusterRoleBinding"),
        (GROUP, "ModulePatch"),
    },
    "objects": set(),
    "webhooks": {
        (_ADMISSION, "MutatingWebhookConfiguration"),
        (_ADMISSION, "ValidatingWebhookConfiguration"),
        (_ADMISSION, "MutatingAdmissionPolicyBinding"),
        (_ADMISSION, "ValidatingAdmissionPolicyBinding"),
        ("apiregistration.k8s.io", "APIService"),
    },
}
LATE_KINDS = "late kinds"
"""The stage of objects whose kind may be served only once the sync is under way."""
_STAGE_NAMES = list(_STAGES)
_OF_OTHER_KINDS = _STAGE_NAMES.index("objects")
_STAGE_OF = {kind: index for index, kinds in enumerate(_STAGES.values()) for kind in kinds}


@dataclass(frozen=True)
class Step:
    key: StepKey
    """Unique within an operation, and stored once the step is done."""
    targets: tuple[Target, ...] = ()
    """The step's objects. For a hook that runs alone, its event's hooks so far, ending with itself."""

    @property
    def runs_a_hook(self) -> bool:
        return self.key.action in ("hook", "await")

    def __str__(self) -> str:
        key = self.key
        return f"{key.occasion} hook {self.targets[-1].ref}" if self.runs_a_hook else key.action


def stage_of(ref: ObjectRef) -> int:
    return _STAGE_OF.get(ref.group_kind, _OF_OTHER_KINDS)


def is_custom(ref: ObjectRef) -> bool:
    return "." in ref.group and not ref.group.endswith(".k8s.io")


def deletion_order(ref: ObjectRef) -> tuple[int, bool]:
    """A sort key for deletion: the apply stages in reverse, with custom resources first in each."""
    return -stage_of(ref), not is_custom(ref)


def hook_key(occasion: str | None, hook: Target, action: StepAction = "hook") -> StepKey:
    _, kind, namespace, name = hook.ref
    return StepKey(action=action, occasion=occasion, kind=kind, namespace=namespace or None, name=name)


def steps(
    desired: Desired,
    events: Mapping[str, str],
    leaving: Sequence[Target] = (),
    *,
    wait: bool = False,
    prune_first: bool = False,
) -> list[Step]:
    """The steps of an operation, in order.

    `events` gives the Helm event of each release whose hooks run. `leaving` holds the hooks of the releases
    that are being deleted.
    """
    asked = tuple(events.items()), tuple(leaving), wait, prune_first
    if asked not in desired.orders:  # the core asks again for each step, and there may be many objects
        desired.orders.clear()
        desired.orders[asked] = _order(desired, events, leaving, wait=wait, prune_first=prune_first)
    return cast(list[Step], desired.orders[asked])


def _order(
    desired: Desired, events: Mapping[str, str], leaving: Sequence[Target], *, wait: bool, prune_first: bool
) -> list[Step]:
    prune = Step(StepKey(action="prune"))
    removal = [*_hooks(leaving, events, "pre"), prune, *_hooks(leaving, events, "post")]
    if leaving:
        removal.append(Step(StepKey(action="prune", occasion="post-delete")))  # prunes the hooks themselves
    release_waves = sorted(
        {wave[0] for wave in (*(each.wave for each in desired.targets), *desired.awaited.values())}
    )
    installation = []
    for wave in release_waves:
        installation += _release_wave(desired, wave, events, wait or wave != release_waves[-1])
    # A later wave, a hook or a delete may break what has passed already, so everything is verified again.
    everything = tuple(desired.objects.values())
    before, after = (
        [Step(StepKey(action="verify", occasion=occasion), everything)] if wait else []
        for occasion in ("pre-prune", "post-prune")
    )
    return [*removal, *installation, *after] if prune_first else [*installation, *before, *removal, *after]


def apply_steps(targets: Iterable[Target]) -> list[Step]:
    def place(target: Target) -> tuple[tuple[int, int], int]:
        return target.wave, stage_of(target.ref)

    ordered = []
    for (wave, stage), group in groupby(sorted(targets, key=place), place):
        key = StepKey(action="apply", stage=_STAGE_NAMES[stage], release_wave=wave[0], wave=wave[1])
        ordered.append(Step(key, tuple(group)))
    return ordered


def _release_wave(desired: Desired, release_wave: int, events: Mapping[str, str], wait: bool) -> list[Step]:
    objects = [target for target in desired.objects.values() if target.wave[0] == release_wave]
    hooks = [hook for hook in desired.hooks if hook.wave[0] == release_wave]
    phased = [hook for hook in hooks if hook.release in events and hook.events & OF_EVERY_SYNC]
    awaited = {wave for wave in desired.awaited.values() if wave[0] == release_wave}
    during, after = ([hook for hook in phased if phase in hook.events] for phase in (SYNC, POST_SYNC))
    ordered = []
    waves = sorted({target.wave for target in (*objects, *during)} | awaited)
    for wave in waves:
        members = tuple(target for target in objects if target.wave == wave)
        late = [target for target in members if _may_lack_its_kind(target)]
        ordered += apply_steps(target for target in members if not _may_lack_its_kind(target))
        if late or wave in awaited:  # the wave's other objects may be what brings their kind
            key = StepKey(action="apply", stage=LATE_KINDS, release_wave=wave[0], wave=wave[1])
            ordered.append(Step(key, tuple(late)))
        ordered += _phase(SYNC, [hook for hook in during if hook.wave == wave])
        if wait or after or wave != waves[-1]:
            ordered.append(Step(StepKey(action="verify", release_wave=wave[0], wave=wave[1]), members))
    # As under Helm, a chart's CRDs come even before its hooks.
    first = 1 if ordered and ordered[0].key.stage == _STAGE_NAMES[0] else 0
    clean = StepKey(action="clean", occasion=POST_SYNC, release_wave=release_wave)
    return [
        *_foundations(desired, phased, release_wave),
        *_phase(PRE_SYNC, phased),
        *ordered[:first],
        *_hooks(hooks, events, "pre"),
        *ordered[first:],
        *_hooks(hooks, events, "post"),
        *_phase(POST_SYNC, after),
        *([Step(clean, tuple(phased))] if phased else []),
    ]


def _may_lack_its_kind(target: Target) -> bool:
    return is_custom(target.ref) and bool(asks_for(target.body, Effect.AWAIT_KIND))


def _foundations(desired: Desired, hooks: Sequence[Target], release_wave: int) -> Iterator[Step]:
    """The declared Namespaces and CRDs without which these hooks cannot be made, whatever their wave."""
    refs = [ObjectRef(*NAMESPACE, "", hook.ref.namespace) for hook in hooks]
    refs += [ref for hook in hooks if (ref := desired.definitions.get(hook.ref.group_kind))]
    if needed := tuple(desired.objects[ref] for ref in sorted(set(refs)) if ref in desired.objects):
        key = StepKey(action="apply", stage=_STAGE_NAMES[0], occasion=PRE_SYNC, release_wave=release_wave)
        yield Step(key, needed)


def after_failure(desired: Desired, events: Mapping[str, str]) -> list[Step]:
    """The steps that a sync takes once it has failed."""
    return list(_phase(SYNC_FAIL, [hook for hook in desired.hooks if hook.release in events]))


def _phase(phase: str, hooks: Sequence[Target]) -> Iterator[Step]:
    """As under Argo CD, the hooks of a wave run side by side: all are started, and then all are awaited."""
    due = sorted((hook for hook in hooks if phase in hook.events), key=_place_in_phase)
    for _, group in groupby(due, lambda hook: hook.wave):
        wave = list(group)
        yield from (Step(hook_key(phase, hook), (hook,)) for hook in wave)
        yield from (Step(hook_key(phase, hook, "await"), (hook,)) for hook in wave)


def _place_in_phase(hook: Target) -> tuple[tuple[int, int], int, str, str]:
    return hook.wave, stage_of(hook.ref), hook.ref.kind, hook.ref.name


def _hooks(hooks: Sequence[Target], events: Mapping[str, str], when: str) -> Iterator[Step]:
    """Helm's hooks, and Argo CD's for a deletion, run one at a time."""
    for release, event in events.items():
        own = [hook for hook in hooks if hook.release == release]
        occasion = f"{when}-{event}"
        due = [hook for hook in own if occasion in hook.events]
        due.sort(key=lambda hook: (hook.weight, hook.ref.name, stage_of(hook.ref), hook.ref.kind))
        if event == "delete" and not due:
            occasion = PRE_DELETE if when == "pre" else POST_DELETE
            due = sorted((hook for hook in own if occasion in hook.events), key=_place_in_phase)
        for index, hook in enumerate(due):
            yield Step(hook_key(occasion, hook), tuple(due[: index + 1]))
        if due:
            yield Step(StepKey(action="clean", occasion=occasion, release=release), tuple(due))
