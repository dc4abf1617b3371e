"""How the ledger moves from one operation to the next. A function that changes it is given a turn's copy."""

from collections.abc import Collection, Iterable, Mapping

from forestay.api.content import Release
from forestay.api.delivery_status import Hold, LastSync, LeftOut, OperationType, ReleaseVersion
from forestay.api.hook_phases import SYNC_FAIL
from forestay.api.ledger import AUTOMATION, Entry, InstalledRelease, Ledger, Operation, Revision
from forestay.api.signatures import Signer
from forestay.api.steps import StepKey
from forestay.delivery.failures import Failure
from forestay.delivery.model.changes import Action, Change
from forestay.delivery.model.proposal import Proposal
from forestay.kube.objects import ObjectRef, dig

_LONGEST_CAUSE = 500
_MOST_SIGNERS = 50


def version_of(release: Release) -> ReleaseVersion:
    if not release.charts:
        return ReleaseVersion(name=release.name)
    return ReleaseVersion(name=release.name, chart=release.charts[0].name, version=release.charts[0].version)


def signers_of(ledger: Ledger, proposal: Proposal) -> list[Signer] | None:
    """A rollback takes those of its revision, since a later commit may have given the same content."""
    if (restored := ledger.revision(proposal.restores or 0)) and restored.signers:
        return restored.signers
    releases = proposal.desired.content.releases
    sources = [signer for release in releases for each in release.origins or () for signer in each.signers]
    images = [signer for release in releases for each in release.images or () for signer in each.signers]
    return [*{(each.subject, each.key): each for each in (*sources, *images)}.values()][
        :_MOST_SIGNERS
    ] or None


def next_number(ledger: Ledger) -> int:
    return ledger.current.number + 1 if ledger.current else 1


def under_way(ledger: Ledger) -> tuple[Operation, Revision]:
    assert ledger.operation and ledger.current, "no operation is stored"
    return ledger.operation, ledger.current


def last_with(ledger: Ledger, release: str) -> Revision | None:
    return next((each for each in reversed(ledger.revisions) if release in each.release_digests), None)


def hook_events(
    ledger: Ledger, proposal: Proposal, digests: Mapping[str, str], adopted: Collection[str], *, prune: bool
) -> dict[str, str]:
    """Which event each release goes through. One stays an install until it has been through all its steps."""
    present = ledger.installed_in(proposal.desired.content.namespace)
    last = ledger.current.release_digests if ledger.current else {}
    events = {name: "delete" for name in ledger.installed if prune and name not in digests}
    for name, digest in digests.items():
        if (installed := present.get(name)) is None:
            events[name] = "upgrade" if name in adopted else "install"
        elif proposal.force or digest != installed.digest or digest != last.get(name):
            events[name] = "rollback" if proposal.restores else "upgrade"
    return events


def begin(ledger: Ledger, revision: Revision, events: dict[str, str]) -> Operation:
    """Start a new revision, in place of any that is under way."""
    if ledger.current and ledger.current.status == "Progressing":
        ledger.current.status = "Superseded"
    if ledger.current:
        ledger.current.unfinished = None
    if revision.restores is None:
        ledger.held = None
    ledger.revisions.append(revision)
    kind: OperationType = "sync" if revision.restores is None else "rollback"
    ledger.operation = _operation(kind, revision, revision.requested_by, events, revision.created)
    return ledger.operation


def begin_again(ledger: Ledger, requested_by: str, now: str) -> None:
    """Go over the current revision once more: to finish it if it failed, else only to repair."""
    revision = ledger.revisions[-1]
    if failed := revision.unfinished:
        ledger.operation = _operation(failed.type, revision, requested_by, failed.events, now)
        of_hooks = [key for key in failed.steps_done if key.action in ("hook", "await", "clean")]
        # Automation may try again at every source check, and SyncFail hooks must not run each time.
        is_asked_for = requested_by != AUTOMATION
        ledger.operation.steps_done = [
            key for key in of_hooks if not (is_asked_for and key.occasion == SYNC_FAIL)
        ]
        revision.status, ledger.operation.down_since = "Progressing", failed.down_since
        revision.error = revision.reason = revision.unfinished = None
    else:
        ledger.operation = _operation("repair", revision, requested_by, {}, now)


def begin_removal(ledger: Ledger, now: str) -> None:
    events = dict.fromkeys(ledger.installed, "delete")
    ledger.operation = _operation("delete", ledger.revisions[-1], AUTOMATION, events, now)


def finish_step(ledger: Ledger, key: StepKey) -> None:
    operation, _ = under_way(ledger)
    operation.steps_done = [*operation.steps_done, key]
    if operation.hook_started == key:  # an edit of the spec, or an upgrade, may have put a step before it
        operation.hook_started = None


