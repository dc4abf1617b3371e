"""The only way to delete an object, whether to prune, replace, roll back, clean up a hook or remove a unit.

The object must be in our inventory and carry our mark. The delete names the UID and version that were
judged, so it cannot hit a successor, or an object that has been protected meanwhile.
"""

from collections.abc import Collection

from forestay.admission.policy.foresight import POLICY_KIND
from forestay.admission.policy.grants import permits_cluster_resource
from forestay.admission.policy.own_parts import out_of_reach
from forestay.admission.policy.rules import Rules
from forestay.api.errors import StatusError, unavailable
from forestay.api.events import EventType
from forestay.api.model import Json
from forestay.api.names import ADMIN_NAMESPACE, OWNER_ANNOTATION
from forestay.delivery.health.pods import Dependent
from forestay.delivery.health.seen import Seen
from forestay.delivery.model.desired import DEFINITION, NAMESPACE, STATEFUL_SET, defined_by
from forestay.delivery.model.protection import protection
from forestay.delivery.model.steps import is_custom
from forestay.delivery.ownership.neighbours import describe
from forestay.delivery.prune.absence import NotServed, read_or_prove_absent
from forestay.delivery.prune.cascade import Contents
from forestay.delivery.prune.left_claims import mark_left_claims
from forestay.delivery.runtime.session import Session
from forestay.kube.discovery import Resource
from forestay.kube.objects import ObjectRef, annotation, dig

_VOLUMES = {("", "PersistentVolumeClaim"), ("", "PersistentVolume")}
_MAY_HOLD_CLAIMS = (NAMESPACE, DEFINITION, ("apps", "StatefulSet"))
_PERMANENT_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease", ADMIN_NAMESPACE)
_TRIES = 5


class Kept(Exception):
    """The guard will not delete the object, and the message says why."""


def is_last_root_grant(rules: Rules, ref: ObjectRef, leaving: Collection[ObjectRef]) -> bool:
    granting = {ObjectRef(*POLICY_KIND, "", each.name) for each in rules.policies if each.spec.grant.root}
    return ref in granting and all(other == ref or other in leaving for other in granting)


