"""Render a chart module's next version for the check, so that a Policy refuses it before anything is drained.

The render looks nothing up and is never applied. It is judged only by the rules that do not depend on what
the cluster holds, and the child Application judges its own render in full.
"""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial

from forestay.admission.policy.grants import Claim
from forestay.admission.policy.render import check_restrictions
from forestay.admission.policy.rules import Rules
from forestay.admission.webhooks.index import PolicyIndex
from forestay.api.application import ApplicationSpec
from forestay.api.content import ChartVersion, Manifest, Release
from forestay.api.reasons import Reason
from forestay.controllers.platform.runtime.session import Session
from forestay.delivery.engine.source_check import permit_source, read_data
from forestay.delivery.failures import Failure, Stalled
from forestay.delivery.masking import mask
from forestay.delivery.render.order import Capabilities, Order
from forestay.delivery.render.renderer import Renderer
from forestay.delivery.runtime.journal import sized
from forestay.kube.client import Cluster
from forestay.kube.discovery import Discovery
from forestay.kube.objects import ObjectRef
from forestay.kube.pod_specs import pod_kind

_LONGEST_SECONDS = 30
"""A slow source must not hold up a rollback, which needs none."""


class Rehearsal:
    def __init__(self, session: Session, renderer: Renderer, policies: PolicyIndex, home: Cluster) -> None:
        self._session = session
        self._renderer = renderer
        self._policies = policies
        self._home = home

    async def require_permitted(self, name: str, spec: ApplicationSpec, running: Sequence[Release]) -> None:
        """Raise Stalled if a Policy would refuse the chart. Violations already in `running` are tolerated."""
        home = self._session.namespace
        claim = Claim(home, spec.destination.namespace or home, spec.allow, spec.destination.cluster or "")
        rules = {each: await self._rules(each) for each in (home, claim.destination)}
        if not any(map(_restricts, rules.values())):
            return
        releases = await self._render(name, spec, claim.destination, running)
        objects = [*_placed(releases, claim.destination)]
        before = {ObjectRef.of(each.body): each.body for each in _placed(running, claim.destination)}
        for namespace in {ObjectRef.of(each.body).namespace for each in objects} - {"", *rules}:
            rules[namespace] = await self._rules(namespace)
        check = partial(
            check_restrictions, claim, objects, _charts(releases), rules.__getitem__, before, _charts(running)
        )
        if not (verdict := await sized(len(objects), check)).allowed:
            secrets = [text for release in releases for text in release.secret_strings]
            raise Stalled(Reason.NOT_ALLOWED, f"Application {name}: {mask(verdict.message, secrets)}")

    async def _render(
        self, name: str, spec: ApplicationSpec, destination: str, running: Sequence[Release]
    ) -> list[Release]:
        """Render the chart. A failure gives no releases, since it may need `lookup` or CRDs yet to come."""
        session = self._session
        order = Order(
            spec.source,
            name,
            destination,
            session.namespace,
            partial(permit_source, session.rules),
            partial(read_data, self._home, session.namespace),
            Capabilities(*await Discovery(session.site.cluster).capabilities()),
            frozenset(release.name for release in running),
        )
        try:
            async with asyncio.timeout(_LONGEST_SECONDS):
                return await self._renderer.render(order, await self._renderer.resolve(order, 0), running)
        except TimeoutError:
            return []
        except Failure as failure:
            if failure.reason is Reason.NOT_ALLOWED:
                raise Stalled(failure.reason, f"Application {name}: {failure.message}") from None
            return []

    async def _rules(self, namespace: str) -> Rules:
        rules = await self._policies.rules_for(namespace)
        return rules.without_webhooks if self._session.site.name else rules


def _restricts(rules: Rules) -> bool:
    return any(
        each.enforced and (each.judges_workloads or each.chart_pins or each.sources is not None)
        for each in rules.policies
    )


def _placed(releases: Sequence[Release], destination: str) -> Iterator[Manifest]:
    """The objects that have images or host paths, each in its namespace."""
    for release in releases:
        for manifest in (*release.objects, *release.hooks):
            body, metadata = manifest.body, manifest.body["metadata"]
            if pod_kind(body):
                namespace = str(metadata.get("namespace") or destination)
            elif (body["apiVersion"], body["kind"]) == ("v1", "PersistentVolume"):
                namespace = ""
            else:
                continue
            yield Manifest(file=manifest.file, body=body | {"metadata": metadata | {"namespace": namespace}})


def _charts(releases: Sequence[Release]) -> list[ChartVersion]:
    return [chart for release in releases for chart in release.charts]
