"""The words in which operators report, whatever their kind.

Condition types, reasons and phases are split into words, so `ReconcileError`, `CONFIG_ERROR` and `error` all
say the same. A word belongs here only if it means one thing to any operator. What holds for one kind goes in
`known_kinds.py`.
"""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_NAME = 80


@lru_cache(maxsize=4096)
def _split(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def words(name: object) -> tuple[str, ...]:
    return _split(name[:_LONGEST_NAME]) if isinstance(name, str) else ()


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


FAILURE = _set(
    """
    aborted backoff broken conflict conflicted crash crashed degraded denied err error errored errors
    exceeded exception fail failed failing failure failures fatal faulted forbidden invalid misconfigured
    red refused rejected stalled terminal timeout unauthorized unavailable unhealthy unreachable
    unrecoverable unschedulable unsupported
    """
)
BUSY = _set(
    """
    applying awaiting bootstrapping building configuring creating deleting deploying expanding finalising
    finalizing initialising initializing installing issuing migrating pending preparing processing progress
    progressing promoting provisioning queued reconciling recovering resizing restarting restoring rolling
    scaling starting stopping syncing terminating unknown updating upgrading waiting yellow
    """
)
PAUSE = _set("approval hibernated hibernating hibernation paused suspended")
GOOD = _set(
    """
    accepted admitted available bound complete completed deployed established healthy initialized installed
    programmed provisioned ready reconciled resolved succeeded success successful synced valid
    """
)
"""Words for success. A condition whose type ends in one of these is expected to be True."""
NEGATION = _set("no non not without")

SUMMARY = _set("Complete Completed Ready Succeeded")
"""Conditions that sum up the whole object. While one is True, only `ESSENTIAL` ones must also be."""
ESSENTIAL = _set("Accepted Available Healthy Programmed Ready Reconciled ResolvedRefs Synced")
"""Conditions that must be True even when a `SUMMARY` one is, since that may describe the previous spec."""
ACTIVITY = _set("issuing progressing reconciling updating upgrading")
"""A condition whose type ends in one of these is true while a change is under way."""
SCHEDULE = _set("cron schedule scheduled")
"""A kind whose name has one of these has nothing to report until its first run."""

STATE_FIELD = _set("health phase state status")
"""A field of status whose name ends in one of these sums the object up."""
PAST = _set("history last previous")
"""A field of status whose name has one of these describes an earlier run."""
READY_FLAGS = ("ready", "readyToUse", "healthy", "available")
ERROR_FIELD = _set("err error failure")
"""A field of status whose name begins with one of these holds the text of an error."""
PAUSE_FLAGS = ("paused", "suspend", "suspended")


def says_failure(name: object) -> bool:
    """True for `SyncFailed` and `SecretNotFound`, and false for `NoErrors`."""
    said = words(name)
    if NEGATION.isdisjoint(said):
        return not FAILURE.isdisjoint(said)
    return said[-2:] == ("not", "found")


def says_not_good(name: object) -> bool:
    """True for names such as `NotReady`, which may mean a failure or only that the object is starting."""
    said = words(name)
    return len(said) > 1 and said[-2] in ("not", "partially") and said[-1] in GOOD


def says_busy(name: object) -> bool:
    said = words(name)
    return says_not_good(name) or (not BUSY.isdisjoint(said) and (GOOD | NEGATION).isdisjoint(said))


def says_paused(name: object) -> bool:
    said = words(name)
    return not PAUSE.isdisjoint(said) and NEGATION.isdisjoint(said)
