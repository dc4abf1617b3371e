"""A rollback by hand may restore a chart from before the cluster was upgraded past its `kubeVersion`.

A sync needs no such gate, since the render checks that. Neither does an automatic rollback: what it restores
was running a moment ago, and is better than what has just failed.
"""

from forestay.delivery.apply.workers import Workers
from forestay.delivery.model.proposal import Cause, Proposal


async def check(proposal: Proposal, workers: Workers) -> None:
    shared, own = workers.session.shared, proposal.desired.content.releases
    releases = [each for release in own for each in (release, *release.listed_charts)]
    is_by_hand = proposal.cause is Cause.ROLLBACK and not proposal.is_automatic
    if is_by_hand and any(release.kube_version for release in releases):
        await shared.renderer.compatibility.require(releases, await shared.cluster_version())
