"""Find the live Secrets and claims of others that have a name which a render promises.

A controller does not put Forestay's owner mark on what it makes, so other signs must tell whose it is.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence

from forestay.admission.policy.grants import permits
from forestay.admission.policy.promises import CLAIM, Promise, promised_as
from forestay.api.model import Json
from forestay.api.names import OWNER_ANNOTATION
from forestay.delivery.model.desired import Desired
from forestay.delivery.model.left_claims import has_labels, is_left_to
from forestay.delivery.model.unit import Unit
from forestay.kube.client import METADATA_LIST, Cluster
from forestay.kube.objects import ObjectRef, annotation, dig

_CERTIFICATE_NAME = "cert-manager.io/certificate-name"


class NameHolders:
    def __init__(
        self,
        cluster: Cluster,
        unit: Unit,
        desired: Desired,
        promises_of: Callable[[Iterable[Json]], list[Promise]],
        applied: Callable[[], Awaitable[Iterable[Json]]],
        may_take: Callable[[str, ObjectRef], Awaitable[bool]] | None = None,
        declarer: Unit | None = None,
    ) -> None:
        """`applied` gives the manifests that the unit last applied.

        `may_take` tells an object of the unit's from one that a namesake with another source left behind.
        `declarer` is the Sync that declares the unit.
        """
        self._may_take = may_take
        self._declarer = declarer
        self._cluster = cluster
        self._unit = unit
        self._desired = desired
        self._promises_of = promises_of
        self._applied = applied
        self._makers: dict[ObjectRef, Json | None] = {}
        self._earlier: list[Promise] | None = None

    async def taken(self, promised: Sequence[Promise]) -> frozenset[ObjectRef]:
        by_target: dict[ObjectRef | None, list[Promise]] = {}
        for promise in promised:
            by_target.setdefault(promise.target, []).append(promise)
        taken = set()
        for ref, live in (await self._holders(promised)).items():
            mine = by_target.get(promised_as(ref))
            if mine and not self._is_allowed(ref) and not await self._is_ours(ref, live, mine):
                taken.add(ref)
        return frozenset(taken)

    def _is_allowed(self, ref: ObjectRef) -> bool:
        return permits(self._unit.spec.allow, "volumes" if ref.group_kind == CLAIM else "secrets", ref.name)

    async def _holders(self, promised: Sequence[Promise]) -> dict[ObjectRef, Json]:
        """Only their metadata is read: one list of claims for a namespace, and each Secret by its name."""
        targets = (each.target for each in promised)
        places = {each._replace(name="*") if each.group_kind == CLAIM else each for each in targets}
        holders = {}
        for place in sorted(each for each in places if not self._is_allowed(each)):
            path = f"/api/v1/namespaces/{place.namespace}/{place.kind.lower()}s"
            params = None if place.group_kind == CLAIM else {"fieldSelector": f"metadata.name={place.name}"}
            async for item in self._cluster.items(path, params, METADATA_LIST):
                holders[place._replace(name=item["metadata"]["name"])] = item
        return holders

    async def _is_ours(self, ref: ObjectRef, live: Json, promised: Sequence[Promise]) -> bool:
        unit, mark = self._unit, annotation(live, OWNER_ANNOTATION)
        may_adopt = unit.policy.adopt and ref.namespace == unit.destination
        if mark == unit.mark:
            return self._may_take is None or await self._may_take(mark, ref)
        if mark is None and may_adopt:
            return True
        if mark is None and ref.group_kind == CLAIM and is_left_to(live, unit, self._declarer):
            return True
        for declared in promised:
            if maker := await self._live_maker(declared.maker):
                # The live object counts, or a commit could point an old maker at a Secret that came later.
                kept = [each for each in self._promises_of([maker]) if each.target == declared.target]
                if any(_bears_signs_of(each, live) or _came_after(maker, each, live) for each in kept):
                    return True
        if self._earlier is None:  # the maker may have been renamed, replaced or deleted by hand
            self._earlier = self._promises_of(await self._applied())
        return any(_bears_signs_of(each, live) for each in self._earlier if each.target == promised_as(ref))

    async def _live_maker(self, ref: ObjectRef) -> Json | None:
        """If it is another's, the dry run stops the sync, but only for what is always written."""
        if ref not in self._makers:
            target = next(each for each in self._desired.targets if each.ref == ref)
            live = await self._cluster.find(target.path)
            is_always_written = not (target.events or target.is_only_created)
            counts = live and (is_always_written or annotation(live, OWNER_ANNOTATION) == self._unit.mark)
            self._makers[ref] = live if counts else None
        return self._makers[ref]


def _bears_signs_of(promise: Promise, live: Json) -> bool:
    if promise.target.group_kind == CLAIM:
        # A StatefulSet's claims have the owner mark only if its template was copied from a live object.
        return has_labels(live, promise.labels) and annotation(live, OWNER_ANNOTATION) is None
    owners = {(each.get("kind"), each.get("name")) for each in dig(live, "metadata", "ownerReferences") or ()}
    is_issued = bool(promise.certificate) and annotation(live, _CERTIFICATE_NAME) == promise.certificate
    return is_issued or (promise.maker.kind, promise.maker.name) in owners


def _came_after(maker: Json, promise: Promise, live: Json) -> bool:
    """Some operators leave no sign. A Secret that has nobody else's is theirs if it was not there before."""
    is_anothers = annotation(live, OWNER_ANNOTATION) or annotation(live, _CERTIFICATE_NAME)
    is_later = live["metadata"]["creationTimestamp"] >= maker["metadata"]["creationTimestamp"]
    return promise.target.group_kind != CLAIM and is_later and not is_anothers
