"""Decide what each object needs, from facts that others have gathered. Nothing here reads or writes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import jsonpointer
import orjson

from forestay.api import names
from forestay.api.errors import StatusError
from forestay.api.ledger import Entry
from forestay.api.model import Json
from forestay.api.names import GROUP
from forestay.api.reasons import Reason
from forestay.delivery.failures import Failure, Retryable, Stalled, listed
from forestay.delivery.model import immutable_fields
from forestay.delivery.model.desired import SECRET, Desired, Target
from forestay.delivery.model.secret_values import without_values_of
from forestay.delivery.model.steps import Step, stage_of
from forestay.kube.objects import ObjectRef, dig

EVERYTHING = ""
"""The JSON pointer to a whole object."""
REPLICAS = "/spec/replicas"

# A create ignores resourceVersion, and no live object has this one, so an apply with it can only create.
_ONLY_IF_ABSENT = "1"
_ABSENT = object()
_NEEDS_SOMETHING_ELSE = ("not found", "was found")
_NEEDS_ROOM = ("already allocated", "exceeded quota")
_GATHERED_BY = {
    names.DEPLOYER_USER_PREFIX: names.AGGREGATE_TO_DEPLOYER_LABEL,
    names.CLUSTER_DEPLOYER_USER: names.AGGREGATE_TO_CLUSTER_DEPLOYER_LABEL,
}


class Action(Enum):
    UNCHANGED = auto()
    CREATE = auto()
    UPDATE = auto()
    REPLACE = auto()
    TAKE_OVER = auto()
    """Take the object from a unit that no longer claims it."""
    ADOPT = auto()
    CONFLICT = auto()


@dataclass(frozen=True, slots=True)
class Change:
    target: Target
    action: Action
    ignored: tuple[str, ...] = ()
    drifted: bool = False
    """The manifest is unchanged since it was last applied, so any difference is drift in the cluster."""
    live: Json | None = None
    predicted: Json | None = None
    """What the dry run said the object would become."""
    rejection: StatusError | None = None
    objection: str = ""
    """For a conflict, why the object is not ours to write."""
    then_replace: bool = False
    """A takeover that also changes an immutable field. The object must be ours before it can be replaced."""
    managers: list[Json] | None = None
    """`managedFields` to set before the apply, so that the apply removes the fields that block it."""
    lifted_by: tuple[ObjectRef, ...] = ()
    """For a rejection, the objects behind the refusing rule that this same content changes or removes."""

    @property
    def is_pending(self) -> bool:
        return self.action is not Action.UNCHANGED


Changes = Mapping[ObjectRef, Change]


def with_version(body: Json, live: Json | None) -> Json:
    """Add a resourceVersion, so the apply fails if the object has changed or appeared since it was read."""
    version = live["metadata"]["resourceVersion"] if live else _ONLY_IF_ABSENT
    return body | {"metadata": body["metadata"] | {"resourceVersion": version}}


def leaving_to_others(body: Json, live: Json, pointers: Sequence[str]) -> Json:
    """Copy the live value of each ignored field into the manifest.

    Omitting the field instead would reset it whenever Forestay is its only manager.
    """
    if not pointers:
        return body
    result: Json = orjson.loads(orjson.dumps(body))
    if "/data" in pointers and ObjectRef.of(body).group_kind == SECRET:
        result.setdefault("data", {})  # or restoring a Secret that was empty would wipe its live data
    if EVERYTHING in pointers:  # also keep top-level fields that the manifest has dropped
        result |= {field: value for field, value in live.items() if field not in (*result, "status")}
    # Keep the live count even if the manifest omits it, or it would fall to 1 until the autoscaler acts. A
    # count of 0 is not kept, since an autoscaler never scales up from it.
    if REPLICAS in pointers and isinstance(result.get("spec"), dict) and dig(live, "spec", "replicas"):
        result["spec"]["replicas"] = live["spec"]["replicas"]
    for text in filter(None, pointers):
        pointer = jsonpointer.JsonPointer(text)
        if pointer.resolve(result, _ABSENT) is _ABSENT:
            continue
        holder, key = pointer.to_last(result)
        if isinstance(holder, str) or (isinstance(holder, list) and key == "-"):
            continue  # jsonpointer also resolves a character of a string, and the end of a list
        value = _counterpart(result, live, pointer.parts)
        if value is _ABSENT:
            del holder[key]
        else:
            holder[key] = value
    return result


def _counterpart(declared: Any, live: Any, parts: Sequence[str]) -> Any:
    """Find the live value for a JSON pointer into the manifest.

    List items are matched by name where they have one, since others may have inserted items in the live list.
    """
    for depth, part in enumerate(parts, 1):
        if isinstance(declared, dict):
            declared, live = declared[part], live.get(part, _ABSENT) if isinstance(live, dict) else _ABSENT
            continue
        index = int(part)
        name = dig(declared[index], "name")
        place = index if name is None else sum(dig(each, "name") == name for each in declared[:index])
        live = live if isinstance(live, list) else []
        items = [each for each in live if name is None or dig(each, "name") == name]
        declared = declared[index]
        # A list item that is not live yet keeps its declared values.
        live = items[place] if place < len(items) else declared if depth < len(parts) else _ABSENT
    return live


def was_applied(target: Target, entry: Entry | None) -> bool:
    return entry is not None and entry.digest == target.digest


def is_malformed(error: StatusError) -> bool:
    # Server-side apply answers a misspelt field with 500.
    return error.code in (400, 422) or "typed patch object" in error.message


def is_transient(error: StatusError) -> bool:
    return error.code == 409 or is_kind_leaving(error) or (error.transient and not is_malformed(error))


def is_kind_leaving(error: StatusError) -> bool:
    return "while custom resource definition is terminating" in error.message


def unserved(target: Target) -> StatusError:
    """A clear error to replace the bare 404 for a kind that was removed after the content was resolved."""
    kind = f"{target.ref.kind} in {target.resource.api_version}"
    return StatusError(410, Reason.UNKNOWN_KIND.value, f"the cluster serves no kind {kind}; install its CRD")


def explain(target: Target, error: StatusError, live: Json | None = None) -> str:
    def hidden(text: str) -> str:
        text = without_values_of(target.body, text)
        return without_values_of(live, text) if live else text  # an error may also quote the live values

    message, causes = hidden(error.message), error.details.get("causes") or ()
    if error.code == 422 and any(map(immutable_fields.is_immutable, causes)):
        fields = [(each.get("field", ""), hidden(each.get("message", ""))) for each in causes]
        message = immutable_fields.describe(target.body, fields)
    for user, label in _GATHERED_BY.items():
        if error.code == 403 and user in message:
            message += f'. To give the deployer more rights, label a ClusterRole {label}: "true"'
    return f"{target}: {message}"


def refusal(changes: Iterable[Change]) -> Failure | None:
    """Combine the conflicts and dry-run rejections among `changes` into one failure, if there are any."""
    blocked = [change for change in changes if change.action is Action.CONFLICT or change.rejection]
    if not blocked:
        return None
    errors = [change.rejection for change in blocked if change.rejection]
    message = listed(list(map(_why_blocked, blocked)))
    if len(errors) < len(blocked):
        return Stalled(Reason.CONFLICT, message)
    if any(error.reason == Reason.NOT_ALLOWED.value for error in errors):
        return Stalled(Reason.NOT_ALLOWED, message)
    if all(error.reason == Reason.UNKNOWN_KIND.value for error in errors):
        return Retryable(Reason.UNKNOWN_KIND, message)
    return (Retryable if all(map(is_transient, errors)) else Stalled)(Reason.APPLY_FAILED, message)


def _why_blocked(change: Change) -> str:
    error = change.rejection
    return explain(change.target, error, change.live) if error else f"{change.target}: {change.objection}"


def refusal_up_front(
    desired: Desired, order: Sequence[Step], changes: Changes, makes_room: bool
) -> Failure | None:
    """Like `refusal`, before the first write: skip rejections that the revision's earlier steps may cure."""
    decided = []
    after_a_write = False
    for step in order:
        members = [changes[target.ref] for target in step.targets] if step.key.action == "apply" else []
        for change in members:
            if not _may_clear(change, desired, changes, after_a_write, makes_room):
                decided.append(change)
        after_a_write |= step.key.action == "hook" or any(change.is_pending for change in members)
    return refusal(decided)


