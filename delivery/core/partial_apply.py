"""Go on without the objects that the cluster refuses, where the rest is better than nothing.

That holds for a rollback and a repair, and for the copies that a Sync makes for many namespaces.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from forestay.api.reasons import Reason
from forestay.delivery.apply.writer import Writer
from forestay.delivery.failures import Failure
from forestay.delivery.model.changes import Change, Changes, refusal
from forestay.delivery.model.desired import Desired, Target
from forestay.delivery.runtime.session import Wait
from forestay.kube.objects import ObjectRef


class Applied(NamedTuple):
    wait: Wait | None
    refused: dict[ObjectRef, Failure]


async def apply_what_can_be(writer: Writer, desired: Desired, targets: Collection[Target]) -> Applied:
    """All at once if that works. If not, each half by itself, down to the objects that are refused."""
    try:
        return Applied(await writer.apply(desired, targets), {})
    except Failure as failure:
        if failure.reason is Reason.CLUSTER_UNAVAILABLE or not targets:
            raise
        if len(listed := list(targets)) == 1:
            return Applied(None, {listed[0].ref: failure})
    first = await apply_what_can_be(writer, desired, listed[: len(listed) // 2])
    second = await apply_what_can_be(writer, desired, listed[len(listed) // 2 :])
    return Applied(first.wait or second.wait, first.refused | second.refused)


def refused_copies(changes: Changes) -> dict[ObjectRef, Failure]:
    """Copies of one manifest that their namespace refuses, while another namespace takes its own.

    One tenant can fill its quota, and that must not keep every commit from the others.
    """
    copies: defaultdict[tuple[str, ObjectRef], list[Change]] = defaultdict(list)
    for ref, change in changes.items():
        copies[change.target.file, ref._replace(namespace="")].append(change)
    refused: dict[ObjectRef, Failure] = {}
    for group in (group for group in copies.values() if len(group) > 1):
        failures = {each.target.ref: failure for each in group if (failure := refusal([each]))}
        if len(failures) < len(group):
            refused |= {
                ref: failure
                for ref, failure in failures.items()
                if not changes[ref].lifted_by and (error := changes[ref].rejection) and error.code != 404
            }
    return refused
