"""What Applications add to the generic registry."""

from dataclasses import replace

from forestay.admission.request import Request
from forestay.admission.webhooks.index import PolicyIndex
from forestay.api.application import APPLICATION, ApplicationSpec
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.validation import readable
from forestay.apiserver.kinds.delivered import DeliveredStrategy, delivery_subresources
from forestay.apiserver.kinds.platform import refuse_if_child
from forestay.apiserver.strategy import Call
from forestay.apiserver.subresources.requests import post_rollback
from forestay.kube.objects import dig
from forestay.storage.open import Storage

_HOLDS_CLAIMS = ("PersistentVolumeClaim", "StatefulSet")


class ApplicationStrategy(DeliveredStrategy):
    def __init__(self, index: PolicyIndex, storage: Storage, limits: Limits) -> None:
        subresources = [
            replace(each, handlers={"POST": _post_rollback}) if each.name == "rollback" else each
            for each in delivery_subresources()
        ]
        super().__init__(APPLICATION, subresources, index, storage, limits)

    async def admit_delete(self, request: Request) -> None:
        await refuse_if_child(self._storage, request.old_object, request.user.name)
        await super().admit_delete(request)

    async def admit(self, request: Request) -> None:
        if _declared(request.object) != _declared(request.old_object):
            for version in (request.old_object, request.object):
                await refuse_if_child(self._storage, version, request.user.name)
        new, old = dig(request.object, "spec"), dig(request.old_object, "spec")
        # An update may leave in place what an older version accepted. The controller reports that.
        if new == old or (spec := readable(ApplicationSpec, new)) is None:
            return
        before = readable(ApplicationSpec, old) if old else None
        await self._judge(request, spec, before.source if before else None)
        destination, cluster = spec.destination.namespace or request.namespace, spec.destination.cluster or ""
        left = before and (before.destination.namespace or request.namespace)
        if before and before.destination.cluster != spec.destination.cluster:
            former = before.destination.cluster or "this cluster"
            request.warnings.append(
                f"spec.destination.cluster: what was delivered to {former} "
                "keeps running there with its data, and is no longer repaired, pruned or deleted"
            )
        elif left and left != destination and await self._has_claims(request, cluster):
            request.warnings.append(
                f"spec.destination.namespace: volume claims stay in {left} with their data, "
                f"and those in {destination} start empty"
            )

    async def _has_claims(self, request: Request, cluster: str) -> bool:
        ledger = await self._ledger(request, cluster)
        return ledger is not None and any(entry.kind in _HOLDS_CLAIMS for entry in ledger.inventory)


async def _post_rollback(call: Call) -> Json:
    await refuse_if_child(call.registry.storage, call.object, call.user.name)
    return await post_rollback(call)


def _declared(application: Json | None) -> list[object]:
    """Finalizers are left out, so that one can always be removed."""
    return [
        dig(application, "spec"),
        *(dig(application, "metadata", name) for name in ("labels", "annotations")),
    ]
