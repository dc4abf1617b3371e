"""From stored content to objects that may be written: resolve kinds, then ask `allow` and the Policies."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from forestay.admission.policy.foresight import Foresight
from forestay.admission.policy.grants import check_claim, permits_cluster_resource
from forestay.admission.policy.known_images import KnownImages
from forestay.admission.policy.promises import CLAIM, Names, Promise
from forestay.admission.policy.render import check_render, promises_in
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.signed_sources import check_origins
from forestay.admission.policy.sources import check_source
from forestay.admission.policy.verdict import Verdict
from forestay.api.content import ChartVersion, Manifest
from forestay.api.ledger import Content
from forestay.api.model import Json
from forestay.api.names import GROUP
from forestay.api.reasons import Reason
from forestay.delivery.failures import Failure, Retryable, Stalled
from forestay.delivery.model.changes import was_applied
from forestay.delivery.model.desired import NAMESPACE, SECRET, Desired, build, kinds_defined_by, manifests_in
from forestay.delivery.model.shed_claims import check_autoscaled
from forestay.delivery.runtime.session import Session
from forestay.delivery.survey.name_holders import NameHolders
from forestay.delivery.survey.namespaces import judge_namespaces
from forestay.kube.objects import ObjectRef, group_of
from forestay.kube.pacing import sized


class Checks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._desired: dict[str, Desired] = {}
        self._verdicts: dict[str, Verdict] = {}
        self._judged_under: int | None = None
        self._names: dict[str, Names] = {}
        """For each cached verdict, what it was told of the cluster."""

    def reconsider(self) -> None:
        """Drop the cached objects and verdicts, because the spec or a Policy has changed."""
        self._desired, self._verdicts = {}, {}

    def keep_only(self, digests: Collection[str]) -> None:
        self._desired = {digest: each for digest, each in self._desired.items() if digest in digests}
        self._verdicts = {digest: each for digest, each in self._verdicts.items() if digest in digests}
        self._names = {digest: each for digest, each in self._names.items() if digest in digests}

    def concerns(self, namespace: str) -> bool:
        unit = self._session.unit
        ref = ObjectRef(*NAMESPACE, "", namespace)
        reached = (namespace in each.namespaces or ref in each.refs for each in self._desired.values())
        return namespace in (unit.namespace, unit.destination) or any(reached)

    async def desired(self, digest: str) -> Desired:
        content = await self._session.journal.content(digest)
        known = self._desired.get(digest)
        has_moved = self._session.shared.discovery.has_moved
        is_outdated = known and (known.unserved or any(map(has_moved, known.resources)))
        if known is None or known.content is not content or is_outdated:
            self._verdicts.pop(digest, None)
            known = self._desired[digest] = await self.build(content, digest)
        return known

    async def build(self, content: Content, digest: str) -> Desired:
        unit = self._session.unit
        kinds = dict(kinds_defined_by(content))
        used = [(each.body["apiVersion"], each.body["kind"]) for _, each, _ in manifests_in(content)]
        for key in set(used):
            # What the cluster serves wins, or a CRD could pass a built-in kind off as one of another scope.
            if resource := await self._session.shared.discovery.find(*key):
                kinds[key] = resource
        writes = partial(permits_cluster_resource, unit.spec.allow)
        return await sized(len(used), lambda: build(content, digest, kinds, unit.mark, writes))

    async def require_claim(self) -> None:
        rules = await self._session.shared.policies.rules_for(self._session.unit.namespace)
        require_allowed(check_claim(self._session.unit.claim(), rules))

    async def require(self, desired: Desired | None) -> None:
        """Raises unless the spec is within its grants, and every object of `desired` may be written today."""
        if desired:
            require_allowed(await self.verdict(desired))
            require_allowed(await self._judge_origins(desired))  # a key may have expired since that verdict
        await self.require_claim()  # stored content may name an older destination than the spec
        unit, observer = self._session.unit, self._session.shared.observer
        account = desired and unit.spec.service_account_name
        if account and not await observer.version_of(unit.mark, "serviceaccounts", unit.namespace, account):
            message = f"spec.serviceAccountName: there is no ServiceAccount {unit.namespace}/{account}"
            message += f" in the cluster {unit.cluster}" if unit.cluster else ""
            raise Retryable(Reason.REFERENCE_NOT_FOUND, message)

    async def verdict(self, desired: Desired) -> Verdict:
        current = self._session.ledger.current
        if current and current.number != self._judged_under:
            # A violation that was only a warning because the object was running may now be a refusal.
            self._verdicts = {digest: each for digest, each in self._verdicts.items() if not each.warnings}
            self._judged_under = current.number
        verdicts = self._verdicts  # if `reconsider` runs meanwhile, the stale verdict is discarded
        verdict = verdicts.get(desired.digest)
        if verdict and verdict.allowed and current and current.content == desired.digest:
            return verdict
        # Until the content is applied, someone else may take a name that it promises, or give one up.
        known = self._names.get(desired.digest) if verdict else None
        names = await self._look_for_names(desired, known.promised if known else None)
        if verdict is None or names != known:
            verdict = verdicts[desired.digest] = await self.judge(desired, names=names)
            self._names[desired.digest] = names
        return verdict

    async def judge(
        self,
        desired: Desired,
        withheld: Collection[ObjectRef] = (),
        names: Names | None = None,
    ) -> Verdict:
        session, releases, targets = self._session, desired.content.releases, desired.targets
        claim = session.unit.claim(desired.content.namespace)
        claim = replace(claim, labels_destination=desired.content.namespace_metadata is not None)
        charts = [chart for release in releases for chart in release.all_charts]
        found = {ObjectRef(**dict(each)) for release in releases for each in release.looked_up}
        names = names or await self._look_for_names(desired)
        found, taken = found - names.own(found), names.taken
        lookups = sorted(found.union(withheld).difference(session.journal.inventory))
        shaping = (each.body for each in desired.objects.values())
        rules = await self.rules_for_render([claim.destination, *desired.namespaces], shaping)
        known = KnownImages.in_releases(releases)

        def check(running: dict[ObjectRef, Json], running_charts: Sequence[ChartVersion]) -> Verdict:
            objects = (Manifest.model_construct(file=each.file, body=each.declared) for each in targets)
            return check_render(
                claim, objects, charts, lookups, rules.__getitem__, running, running_charts, taken, known
            )

        verdict = await sized(len(targets), lambda: check({}, ()))
        if not verdict.allowed:
            verdict = await sized(len(targets), partial(check, *await self._running()))
        urls = dict.fromkeys(url for release in releases for url in release.urls)
        verdict += Verdict(warnings=desired.warnings)
        verdict += check_autoscaled(desired, session.unit.policy.prune_volumes)
        if verdict.allowed:  # or its messages would tell of namespaces that the unit may not reach
            verdict += await judge_namespaces(session, desired)
        verdict += await self._judge_origins(desired)
        return sum((check_source(url, rules[claim.namespace]) for url in urls), Verdict()) + verdict

    async def _judge_origins(self, desired: Desired) -> Verdict:
        """By today's keys, and not by those that a root Sync declares: a commit cannot vouch for itself."""
        session, current = self._session, self._session.ledger.current
        rules = await session.shared.policies.rules_for(session.unit.namespace)
        is_running = current is not None and current.content == desired.digest
        return check_origins(desired.content.releases, rules, is_running=is_running)

    async def judge_lookups(self, refs: Iterable[ObjectRef]) -> Verdict:
        claim = self._session.unit.claim()
        return check_render(claim, (), (), refs, (await self._rules(claim.destination)).__getitem__, {})

    async def has_made(self, ref: ObjectRef) -> bool:
        """Whether a controller made this Secret or claim for an object of the current revision."""
        current = self._session.ledger.current
        if not current or ref.group_kind not in (SECRET, CLAIM):
            return False
        return bool((await self._look_for_names(await self.desired(current.content))).own([ref]))

    async def _look_for_names(self, desired: Desired, promised: Sequence[Promise] | None = None) -> Names:
        session, unit = self._session, self._session.unit
        if (promised is not None and not promised) or unit.scope == "root":
            return Names()
        claim = unit.claim(desired.content.namespace)
        rules = await self._rules(claim.destination, *desired.namespaces)

        def promises_of(bodies: Iterable[Json]) -> list[Promise]:
            return promises_in(claim, bodies, lambda name: rules.get(name, rules[claim.namespace]))

        async def applied() -> Iterable[Json]:
            return (await self._running())[0].values()

        if promised is None:
            bodies = [each.declared for each in desired.targets]
            promised = await sized(len(bodies), partial(promises_of, bodies))
        # Nothing is read, and so nothing is told, of a cluster or a namespace that is not granted.
        reaches = partial(session.shared.identities.reaches, unit)
        places = {name for each in promised for name in (each.target.namespace, each.maker.namespace)}
        granted = {"", *[name for name in places if name and await reaches(name)]}
        if not rules[claim.namespace].grants_cluster(claim.cluster):
            granted = set()
        within = [each for each in promised if {each.target.namespace, each.maker.namespace} <= granted]
        cluster, declarer = session.shared.cluster, session.shared.distant.declarer_of(unit)
        holders = NameHolders(cluster, unit, desired, promises_of, applied, session.may_take, declarer)
        return Names(promised, await holders.taken(within))

    async def _rules(self, *namespaces: str) -> dict[str, Rules]:
        policies = self._session.shared.policies
        unit = self._session.unit
        found = {name: await policies.rules_for(name) for name in {unit.namespace, *namespaces}}
        return {name: rules.without_webhooks for name, rules in found.items()} if unit.cluster else found

    async def rules_for_render(self, namespaces: Collection[str], bodies: Iterable[Json]) -> dict[str, Rules]:
        """A root Sync is judged by the Policies as its render will leave them."""
        unit, index = self._session.unit, self._session.shared.policies
        rules = await self._rules(*namespaces)
        shaping = list(bodies) if unit.scope == "root" and not unit.cluster else []
        if not any(group_of(body["apiVersion"]) == GROUP for body in shaping):
            return rules
        foresight, live = Foresight(index.policies, shaping), index.namespaces.items
        return {
            name: foresight.rules_for(name, live["", name].labels if ("", name) in live else {})
            for name in rules
        }

    async def _running(self) -> tuple[dict[ObjectRef, Json], list[ChartVersion]]:
        """The manifests and charts that were last applied. A Policy added since does not take them down."""
        ledger, inventory = self._session.ledger, self._session.journal.inventory
        bodies: dict[ObjectRef, Json] = {}
        charts = []
        # A running object may have been written by an older revision, if later ones failed.
        writers = [ledger.revision(number) for number in {entry.revision for entry in inventory.values()}]
        revisions = filter(None, (*ledger.revisions[-2:], ledger.last_good(), *writers))
        for digest in {revision.content for revision in revisions}:
            with suppress(Failure):
                desired = await self.desired(digest)
                for ref, target in desired.objects.items():
                    if was_applied(target, inventory.get(ref)):
                        bodies[ref] = target.declared
                if ledger.current and digest == ledger.current.content:
                    bodies |= {hook.ref: hook.declared for hook in desired.hooks}
                    charts = [chart for release in desired.content.releases for chart in release.all_charts]
        return bodies, charts


def require_allowed(verdict: Verdict) -> None:
    if not verdict.allowed:
        raise Stalled(Reason.NOT_ALLOWED, verdict.message)
