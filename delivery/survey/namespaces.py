"""Read the namespaces whose labels some content sets, and judge what it would do to them."""

from dataclasses import replace

from forestay.admission.policy.namespaces import is_unbounded
from forestay.admission.policy.verdict import Verdict
from forestay.api.model import Json
from forestay.delivery.model import namespace_marks
from forestay.delivery.model.changes import Change, leaving_to_others
from forestay.delivery.model.desired import Desired
from forestay.delivery.model.differences import Pair
from forestay.delivery.model.namespace_marks import Relabelling
from forestay.delivery.model.plan import LabelDrift
from forestay.delivery.runtime.session import Session
from forestay.kube.objects import ObjectRef
from forestay.kube.pacing import for_each


def path_of(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}"


async def relabellings(session: Session, desired: Desired) -> list[tuple[Relabelling, Json | None]]:
    """For the destination and for each namespace that was labelled before, each with the live object."""
    destination, metadata = desired.content.namespace, desired.namespace_metadata
    found = []
    for name in sorted({*(session.ledger.labelled or ()), *([destination] if metadata else ())}):
        live = await session.shared.cluster.find(path_of(name))
        wanted = metadata if name == destination else None
        found.append((namespace_marks.relabelling(session.unit, name, wanted, live), live))
    return found


async def against(session: Session, change: Relabelling) -> list[str]:
    index, unit = session.shared.policies, session.unit
    home = await index.rules_for(unit.namespace)
    return namespace_marks.against_relabelling(unit.claim(), change, index.policies, home)


async def permitted_part(session: Session, change: Relabelling) -> Relabelling:
    index, unit = session.shared.policies, session.unit
    home = await index.rules_for(unit.namespace)
    return namespace_marks.permitted_part(unit.claim(), change, index.policies, home)


async def against_writing(session: Session, change: Change) -> list[str]:
    """For a declared Namespace, in the very version that the write would name."""
    index, unit, target, live = session.shared.policies, session.unit, change.target, change.live
    if is_unbounded(unit.spec.allow):
        return []
    if live:
        target = replace(target, body=leaving_to_others(target.body, live, change.ignored))
    home = await index.rules_for(unit.namespace)
    return namespace_marks.against_manifest(unit.claim(), target, live, index.policies, home)


async def judge_namespaces(session: Session, desired: Desired) -> Verdict:
    """Stored content is still repaired and restored, but for the labels that can no longer be written."""
    index, unit = session.shared.policies, session.unit
    denials: list[str] = []
    warnings: list[str] = []
    has_run = any(revision.content == desired.digest for revision in session.ledger.revisions)
    for change, _ in await relabellings(session, desired):
        if change.name == desired.content.namespace:  # a former destination only keeps what it cannot lose
            (warnings if has_run else denials).extend(await against(session, change))
    targets = namespace_marks.declared_namespaces(unit, desired)
    lives = await for_each(targets, lambda target: session.shared.cluster.find(target.path))
    for target, live in zip(targets, lives, strict=True):
        home = await index.rules_for(unit.namespace)
        found = namespace_marks.against_declared(unit.claim(), target, live, index.policies, home)
        # The dry run refuses an ordinary object again, but a hook is deleted before it has one.
        (warnings if has_run and not target.events else denials).extend(found)
    return Verdict(tuple(denials), tuple(warnings))


async def label_changes(session: Session, desired: Desired) -> tuple[list[Pair], list[LabelDrift]]:
    """What a sync would write, and all that differs.

    Only the entries that change are shown, since the others may not be the reader's to see.
    """
    writes, drifts = [], []
    for change, _ in await relabellings(session, desired):
        if change.before != change.after:
            ref, part = ObjectRef("", "Namespace", "", change.name), await permitted_part(session, change)
            if part.before != part.after:
                writes.append(Pair(ref, *part.differences))
            drifts.append(LabelDrift(ref, *change.differences, "; ".join(await against(session, change))))
    return writes, drifts