class Guard:
    def __init__(self, session: Session, *, only_plans: bool = False) -> None:
        self._session = session
        self._contents = Contents(session.shared, remembers=only_plans)

    async def objection(self, ref: ObjectRef, live: Json, leaving: Collection[ObjectRef] = ()) -> str | None:
        """Why the object must not be deleted, or None. `leaving` holds our objects that go with it."""
        unit, entry = self._session.unit, self._session.journal.inventory.get(ref)
        if entry is None or annotation(live, OWNER_ANNOTATION) != unit.mark:
            return f"it does not carry this {unit.kind}'s owner mark"
        if unit.is_itself(ref):
            return "a Sync never deletes itself"
        if entry.uid not in ("", live["metadata"]["uid"]):
            return "someone else has recreated it"
        if self._session.keeps_secret(ref):
            return "the rollback was asked to keep Secrets"
        return (
            protection(live)
            or out_of_reach(ref, unit.scope)
            or await self._out_of_bounds(ref)
            or await self._locks_out(ref, leaving)
            or await self._loses_data(ref, live, leaving)
            or await self._owns_data(ref, live, leaving)
        )

    async def delete(
        self, resource: Resource, ref: ObjectRef, why: str, leaving: Collection[ObjectRef] = ()
    ) -> bool:
        """Delete the object, and return whether it is gone yet. Raises Kept, or the cluster's StatusError."""
        session, path = self._session, resource.path(ref)
        for tries_left in reversed(range(_TRIES)):
            live = await self._read(resource, ref)
            if live is None or "deletionTimestamp" in live["metadata"]:
                return live is None
            if objection := await self.objection(ref, live, leaving):
                raise Kept(objection)
            await session.bind([ref.namespace])
            if ref.group_kind == STATEFUL_SET:
                await mark_left_claims(session, ref, live)
            try:
                metadata = live["metadata"]
                await session.deployer.delete(path, metadata["uid"], metadata["resourceVersion"])
                break
            except StatusError as error:
                if error.code != 409 or not tries_left:
                    raise
        session.announce(EventType.DELETED, f"Deleted {ref}: {why}")
        return await self._read(resource, ref) is None

    async def rehearse(self, resource: Resource, ref: ObjectRef, leaving: Collection[ObjectRef] = ()) -> None:
        """Raise what `delete` would, and delete nothing."""
        session, path = self._session, resource.path(ref)
        live = await session.shared.cluster.find(path)
        if live is None or "deletionTimestamp" in live["metadata"]:
            return
        if objection := await self.objection(ref, live, leaving):
            raise Kept(objection)
        await session.bind([ref.namespace])
        try:
            await session.deployer.request("DELETE", path, {"dryRun": ["All"]}, params={"dryRun": "All"})
        except StatusError as error:
            if error.code not in (404, 409):
                raise

    async def delete_stuck_pod(self, workload: Seen, pod: Dependent) -> None:
        """Delete a broken pod of an earlier revision, which our StatefulSet would wait for without end."""
        session = self._session
        if workload.mark == session.unit.mark and workload.ref in session.journal.inventory:
            path = f"/api/v1/namespaces/{workload.ref.namespace}/pods/{pod.name}"
            await session.deployer.delete(path, pod.uid)
            why = f"it is of an earlier revision, and holds up {workload.ref}"
            session.announce(EventType.DELETED, f"Deleted the pod {pod.name}: {why}")

    async def _read(self, resource: Resource, ref: ObjectRef) -> Json | None:
        try:
            return await read_or_prove_absent(self._session.shared.cluster, resource, ref)
        except NotServed:
            message = f"the cluster does not serve {ref.kind} in {resource.api_version} now"
            raise unavailable(message) from None

    async def _out_of_bounds(self, ref: ObjectRef) -> str | None:
        unit = self._session.unit
        if not ref.namespace:
            permitted = permits_cluster_resource(unit.spec.allow, ref)
            return None if permitted else "spec.allow.clusterResources no longer names its kind"
        granted = await self._session.shared.identities.reaches(unit, ref.namespace)
        return None if granted else f"the namespace {ref.namespace} is no longer granted"

    async def _locks_out(self, ref: ObjectRef, leaving: Collection[ObjectRef]) -> str | None:
        """Object to deleting the last Policy that grants this Sync root.

        Without it the Sync could neither finish deleting, nor apply the commit that restores the grant.
        """
        unit, policies = self._session.unit, self._session.shared.policies
        if ref.group_kind != POLICY_KIND or unit.cluster:
            return None
        await policies.catch_up()  # the pass before may have deleted another grant
        is_last = is_last_root_grant(await policies.rules_for(unit.namespace), ref, leaving)
        return "a Sync never deletes the last Policy that grants it root" if is_last else None

    async def _loses_data(self, ref: ObjectRef, live: Json, leaving: Collection[ObjectRef]) -> str | None:
        return (
            self._lacks_consent(ref)
            or await self._takes_volumes(ref, live)
            or await self._takes_along(ref, live, leaving)
        )

    async def _owns_data(self, ref: ObjectRef, live: Json, leaving: Collection[ObjectRef]) -> str | None:
        """Object if garbage collection would take along a Namespace, volume or CRD that must stay.

        A cluster-scoped custom resource may own those, as a tenant owns its namespaces.
        """
        if ref.namespace or not (is_custom(ref) or ref.group_kind == DEFINITION):
            return None
        for body in await self._contents.holders_that_follow(ref, live):
            other = ObjectRef.of(body)
            if why := protection(body) or await self._loses_data(other, body, leaving):
                return f"it owns {other}, which would be deleted too: {why}"
        return None

    def _lacks_consent(self, ref: ObjectRef) -> str | None:
        unit = self._session.unit
        if ref.group_kind == NAMESPACE:
            is_in_use = ref.name == unit.destination and not unit.deleting
            if is_in_use or ref.name in (unit.namespace, *_PERMANENT_NAMESPACES):
                whose = f"it is the cluster's, or this {unit.kind}'s own"
                return f"Forestay never deletes this namespace: {whose}"
            if not unit.policy.prune_namespaces:
                return "deleting a Namespace needs spec.syncPolicy.pruneNamespaces"
        if ref.group_kind == DEFINITION and not unit.policy.prune_crds:
            return "deleting a CustomResourceDefinition needs spec.syncPolicy.pruneCRDs"
        return None

    async def _takes_volumes(self, ref: ObjectRef, live: Json) -> str | None:
        may_hold = ref.group_kind in _MAY_HOLD_CLAIMS or is_custom(ref)
        claims = await self._contents.claims_that_follow(ref, live) if may_hold else []
        for claim in claims:
            if why := protection(claim):
                return f"deleting it would delete the claim {claim['metadata']['name']}, and {why}"
        sheds_claims = dig(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
        takes_any = bool(claims) or sheds_claims or ref.group_kind in _VOLUMES
        if takes_any and not self._session.unit.policy.prune_volumes:
            return "deleting it would delete a volume, which needs spec.syncPolicy.pruneVolumes"
        return None

    async def _takes_along(self, ref: ObjectRef, live: Json, leaving: Collection[ObjectRef]) -> str | None:
        if ref.group_kind not in (NAMESPACE, DEFINITION):
            return None
        defined = defined_by(live)

        def is_inside(other: ObjectRef) -> bool:
            return other.namespace == ref.name if ref.group_kind == NAMESPACE else other.group_kind == defined

        session = self._session
        for other in session.journal.inventory:
            if is_inside(other) and other not in leaving:
                return f"deleting it would delete {other}, which stays"
        await session.shared.distant.learn_of_all(session.unit)
        for mark, other in session.shared.neighbours.owned_by_others(session.unit.mark):
            if is_inside(other):
                return f"deleting it would delete {other}, which belongs to {describe(mark)}"
        is_home = ref.group_kind == NAMESPACE and not session.unit.cluster
        if is_home and (resident := session.shared.neighbours.resident(ref.name)):
            return f"deleting it would delete {describe(resident)}"
        return await self._holds_protected(ref, live)

    async def _holds_protected(self, ref: ObjectRef, live: Json) -> str | None:
        try:
            inside = await self._contents.inside(ref, live)
        except StatusError as error:  # a broken API keeps this object, but does not fail the sync
            return f"what it holds cannot be listed, and may be protected: {error.message[:300]}"
        for other, metadata in inside.items():
            if why := protection(metadata):
                return f"deleting it would delete {other}, and {why}"
        return None
