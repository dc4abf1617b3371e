"""What a unit's render needs in order to examine its images, and when that calls for another render."""

from collections.abc import Sequence
from typing import Literal

from forestay.admission.policy.rules import CompiledPolicy
from forestay.api.model import Json
from forestay.api.signatures import ImageCheck
from forestay.delivery.engine.release_numbers import releases_of
from forestay.delivery.render.image_checks import ImageOrder
from forestay.delivery.runtime.session import Session
from forestay.delivery.sources.oci.images import find_in
from forestay.delivery.survey.content_checks import Checks

_SHAPING_FIELDS = {
    "action",
    "signatures",
    "resolve_digests",
    "images",
    "require_pinned",
    "pins",
    "mirrors",
    "references",
}


async def image_order(session: Session, checks: Checks, revision: str | None) -> ImageOrder | None:
    """If `revision` is that of the last render, its tags keep their digests. Pass None to look again."""
    unit, ledger, shared = session.unit, session.ledger, session.shared
    if unit.scope != "root" and not await _policies_in_reach(session):
        return None

    async def read(namespace: str, kind: str, name: str) -> Json | None:
        is_granted = await shared.identities.reaches(unit, namespace)
        return await find_in(shared.cluster, namespace, kind, name) if is_granted else None

    async def share(namespace: str, check: ImageCheck) -> None:
        if not unit.cluster and await shared.identities.reaches(unit, namespace):
            await shared.policies.images.keep(namespace, check)

    repeats: Literal["waiting", "running", "held"] | None = None
    if (last := ledger.assessed) and last.source_revision == revision:
        is_running = ledger.current and ledger.current.content == last.content
        is_held = ledger.held and ledger.held.content == last.content
        repeats = "running" if is_running else "held" if is_held else "waiting"
    earlier = [check for release in await releases_of(session, last) for check in release.images or ()]
    return ImageOrder(checks.rules_for_render, read, unit.spec.registry_auth, earlier, repeats, share)


async def signing_inputs(session: Session) -> list[object]:
    """The parts of Policies that a render depends on. Empty unless one has signatures or resolveDigests."""
    policies = await _policies_in_reach(session)
    return [
        [each.name, each.spec.model_dump(mode="json", include=_SHAPING_FIELDS)]
        for each in policies
        if _has_a_say(each) or each.judges_images or each.mirrors or each.spec.references
    ]


async def has_open_images(session: Session) -> bool:
    """Whether the last render has an image that may have been signed since, or whose registry was down."""
    # A root Sync is also bound by the Policies that it declares, before they exist.
    if session.unit.scope != "root" and not await _policies_in_reach(session):
        return False
    releases = await releases_of(session, session.ledger.assessed)
    return any(check.is_open for release in releases for check in release.images or ())


async def _policies_in_reach(session: Session) -> Sequence[CompiledPolicy]:
    """Those that may judge the unit's objects, or none if none of them asks for a signature or a digest."""
    unit, index = session.unit, session.shared.policies
    policies: Sequence[CompiledPolicy] = index.policies.all
    if any(map(_has_a_say, policies)) and unit.scope != "root" and not unit.spec.allow.namespaces:
        home, there = await index.rules_for(unit.namespace), await index.rules_for(unit.destination)
        policies = [each for each in policies if each in home.policies or each in there.policies]
    return policies if any(map(_has_a_say, policies)) else ()


def _has_a_say(policy: CompiledPolicy) -> bool:
    return bool(policy.spec.signatures) or policy.resolves_digests
