"""An operation that is about to start, as the gates see it."""

from dataclasses import dataclass
from enum import Enum, auto

from forestay.api.ledger import AUTOMATION
from forestay.delivery.model.desired import Desired


class Cause(Enum):
    SYNC = auto()
    """A new revision from the source."""
    AGAIN = auto()
    """The current revision once more: to finish it if it failed, or else only to repair drift."""
    ROLLBACK = auto()
    REMOVAL = auto()


@dataclass(frozen=True)
class Proposal:
    cause: Cause
    desired: Desired
    requested_by: str = AUTOMATION
    source_revision: str = ""
    force: bool = False
    restores: int | None = None
    """For a rollback or a retry of one, the number of the revision that it restores."""
    keep_secrets: bool = False
    hold_reason: str = ""

    @property
    def is_automatic(self) -> bool:
        return self.requested_by == AUTOMATION
