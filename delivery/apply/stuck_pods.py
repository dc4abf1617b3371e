"""A StatefulSet never replaces a pod that is not Ready, so the pod of a bad revision would block its fix."""

from collections.abc import Collection

from forestay.delivery.model.changes import was_applied
from forestay.delivery.prune.guard import Guard
from forestay.delivery.runtime.session import Session
from forestay.delivery.survey.monitor import Standing
from forestay.kube.objects import dig


async def clear_stuck_pods(session: Session, standings: Collection[Standing]) -> None:
    """A pod of a revision that proved good may only be restarting, so it goes only if it cannot start."""
    *earlier, current = session.ledger.revisions
    follows_a_bad_one = bool(current.restores) or any(each.status != "Good" for each in earlier[-1:])
    for target, _, seen, _ in standings:
        if target.ref.group_kind != ("apps", "StatefulSet") or not seen or not seen.template:
            continue
        strategy, entry = dig(target.body, "spec", "updateStrategy"), session.journal.inventory[target.ref]
        by_hand = dig(strategy, "type") == "OnDelete" or dig(strategy, "rollingUpdate", "partition")
        if was_applied(target, entry) and not entry.proven and not by_hand:
            for pod in session.shared.observer.dependents.of(seen.uid):
                is_stuck = not pod.ready and (follows_a_bad_one or pod.crash_loop or pod.pull)
                if is_stuck and pod.template != seen.template:
                    await Guard(session).delete_stuck_pod(seen, pod)