def reject(ledger: Ledger, rollback: Revision, reason: str) -> None:
    """Mark the current revision as rolled back, and hold its content unless the source is held already."""
    rejected = ledger.current
    if rejected and rejected.content != rollback.content:
        for revision in ledger.revisions:
            was_accepted = revision.status in ("Good", "Applied", "Progressing")
            if revision.content == rejected.content and was_accepted:
                revision.status = "RolledBack"
        if not is_source_held(ledger):
            ledger.held = Hold(
                content=rejected.content,
                revision=rejected.source_revision,
                number=rejected.number,
                reason=reason,
                requested_by=rollback.requested_by,
                since=rollback.created,
            )
    if ledger.held and ledger.held.content == rollback.content:
        ledger.held = None
    # A revision that is no longer good because of one untried object was sound in all that it created.
    good = (each for each in ledger.revisions if each.status in ("Good", "Applied"))
    sound = (each for each in good if each.status == "Good" or each.untried)
    rollback.undoes_after = max([rollback.restores or 0, *(each.number for each in sound)])
    accepted = ledger.revision(rollback.undoes_after)
    if accepted and accepted.content == rollback.content and accepted.undoes_after is not None:
        # What that rollback had yet to delete is still rejected.
        rollback.undoes_after = accepted.undoes_after


def is_source_held(ledger: Ledger) -> bool:
    return bool(ledger.held and ledger.assessed and ledger.held.content == ledger.assessed.content)


def extend_hold(ledger: Ledger, held: Hold, content: str) -> None:
    """Hold this content in place of what was rejected, which it only scales."""
    rejected = ledger.revision(held.number)
    is_original = rejected is not None and rejected.content == content
    ledger.held = held.model_copy(update={"content": content, "only_scaled": None if is_original else True})


def note_intent(entry: Entry, change: Change, ledger: Ledger) -> None:
    """Before a write: what a crash must not lose, namely the UID if it is known, and who made the object."""
    uid = dig(change.live, "metadata", "uid") or ""
    if change.action in (Action.TAKE_OVER, Action.ADOPT):
        entry.created_by = 0
    elif change.action is Action.CREATE and not (entry.uid or entry.digest):
        entry.created_by = next_number(ledger) - 1
    if change.action not in (Action.UPDATE, Action.REPLACE):
        start_afresh(entry, "")
    elif change.action is Action.UPDATE and entry.uid not in ("", uid):
        start_afresh(entry, uid)


def start_afresh(entry: Entry, uid: str) -> None:
    """The entry now stands for another object, to which the last one's result does not apply."""
    entry.uid, entry.completed, entry.failure = uid, False, ""


def is_undone(ledger: Ledger, entry: Entry) -> bool:
    """Whether the current revision is a rollback, and a revision that it rejects created this object."""
    undoes_after = ledger.current.undoes_after if ledger.current else None
    return undoes_after is not None and entry.created_by > undoes_after


def left_out(revision: Revision) -> dict[ObjectRef, str]:
    listed = revision.left_out or ()
    return {ObjectRef(each.group, each.kind, each.namespace, each.name): each.message for each in listed}


def note_left_out(ledger: Ledger, tried: Iterable[ObjectRef], refused: Mapping[ObjectRef, str]) -> None:
    """Of the objects that were `tried`, only the `refused` are left out now."""
    causes = left_out(revision := ledger.revisions[-1])
    for ref in tried:
        causes.pop(ref, None)
    revision.left_out = [
        LeftOut(**ref._asdict(), message=message[:_LONGEST_CAUSE])
        for ref, message in sorted((causes | dict(refused)).items())
    ] or None


def succeed(ledger: Ledger, now: str) -> LastSync | None:
    operation, revision = under_way(ledger)
    if operation.type != "repair":
        revision.status = "Applied"
    for name, event in operation.events.items():
        if event == "delete":
            ledger.installed.pop(name, None)
        else:
            ledger.installed[name] = InstalledRelease(
                digest=revision.release_digests[name], revision=revision.number, namespace=revision.namespace
            )
    return _end(ledger, None, now)


def fail(ledger: Ledger, failure: Failure, now: str) -> LastSync | None:
    operation, revision = under_way(ledger)
    if operation.type != "repair":
        revision.status, revision.unfinished = "Failed", operation
        revision.reason, revision.error = failure.reason.value, failure.message
    return _end(ledger, failure.message, now)


def refuse(ledger: Ledger, source_revision: str, error: str, now: str) -> LastSync:
    ledger.last_sync = LastSync(
        revision=source_revision, started_at=now, finished_at=now, succeeded=False, error=error
    )
    return ledger.last_sync


def _operation(
    kind: OperationType, revision: Revision, requested_by: str, events: dict[str, str], now: str
) -> Operation:
    return Operation(
        type=kind, revision=revision.number, started_at=now, requested_by=requested_by, events=events
    )


def _end(ledger: Ledger, error: str | None, now: str) -> LastSync | None:
    operation, revision = under_way(ledger)
    ledger.operation = None
    if operation.type == "rollback" and operation.requested_by == AUTOMATION:
        return None  # the failure that caused it is what people need to see
    assessed = ledger.assessed
    is_source = assessed is not None and assessed.content == revision.content and operation.type != "rollback"
    ledger.last_sync = LastSync(
        revision=assessed.source_revision if assessed and is_source else revision.source_revision,
        started_at=operation.started_at,
        finished_at=now,
        succeeded=error is None,
        error=error,
    )
    return ledger.last_sync
