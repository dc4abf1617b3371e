"""Run the render steps in order. Register a new step here."""

from collections.abc import Awaitable, Callable

from forestay.api.content import Release
from forestay.api.source import Source
from forestay.delivery.failures import Failure
from forestay.delivery.masking import mask
from forestay.delivery.render.job import Job
from forestay.delivery.render.steps.argo_overrides import RefuseArgoOverrides
from forestay.delivery.render.steps.ciphertext import RefuseCiphertext
from forestay.delivery.render.steps.config_sync import ArrangeForCluster
from forestay.delivery.render.steps.foreign_annotations import RefuseForeignAnnotations
from forestay.delivery.render.steps.image_registry import MoveImages
from forestay.delivery.render.steps.step import RenderStep
from forestay.delivery.sources.programs import in_worker

STEPS: list[RenderStep] = [
    RefuseArgoOverrides(),
    RefuseCiphertext(),
    ArrangeForCluster(),
    RefuseForeignAnnotations(),
    MoveImages(),
]


def render_references(source: Source) -> set[tuple[str, str]]:
    """The kind and name of each object in the Application's namespace that a render or its steps read."""
    return source.references().union(*(step.references(source) for step in STEPS))


async def with_steps(job: Job, render: Callable[[], Awaitable[list[Release]]]) -> list[Release]:
    from_charts: set[str] = set()
    try:
        for step in STEPS:
            await step.prepare(job)
        releases = await render()
        from_charts = {text for release in releases for text in release.secret_strings}
        for step in STEPS:
            releases = await step.apply(job, releases)
    except Failure as failure:  # it may quote a name or an annotation that came from a Secret
        if secrets := from_charts | job.secret_strings:
            raise failure.reworded(await in_worker(job.limits, mask, failure.message, secrets)) from None
        raise
    if not job.secret_strings:
        return releases
    return [
        each.model_copy(update={"secret_strings": sorted(job.secret_strings.union(each.secret_strings))})
        for each in releases
    ]
