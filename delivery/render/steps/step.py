"""What a render step implements. `pipeline.py` lists the steps."""

from typing import Protocol

from forestay.api.content import Release
from forestay.api.source import Source
from forestay.delivery.render.job import Job


class RenderStep(Protocol):
    """A check or change that applies alike to plain folders, kustomizations and charts.

    A step overrides the methods that it needs, and refuses the render by raising a Failure. It adds any
    secret that it reads to `job.secret_strings` before using it, so that failures are masked too.
    """

    def references(self, source: Source) -> set[tuple[str, str]]:
        """The kind and name of each object that it reads. They are watched, and a change renders again."""
        return set()

    async def prepare(self, job: Job) -> None:
        """Runs before the render. To change files, point `job.checkout` at a copy."""
        return

    async def apply(self, job: Job, releases: list[Release]) -> list[Release]:
        """Runs after the render. Return changed copies, since a release may be a stored one."""
        return releases
