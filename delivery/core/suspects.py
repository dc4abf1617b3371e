"""Prune early when what is to be pruned may be the very reason why an object is not healthy.

Pruning normally waits for health, so that a predecessor serves until its successor does. But if a commit
reverts a NetworkPolicy that has cut the pods off, that wait could never end. An object that was down before
the operation began is no successor that has yet to start, so it does not hold the prune up.
"""

from contextlib import suppress

from forestay.delivery.core import actions, history
from forestay.delivery.core.pruning import going_last, prune
from forestay.delivery.core.turn import Turn
from forestay.delivery.failures import Failure
from forestay.delivery.model.changes import was_applied
from forestay.delivery.model.desired import Desired
from forestay.delivery.model.plan import Standing


def down_since(turn: Turn) -> dict[str, int] | None:
    """The value of `Operation.down_since` for an operation that replaces the current revision."""
    if current := turn.ledger.current:
        last = turn.ledger.operation or current.unfinished
        known, now = (last and last.down_since) or {}, 0 if current.status == "Good" else current.number
        with suppress(Failure):  # a new revision must not depend on whether the old one can be read
            running = tuple(turn.ask(actions.Resolve(current.content)).objects.values())
            standings = turn.ask(actions.CheckHealth(running))
            since = ((each, known.get(str(each.target.ref), now)) for each in standings)
            return {str(each.target.ref): at for each, at in since if _is_down(each, at)} or None
    return None


def prune_suspects(turn: Turn, desired: Desired, unstable: list[Standing]) -> None:
    """If an object went down under a revision that failed, only what has been created since is suspect."""
    (operation, revision), inventory = history.under_way(turn.ledger), turn.facts.inventory
    down, names = operation.down_since or {}, [str(each.target.ref) for each in unstable]
    # An object of a later wave still has its old manifest, and may need what is to be pruned.
    unwritten = (ref for ref, each in desired.objects.items() if not was_applied(each, inventory.get(ref)))
    if all(name in down for name in names) and set(unwritten) <= history.left_out(revision).keys():
        since = max(down[name] for name in names)
        suspects = (ref for ref, entry in inventory.items() if entry.created_by >= since and not entry.hook)
        prune(turn, desired, decide=True, only=frozenset(suspects) - desired.refs - going_last(turn, desired))


def _is_down(standing: Standing, since: int) -> bool:
    """What is short of some pods is still serving, and under a good revision Progressing may mean scaling."""
    seen, state = standing.seen, standing.health.state
    if seen is None or seen.finished or state == "Healthy":
        return False
    return state == "Degraded" or (seen.replicas[1] == 0 if seen.replicas else since > 0)
