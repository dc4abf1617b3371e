"""Run the render steps in order. Register a new step here."""

from collections.abc import Awaitable, Callable

from forestay.api.content import Release, Unarranged
from forestay.api.source import Source
from forestay.delivery.failures import Failure
from forestay.delivery.masking import mask
from forestay.delivery.render.job import Job
from forestay.delivery.render.steps.argo_overrides import ApplyArgoOverrides
from forestay.delivery.render.steps.ciphertext import RefuseCiphertext
from forestay.delivery.render.steps.config_sync import ArrangeForCluster
from forestay.delivery.render.steps.decryption import Decrypt
from forestay.delivery.render.steps.foreign_annotations import RefuseForeignAnnotations
from forestay.delivery.render.steps.image_digests import FixImages
from forestay.delivery.render.steps.image_registry import MoveImages
from forestay.delivery.render.steps.step import RenderStep
from forestay.delivery.render.steps.variables import SubstituteVariables
from forestay.delivery.render.variables.substitution import without_marks
from forestay.delivery.sources.programs import in_worker

STEPS: list[RenderStep] = [
    ApplyArgoOverrides(),
    Decrypt(),
    SubstituteVariables(),
    RefuseCiphertext(),
    ArrangeForCluster(),
    RefuseForeignAnnotations(),
    MoveImages(),
    FixImages(),  # last, since it must see each image as it will be written
]


def render_references(source: Source) -> set[tuple[str, str]]:
    """The kind and name of each object in the Application's namespace that a render or its steps read."""
    return source.references().union(*(step.references(source) for step in STEPS))


async def with_steps(job: Job, render: Callable[[], Awaitable[list[Release]]]) -> list[Release]:
    from_charts: set[str] = set()
    try:
        for step in STEPS:
            await step.prepare(job)
        releases = rendered = await render()
        from_charts = {text for release in releases for text in release.secret_strings}
        for step in STEPS:
            releases = await step.apply(job, releases)
    except Failure as failure:  # it may quote a name or an annotation that came from a Secret
        message = without_marks(failure.message)
        if secrets := from_charts | job.secret_strings:
            message = await in_worker(job.limits, mask, message, secrets)
        raise failure.reworded(message) from None
    releases = [_with_origin(each, rendered) for each in releases]
    if not job.secret_strings:
        return releases
    return [
        each.model_copy(update={"secret_strings": sorted(job.secret_strings.union(each.secret_strings))})
        for each in releases
    ]


def _with_origin(release: Release, rendered: list[Release]) -> Release:
    """The next render starts from a chart's own output, since Helm would generate new passwords."""
    first = next((each for each in rendered if release.inputs and each.inputs == release.inputs), release)
    if first is release or (first.objects, first.hooks, first.unarranged) == (
        release.objects,
        release.hooks,
        None,
    ):
        return release
    original = first.unarranged or Unarranged(objects=first.objects, hooks=first.hooks)
    return release.model_copy(update={"unarranged": original})
