"""Refuse the hooks that Forestay does not run as hooks.

Applied as an ordinary object, a Job that was meant to clean up after a deletion would run at the first sync.
"""

from forestay.api.content import Release
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled, listed
from forestay.delivery.render.job import Job
from forestay.delivery.render.steps.step import RenderStep
from forestay.kube.objects import annotation

_ARGO_CD = "argocd.argoproj.io/hook"
_HELM = "helm.sh/hook"
_ADVICE = (
    f"\nForestay runs only a chart's {_HELM}. Make it such a hook, take it out of the source, "
    "or remove the annotation to apply it at every sync."
)


class RefuseForeignHooks(RenderStep):
    async def apply(self, job: Job, releases: list[Release]) -> list[Release]:
        """A chart's own hooks are not among its objects, so they may carry Argo CD's annotation as well."""
        problems = [
            f"{each.file}: {each.body['kind']} {each.body['metadata']['name']} is {what}"
            for release in releases
            for each in release.objects
            if (what := _foreign_hook(each.body, in_chart=bool(release.charts)))
        ]
        if problems:
            raise Stalled(Reason.INVALID_MANIFEST, listed(problems) + _ADVICE)
        return releases


def _foreign_hook(body: Json, *, in_chart: bool) -> str | None:
    events = annotation(body, _HELM)
    # Helm 2 marked CRDs with crd-install, and many that are published as plain files still have it.
    if events and not in_chart and events.strip() != "crd-install":
        return f"a Helm hook outside a chart ({_HELM}: {events})"
    if phases := annotation(body, _ARGO_CD):
        return f"a hook of Argo CD ({_ARGO_CD}: {phases})"
    return None
