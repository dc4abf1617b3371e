"""How the ledger moves from one operation to the next. Nothing here reads or writes."""

from collections.abc import Iterable, Mapping

from forestay.api.delivery_status import Hold, LastSync, LeftOut, OperationType, ReleaseVersion
from forestay.api.ledger import AUTOMATION, Content, Entry, InstalledRelease, Ledger, Operation, Revision
from forestay.api.model import timestamp
from forestay.delivery.failures import Failure
from forestay.kube.objects import ObjectRef

_LONGEST_CAUSE = 500


def versions_of(content: Content) -> list[ReleaseVersion]:
    return [
        ReleaseVersion(name=release.name, chart=release.charts[0].name, version=release.charts[0].version)
        if release.charts
        else ReleaseVersion(name=release.name)
        for release in content.releases
    ]


def next_number(ledger: Ledger) -> int:
    return ledger.current.number + 1 if ledger.current else 1


def hook_events(
    ledger: Ledger, revision: Revision, *, rollback: bool, force: bool, prune: bool, adopted: set[str]
) -> dict[str, str]:
    """Which event each release goes through. One stays an install until it has been through all its steps."""
    digests, present = revision.release_digests, ledger.installed_in(revision.namespace)
    last = ledger.current.release_digests if ledger.current else {}
    events = {name: "delete" for name in ledger.installed if prune and name not in digests}
    for name, digest in digests.items():
        if (installed := present.get(name)) is None:
            events[name] = "upgrade" if name in adopted else "install"
        elif force or digest != installed.digest or digest != last.get(name):
            events[name] = "rollback" if rollback else "upgrade"
    return events


def begin(ledger: Ledger, revision: Revision, events: dict[str, str], *, force: bool = False) -> None:
    """Start a new revision, in place of any that is under way."""
    if ledger.current and ledger.current.status == "Progressing":
        ledger.current.status = "Superseded"
    if ledger.current:
        ledger.current.unfinished = None
    if revision.restores is None:
        ledger.held = None
    ledger.revisions.append(revision)
    kind: OperationType = "sync" if revision.restores is None else "rollback"
    ledger.operation = _operation(kind, revision, revision.requested_by, events)
    ledger.operation.force = force


def begin_again(ledger: Ledger, revision: Revision, requested_by: str) -> None:
    """Go over the current revision once more: to finish it if it failed, else only to repair."""
    if failed := revision.unfinished:
        ledger.operation = _operation(failed.type, revision, requested_by, failed.events)
        ledger.operation.done = [
            step for step in failed.done if " hook" in step and not step.startswith("prune")
        ]
        revision.status, revision.error, revision.reason, revision.unfinished = (
            "Progressing",
            None,
            None,
            None,
        )
    else:
        ledger.operation = _operation("repair", revision, requested_by, {})


def begin_removal(ledger: Ledger, revision: Revision) -> None:
    ledger.operation = _operation("delete", revision, AUTOMATION, dict.fromkeys(ledger.installed, "delete"))


def hold(ledger: Ledger, restoring: Revision, reason: str, requested_by: str) -> None:
    """Reject what runs now, unless what the source gives is held already."""
    rejected = ledger.current
    if rejected and rejected.content != restoring.content:
        for revision in ledger.revisions:
            was_accepted = revision.status in ("Good", "Applied", "Progressing")
            if revision.content == rejected.content and was_accepted:
                revision.status = "RolledBack"
        if not (ledger.held and ledger.assessed and ledger.held.content == ledger.assessed.content):
            ledger.held = Hold(
                content=rejected.content,
                revision=rejected.source_revision,
                number=rejected.number,
                reason=reason,
                requested_by=requested_by,
                since=timestamp(),
            )
    if ledger.held and ledger.held.content == restoring.content:
        ledger.held = None


def extend_hold(ledger: Ledger, held: Hold, content: str) -> None:
    """Hold this content in place of what was rejected, which it only scales."""
    rejected = ledger.revision(held.number)
    is_original = rejected is not None and rejected.content == content
    ledger.held = held.model_copy(update={"content": content, "only_scaled": None if is_original else True})


def last_accepted(ledger: Ledger, restoring: Revision) -> int:
    """After `hold`: the number of the last revision that a rollback to `restoring` does not reject."""
    good = ledger.last_good()
    return max(restoring.number, good.number if good else 0)


def is_undone(ledger: Ledger, entry: Entry) -> bool:
    """Whether the current revision is a rollback, and a revision that it rejects created this object."""
    current = ledger.current
    return (
        current is not None and current.undoes_after is not None and entry.created_by > current.undoes_after
    )


def left_out(revision: Revision) -> dict[ObjectRef, str]:
    return {
        ObjectRef(each.group, each.kind, each.namespace, each.name): each.message
        for each in revision.left_out or ()
    }


def note_left_out(revision: Revision, tried: Iterable[ObjectRef], refused: Mapping[ObjectRef, str]) -> None:
    """Of the objects that were `tried`, only the `refused` are left out now."""
    causes = left_out(revision)
    for ref in tried:
        causes.pop(ref, None)
    revision.left_out = [
        LeftOut(**ref._asdict(), message=message[:_LONGEST_CAUSE])
        for ref, message in sorted((causes | dict(refused)).items())
    ] or None


def succeed(ledger: Ledger, operation: Operation, revision: Revision) -> None:
    if operation.type != "repair":
        revision.status = "Applied"
    for name, event in operation.events.items():
        if event == "delete":
            ledger.installed.pop(name, None)
        else:
            ledger.installed[name] = InstalledRelease(
                digest=revision.release_digests[name], revision=revision.number, namespace=revision.namespace
            )
    _end(ledger, operation, revision, None)


def fail(ledger: Ledger, operation: Operation, revision: Revision, failure: Failure) -> None:
    if operation.type != "repair":
        revision.status, revision.unfinished = "Failed", operation
        revision.reason, revision.error = failure.reason.value, failure.message
    _end(ledger, operation, revision, failure.message)


def note_refused_sync(ledger: Ledger, source_revision: str, error: str, *, asked_for: bool) -> None:
    """Automation meets the same refusal in every pass, and an idle system must write nothing."""
    last = ledger.last_sync
    if asked_for or last is None or (last.revision, last.error) != (source_revision, error):
        now = timestamp()
        ledger.last_sync = LastSync(
            revision=source_revision, started_at=now, finished_at=now, succeeded=False, error=error
        )


def _operation(
    kind: OperationType, revision: Revision, requested_by: str, events: dict[str, str]
) -> Operation:
    return Operation(
        type=kind, revision=revision.number, started_at=timestamp(), requested_by=requested_by, events=events
    )


def _end(ledger: Ledger, operation: Operation, revision: Revision, error: str | None) -> None:
    ledger.operation = None
    if operation.type == "rollback" and operation.requested_by == AUTOMATION:
        return  # the failure that caused it is what people need to see
    assessed = ledger.assessed
    is_source = assessed is not None and assessed.content == revision.content and operation.type != "rollback"
    ledger.last_sync = LastSync(
        revision=assessed.source_revision if assessed and is_source else revision.source_revision,
        started_at=operation.started_at,
        finished_at=timestamp(),
        succeeded=error is None,
        error=error,
    )
