"""Read the namespaces whose labels some content sets, and judge what it would do to them."""

from forestay.admission.policy.verdict import Verdict
from forestay.api.model import Json
from forestay.delivery.model import namespace_marks
from forestay.delivery.model.desired import Desired
from forestay.delivery.model.differences import Pair
from forestay.delivery.model.namespace_marks import Relabelling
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


async def judge_namespaces(session: Session, desired: Desired) -> Verdict:
    """Stored content is still repaired and restored if its `namespaceMetadata` can no longer be written."""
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
        denials += namespace_marks.against_declared(unit.claim(), target, live, index.policies, home)
    return Verdict(tuple(denials), tuple(warnings))


async def label_changes(session: Session, desired: Desired) -> list[Pair]:
    """For a diff. Only the entries that change are shown, since the others may not be the reader's to see."""
    pairs = []
    for change, _ in await relabellings(session, desired):
        if change.before != change.after and not await against(session, change):
            pairs.append(Pair(ObjectRef("", "Namespace", "", change.name), *change.differences))
    return pairs
