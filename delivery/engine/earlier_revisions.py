"""Verify the revisions that were stored before a `signatures` rule, so that a rollback can restore them.

Nothing stored tells who signed them. So each is rendered again from its commit under today's rules. If that
gives the same manifests, they are the work of what has just been verified, remote bases and charts included.
"""

from contextlib import suppress
from dataclasses import replace

from forestay.admission.policy.signed_sources import check_origins
from forestay.api.errors import StatusError
from forestay.api.ledger import Content, Revision
from forestay.delivery.engine.image_orders import image_order
from forestay.delivery.engine.source_check import Fetch
from forestay.delivery.failures import Failure
from forestay.delivery.runtime.session import Session
from forestay.delivery.survey.content_checks import Checks

_MOST_REVISIONS = 10


async def verify_earlier_revisions(session: Session, checks: Checks) -> dict[str, Content]:
    """The contents that now say who signed them, by digest. The others stay refused."""
    ledger = session.ledger
    wanted = filter(None, (*ledger.revisions[-_MOST_REVISIONS:], ledger.last_good()))
    verified = {}
    for digest, revision in {each.content: each for each in wanted}.items():
        with suppress(Failure, StatusError):
            if content := await _verified(session, checks, revision):
                verified[digest] = content
    return verified


async def _verified(session: Session, checks: Checks, revision: Revision) -> Content | None:
    releases = (await session.journal.content(revision.content)).releases
    rules = await session.shared.policies.rules_for(session.unit.namespace)
    if images := await image_order(session, checks, None):
        # As for held content, the images are examined and the manifests left as they are.
        earlier = [check for release in releases for check in release.images or ()]
        images = replace(images, earlier=earlier, repeats="held")
    lacks_images = rules.signs_images and not any(release.images for release in releases)
    if check_origins(releases, rules).allowed and not lacks_images:
        return None
    source = session.unit.spec.source
    if source.repo_url:  # a tag that the spec names today is not the one that vouches for this commit
        source = source.model_copy(update={"revision": revision.source_revision})
    rendered = await Fetch(session, checks, source).render(
        revision.source_revision, "", releases, images=images
    )
    return rendered.content if rendered.assessed.content == revision.content else None