def hook_refusal(desired: Desired, hooks: Iterable[Change]) -> Failure | None:
    return refusal(hook for hook in hooks if _is_faulty(hook, desired))


def _is_faulty(hook: Change, desired: Desired) -> bool:
    """Whether a hook has another owner or is malformed. Earlier steps may cure any other rejection."""
    error = hook.rejection
    if error is None or hook.target.ref.group_kind in desired.definitions:
        return hook.action is Action.CONFLICT
    return is_malformed(error) and (hook.live is None or error.code != 422)


def _may_clear(
    change: Change, desired: Desired, changes: Changes, after_a_write: bool, makes_room: bool
) -> bool:
    if (error := change.rejection) is None:
        return False
    if change.lifted_by or (makes_room and any(words in error.message for words in _NEEDS_ROOM)):
        return True
    definition = desired.definitions.get(change.target.ref.group_kind)
    if definition and changes[definition].is_pending:
        return True
    # Forestay's admission depends on objects such as Policies, which an earlier stage may be about to change.
    is_own_verdict = error.code == 403 and (change.target.ref.group == GROUP or 'Policy "' in error.message)
    earlier = (ref for ref in desired.own_kinds if stage_of(ref) < stage_of(change.target.ref))
    if is_own_verdict and any(changes[ref].is_pending for ref in earlier):
        return True
    needs_more = error.code == 403 and any(each in error.message for each in _NEEDS_SOMETHING_ELSE)
    return after_a_write and (error.code == 404 or needs_more or is_transient(error))
