"""What `forestay check --live` asks a cluster. It only reads, and any release of Forestay may run there."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from forestay.admission.policy.promises import Names
from forestay.admission.policy.render import promises_in
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.verdict import Verdict
from forestay.api.application import APPLICATION
from forestay.api.cluster import CLUSTER
from forestay.api.ledger import Content
from forestay.api.model import Json
from forestay.api.names import API_VERSION, OWNER_ANNOTATION
from forestay.api.policy import POLICY
from forestay.api.sync import SYNC
from forestay.cli.check.stand_in import StandIn, policies_among
from forestay.cli.client.input_files import Given
from forestay.cli.client.session import path
from forestay.delivery.model.desired import Desired, manifests_in
from forestay.delivery.model.shed_claims import as_written, shed_claims, sheds, without_consent
from forestay.delivery.model.unit import Unit
from forestay.delivery.sources.cluster_addresses import ClusterAddresses
from forestay.delivery.survey.name_holders import NameHolders
from forestay.kube.client import Cluster
from forestay.kube.discovery import Discovery, Resource
from forestay.kube.objects import ObjectRef, annotation, dig
from forestay.kube.selectors import from_label_selector


class Live:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.addresses = ClusterAddresses(cluster)
        self._discovery = Discovery(cluster)

    async def subjects(self, namespace: str | None) -> list[Given]:
        """The Applications and Syncs of one namespace, or of all."""
        found = [await self._list(path(kind.plural, namespace), kind.name) for kind in (APPLICATION, SYNC)]
        return [
            each for some in found for each in some if not dig(each.body, "metadata", "deletionTimestamp")
        ]

    async def complete(self, stand_in: StandIn, policies: Sequence[Given]) -> StandIn:
        """Add what the cluster has. An object from a file replaces the live one of its name."""
        replaced = {(each.kind, each.name) for each in (*stand_in.objects, *policies)}
        stored = await self._list(path(POLICY.plural), POLICY.name)
        surroundings = await self._list("/api/v1/namespaces", "Namespace", "v1")
        surroundings += await self._list(path(CLUSTER.plural), CLUSTER.name)
        version, api_versions = await self._discovery.capabilities()
        return replace(
            stand_in,
            objects=[
                *stand_in.objects,
                *(each for each in surroundings if (each.kind, each.name) not in replaced),
            ],
            policies=policies_among(
                [*policies, *(each for each in stored if (each.kind, each.name) not in replaced)]
            ),
            kube_version=version,
            api_versions=[*stand_in.api_versions, *api_versions],
        )

    async def views_for(self, subject: Given, stand_in: StandIn) -> list[StandIn]:
        """One for each Cluster of a stored fleet. One from a file is judged for the cluster of the flags."""
        selector = dig(subject.body, "spec", "clusterSelector")
        if not isinstance(selector, dict) or subject.place:
            return [stand_in]
        views = []
        for each in await self._list(path(CLUSTER.plural), CLUSTER.name):
            labels = dig(each.body, "metadata", "labels") or {}
            if from_label_selector(selector).matches(labels):
                views.append(replace(stand_in, cluster_name=each.name, cluster_labels=labels))
        return views

    async def kinds_in(self, content: Content) -> dict[tuple[str, str], Resource]:
        used = {(each.body["apiVersion"], each.body["kind"]) for _, each, _ in manifests_in(content)}
        return {key: resource for key in used if (resource := await self._discovery.find(*key))}

    async def is_namespaced(self, api_version: str, kind: str) -> bool | None:
        resource = await self._discovery.find(api_version, kind)
        return resource.namespaced if resource else None

    async def look_up(self, unit: Unit, own: set[ObjectRef], address: str) -> Json:
        """Serve a chart's `lookup` as its deployer, and note in `own` which of the objects are the unit's."""
        answer = await self.cluster.acting_as(unit.user).request("GET", address)
        kind = {"apiVersion": answer.get("apiVersion"), "kind": str(answer.get("kind")).removesuffix("List")}
        for body in [answer] if dig(answer, "metadata", "name") else answer.get("items") or ():
            # The mark starts with the installation's id, which only the server knows.
            if (annotation(body, OWNER_ANNOTATION) or "").partition("/")[2] == unit.mark.partition("/")[2]:
                own.add(ObjectRef.of(kind | body))
        return answer

    async def names(self, unit: Unit, desired: Desired, rules_for: Callable[[str], Rules]) -> Names:
        async def nothing() -> Iterable[Json]:
            return ()

        promises_of = partial(promises_in, unit.claim(), rules_for=rules_for)
        promised = promises_of(each.declared for each in desired.targets)
        return Names(
            promised, await NameHolders(self.cluster, unit, desired, promises_of, nothing).taken(promised)
        )

    async def check_scaling(self, unit: Unit, desired: Desired) -> Verdict:
        """For a unit without `pruneVolumes`. The manifest stands in for a dry run, which would be a write."""
        verdict = Verdict()
        for target in desired.objects.values():
            live = await self.cluster.find(target.path) if sheds(target.body) else None
            rules = unit.spec.ignore_differences
            if live and (claims := shed_claims(live, as_written(live, target.body, rules))):
                verdict += without_consent(claims, f"{target}: ")
        return verdict

    async def _list(self, address: str, kind: str, api_version: str = API_VERSION) -> list[Given]:
        identity = {"apiVersion": api_version, "kind": kind}
        return [Given("", identity | each) async for each in self.cluster.items(address)]
