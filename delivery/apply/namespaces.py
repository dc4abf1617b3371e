"""Write `namespaceMetadata`. The namespace does not become the unit's, so it is never pruned."""

from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.api.names import CLUSTER_DEPLOYER_USER
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.model.changes import is_transient, with_version
from forestay.delivery.model.desired import Desired
from forestay.delivery.model.namespace_marks import Relabelling, manager_of
from forestay.delivery.runtime.session import Session
from forestay.delivery.survey.namespaces import path_of, permitted_part, relabellings
from forestay.kube.client import MERGE_PATCH, Cluster


async def label_namespaces(session: Session, desired: Desired) -> bool:
    """Also takes the unit's entries off a namespace that it has left. Returns whether anything changed."""
    destination, has_changed = desired.content.namespace, False
    kept = [destination] if desired.namespace_metadata else []
    if kept:
        await session.shared.identities.create_namespace(session.unit, destination)
        session.ledger.labelled = sorted({*(session.ledger.labelled or ()), destination})
        await session.journal.save()
    for whole, live in await relabellings(session, desired):
        # The verdict on the content may be older than these labels, and the write names their version.
        change = await permitted_part(session, whole)
        if live and change.is_pending and await session.shared.identities.reaches(session.unit, change.name):
            await _write(session, change, live)
            has_changed |= change.before != change.after
    session.ledger.labelled = kept or None
    return has_changed


async def _write(session: Session, change: Relabelling, live: Json) -> None:
    writer, path = _writer(session), path_of(change.name)
    # An apply would leave an entry that a predecessor's field manager names as well.
    gone = {
        field: dict.fromkeys(before.keys() - after.keys())
        for field, before, after in zip(change.before._fields, change.before, change.after, strict=True)
    }
    try:
        if any(gone.values()):
            patch = with_version({"metadata": gone}, live)
            live = await writer.request("PATCH", path, patch, content_type=MERGE_PATCH)
        await writer.apply(path, with_version(change.body(change.wanted), live), manager_of(session.unit))
    except StatusError as error:
        kind = Retryable if is_transient(error) else Stalled
        raise kind(
            Reason.APPLY_FAILED, f"cannot label the namespace {change.name}: {error.message}"
        ) from None


def _writer(session: Session) -> Cluster:
    """A namespace's deployer may not write the Namespace itself. A named ServiceAccount must be able to."""
    if session.unit.spec.service_account_name:
        return session.deployer
    cluster = session.shared.cluster
    return cluster if session.unit.cluster else cluster.acting_as(CLUSTER_DEPLOYER_USER)
