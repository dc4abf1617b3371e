"""A chart that returns finds the Secrets that it left behind, even if it does not use `lookup`."""

import asyncio
from collections.abc import Awaitable, Callable

from forestay.api.content import Release
from forestay.api.names import OWNER_ANNOTATION
from forestay.delivery.engine.release_numbers import releases_of
from forestay.delivery.model.generated_values import (
    SecretData,
    data_of,
    secrets_in,
    values_to_keep,
    with_kept_values,
)
from forestay.delivery.prune.cascade import CLAIMS, SECRETS
from forestay.delivery.runtime.session import Session
from forestay.kube.objects import ObjectRef, annotation
from forestay.kube.pacing import for_each


async def with_kept_secrets(
    session: Session, releases: list[Release], render_again: Callable[[], Awaitable[list[Release]]]
) -> list[Release]:
    """A value counts as generated if a second render gives another. One that the source sets is applied."""
    namespace = session.unit.destination
    if not (rendered := secrets_in(releases, namespace)):
        return releases
    finished = [each for each in session.ledger.revisions if each.status in ("Applied", "Good")][-1:]
    running = secrets_in(await releases_of(session, *finished), finished[0].namespace) if finished else {}
    returning = [ref for ref in rendered if ref not in running]
    found = await for_each(returning, lambda ref: _left_by_us(session, ref))
    differing = {
        ref: {key: old for key, old in live.items() if rendered[ref].get(key, old) != old}
        for ref, live in zip(returning, found, strict=True)
    }
    differing = {ref: data for ref, data in differing.items() if data and await _may_have_data(session, ref)}
    if not differing:
        return releases
    again = secrets_in(await render_again(), namespace)
    kept = await asyncio.to_thread(values_to_keep, differing, rendered, again)
    return [with_kept_values(release, kept, namespace) for release in releases]


async def _may_have_data(session: Session, secret: ObjectRef) -> bool:
    """Any claim counts, since nothing tells a new Application which of them an operator made for it."""
    path = CLAIMS.collection(secret.namespace)
    return bool((await session.shared.cluster.request("GET", path, params={"limit": "1"}))["items"])


async def _left_by_us(session: Session, ref: ObjectRef) -> SecretData:
    """The data of a Secret with this unit's mark, which an earlier unit of the same name had too."""
    if not (_is_a_name(ref.name) and _is_a_name(ref.namespace)):
        return {}
    if not await session.shared.identities.reaches(session.unit, ref.namespace):
        return {}
    live = await session.shared.cluster.find(SECRETS.path(ref))
    if not live or annotation(live, OWNER_ANNOTATION) != session.unit.mark:
        return {}
    return data_of(live) if await session.may_take(session.unit.mark, ref) else {}


def _is_a_name(text: str) -> bool:
    """The render has not been validated yet, and the text becomes part of a path."""
    return text.replace("-", "").replace(".", "").isalnum()
