"""Refuse the annotations of Argo CD, Flux and Helm that would have no effect.

This is a step of the render, and not of reading it, so that a stored revision can always be restored.
"""

from collections.abc import Iterator

from forestay.api.content import Release
from forestay.api.hook_phases import HELM_HOOK, listed_in
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled, listed
from forestay.delivery.model.other_tools import refusals
from forestay.delivery.render.job import Job
from forestay.delivery.render.steps.step import RenderStep
from forestay.kube.pacing import sized

_HELM_EVENTS = {
    *(
        f"{when}-{event}"
        for when in ("pre", "post")
        for event in ("install", "upgrade", "rollback", "delete")
    ),
    *("test", "test-success", "test-failure", "crd-install"),
}


class RefuseForeignAnnotations(RenderStep):
    async def apply(self, job: Job, releases: list[Release]) -> list[Release]:
        manifests = [each for release in releases for each in (*release.objects, *release.hooks)]

        def find() -> list[str]:
            return [
                f"{each.file}: {each.body['kind']} {each.body['metadata']['name']}: {problem}"
                for each in manifests
                for problem in _problems(each.body)
            ]

        if problems := await sized(len(manifests), find):
            raise Stalled(Reason.INVALID_MANIFEST, listed(problems))
        return releases


def _problems(body: Json) -> Iterator[str]:
    yield from refusals(body)
    for event in listed_in(body, HELM_HOOK):
        if event.lower() not in _HELM_EVENTS:
            yield f"{HELM_HOOK}: {event} is unknown; use an event such as pre-install"
