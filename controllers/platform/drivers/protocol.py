"""The one interface through which an update changes a module, whether it is a workload or a chart."""

from typing import Protocol

from forestay.api.platform_status import Change


class ModuleDriver(Protocol):
    """Every call may be repeated, and none waits for a pod.

    `Stalled`, or a refusal by the cluster, means that it cannot work. Any other failure is tried again.
    """

    async def check(self, change: Change) -> None:
        """Raise what would stop `apply`, and complete the record of what runs. It changes nothing else."""

    async def apply(self, change: Change) -> None:
        """Make the module run `change.after`."""

    async def instability(self, change: Change) -> str | None:
        """Why it has not passed its stability window yet."""

    async def restore(self, change: Change) -> None:
        """Make the module run `change.before` again."""

    async def unreadiness(self, change: Change) -> str | None:
        """Why what was restored is not Ready yet. It ran before, so it has no window to pass."""
