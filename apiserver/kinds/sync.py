"""What Syncs add to the generic registry."""

from forestay.admission.request import Request
from forestay.admission.webhooks.index import PolicyIndex
from forestay.api.cluster import CLUSTER
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.policy import LabelSelector
from forestay.api.sync import SYNC, SyncSpec
from forestay.api.validation import readable
from forestay.apiserver.kinds.delivered import DeliveredStrategy, delivery_subresources
from forestay.apiserver.strategy import Call
from forestay.apiserver.subresources.fleets import as_seen_from, taking_a_cluster
from forestay.kube.objects import dig
from forestay.kube.selectors import from_label_selector
from forestay.storage.open import Storage


class SyncStrategy(DeliveredStrategy):
    def __init__(self, index: PolicyIndex, storage: Storage, limits: Limits) -> None:
        subresources = [taking_a_cluster(each, index) for each in delivery_subresources()]
        super().__init__(SYNC, subresources, index, storage, limits)

    async def admit(self, request: Request) -> None:
        new, old = dig(request.object, "spec"), dig(request.old_object, "spec")
        # An update may leave in place what an older version accepted. The controller reports that.
        if new == old or (spec := readable(SyncSpec, new)) is None:
            return
        before = readable(SyncSpec, old) if old else None
        await self._judge(request, spec.as_application(), before.source if before else None, spec.scope)
        if spec.cluster_selector is not None and await self._lacks_cluster_grant(
            request, spec.cluster_selector
        ):
            request.warnings.append(
                f"spec.clusterSelector: it selects no Cluster that is granted to the namespace "
                f"{request.namespace}; a Policy must have each in grant.clusters. "
                "Until then this Sync does nothing"
            )
        if before and before.cluster_selector != spec.cluster_selector:
            request.warnings.append(
                "spec.clusterSelector: what was delivered to a cluster that is no longer selected "
                "keeps running there, and is no longer repaired, pruned or deleted"
            )

    async def _lacks_cluster_grant(self, request: Request, wanted: LabelSelector) -> bool:
        """Only granted Clusters count, or the warning would tell the labels of the others."""
        await self._storage.cache.catch_up()
        rules = await self._index.rules_for(request.namespace)
        selector = from_label_selector(wanted.to_json())
        return not any(
            selector.matches(each.labels) and rules.grants_cluster(each.key.name)
            for each in self._storage.cache.list(CLUSTER.plural, None).items
        )

    async def with_status_for(self, call: Call) -> Json:
        cluster = call.query.get("cluster")
        return (await as_seen_from(call, cluster, self._index)).object if cluster else call.object
