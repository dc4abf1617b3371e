"""Render a chart module in order to judge or show it. The render looks nothing up, and is never applied."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

from forestay.admission.policy.endpoints import Endpoints
from forestay.api.application import ApplicationSpec
from forestay.api.content import Release
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.controllers.platform.drivers.module_images import image_order
from forestay.controllers.platform.runtime.session import Session
from forestay.delivery.engine.source_check import permit_source
from forestay.delivery.failures import Retryable
from forestay.delivery.render.order import Capabilities, Order
from forestay.kube.discovery import Discovery

_LONGEST_SECONDS = 30


class TrialRenders:
    def __init__(self, session: Session, order: Order, revision: str | None) -> None:
        self._renderer = session.services.renderer
        self._order = order
        self._revision = revision

    @classmethod
    async def of(
        cls,
        session: Session,
        name: str,
        spec: ApplicationSpec,
        running: Sequence[Release],
        revision: str | None = None,
    ) -> Self:
        """`revision` is what the source once resolved to, and is taken in place of today's."""
        source, is_next = spec.source, revision is None
        order = Order(
            source.model_copy(update={"revision": revision}) if revision and source.repo_url else source,
            name,
            spec.destination.namespace or session.namespace,
            session.namespace,
            partial(permit_source, session.rules),
            partial(session.services.connections.local.read_data, session.namespace),
            Capabilities(*await Discovery(session.site.cluster).capabilities()),
            frozenset(release.name for release in running),
            cluster_variables=session.services.connections.variables(spec.destination.cluster or ""),
            endpoints=Endpoints.of(session.namespace, session.rules),
            rules=session.rules,
            images=image_order(session, spec.registry_auth) if is_next else None,
        )
        return cls(session, order, revision)

    @property
    def values(self) -> Json:
        return chart.inline_values if (chart := self._order.source.chart) else {}

    async def render(self, values: Json | None = None, known: Sequence[Release] = ()) -> list[Release]:
        """`values` take the place of the inline ones. A `known` release with the same inputs is reused."""
        order, chart = self._order, self._order.source.chart
        if chart and values is not None:
            source = order.source.model_copy(
                update={"chart": chart.model_copy(update={"inline_values": values})}
            )
            order = replace(order, source=source)
        try:
            async with asyncio.timeout(_LONGEST_SECONDS):
                self._revision = self._revision or await self._renderer.resolve(order, 0)
                return await self._renderer.render(order, self._revision, known)
        except TimeoutError:
            raise Retryable(
                Reason.TIMED_OUT, f"it could not be rendered within {_LONGEST_SECONDS} s"
            ) from None

    async def default_values(self) -> Json:
        try:
            async with asyncio.timeout(_LONGEST_SECONDS):
                return await self._renderer.default_values(self._order)
        except TimeoutError:
            raise Retryable(
                Reason.TIMED_OUT, f"its chart could not be read within {_LONGEST_SECONDS} s"
            ) from None
