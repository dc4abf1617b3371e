"""What Applications and Syncs both add to the generic registry."""

import logging
from collections.abc import Sequence

from forestay.admission.policy.grants import Claim, check_claim
from forestay.admission.policy.render import check_restrictions
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.sources import check_source
from forestay.admission.policy.verdict import Verdict
from forestay.admission.request import Request
from forestay.admission.webhooks.index import PolicyIndex
from forestay.api import calls
from forestay.api.application import ApplicationSpec
from forestay.api.cluster import record_name
from forestay.api.content import ChartVersion
from forestay.api.errors import forbidden
from forestay.api.ledger import LEDGER_RECORD, Ledger
from forestay.api.legacy import Identity, Legacy, origin_of, with_declarer
from forestay.api.limits import Limits
from forestay.api.model import Json, Kind
from forestay.api.names import DELIVERY_FINALIZER, OWNER_ANNOTATION
from forestay.api.policy import POLICY
from forestay.api.source import Source
from forestay.api.sync import Scope
from forestay.api.validation import readable
from forestay.apiserver.kinds.health_checks import vet_health_checks
from forestay.apiserver.objects.documents import compute
from forestay.apiserver.strategy import Strategy, Subresource
from forestay.apiserver.subresources.pauses import post_resume, post_suspend
from forestay.apiserver.subresources.previews import post_diff
from forestay.apiserver.subresources.reads import get_diff, get_history, get_resources
from forestay.apiserver.subresources.requests import post_rollback, post_sync
from forestay.kube.objects import annotation, dig, group_of
from forestay.storage.errors import StorageError
from forestay.storage.objects import Key, Premise
from forestay.storage.open import Storage
from forestay.storage.records import Owner

log = logging.getLogger(__name__)


def delivery_subresources() -> list[Subresource]:
    request, pause = calls.RequestResult, calls.SuspensionResult
    return [
        Subresource("sync", "SyncResult", {"POST": post_sync}, calls.SyncBody, request),
        Subresource("rollback", "RollbackResult", {"POST": post_rollback}, calls.RollbackBody, request),
        Subresource("diff", "Diff", {"GET": get_diff, "POST": post_diff}, calls.PreviewBody, calls.Diff),
        Subresource("history", "History", {"GET": get_history}, answer=calls.History),
        Subresource("resources", "Resources", {"GET": get_resources}, answer=calls.Resources),
        Subresource("suspend", "SuspendResult", {"POST": post_suspend}, calls.SuspendBody, pause),
        Subresource("resume", "ResumeResult", {"POST": post_resume}, calls.ResumeBody, pause),
    ]


class DeliveredStrategy(Strategy):
    def __init__(
        self,
        kind: Kind,
        subresources: Sequence[Subresource],
        index: PolicyIndex,
        storage: Storage,
        limits: Limits,
    ) -> None:
        super().__init__(kind, subresources)
        self._index = index
        self._storage = storage
        self._limits = limits

    def finalizers_for(self, body: Json) -> list[str]:
        status = body.get("status", {})  # the shard is named before the first pass, which may report late
        has_run = "shard" in status or status.get("observedGeneration", -1) != -1
        deletes = dig(body, "spec", "syncPolicy", "deletionPolicy") == "delete"
        return [DELIVERY_FINALIZER] if has_run and deletes else []

    async def admit_delete(self, request: Request) -> None:
        """Note where its objects came from, since its records go with it. Nothing here stops the delete."""
        old = request.old_object
        if request.dry_run or not old or not (source := readable(Source, dig(old, "spec", "source"))):
            return
        owner = Owner(Key(self.kind.plural, request.namespace, request.name), old["metadata"]["uid"])
        try:
            if objects := await self._inventory(owner):
                origin = with_declarer(origin_of(source), annotation(old, OWNER_ANNOTATION) or "")
                await self._storage.legacies.change(
                    owner.key, lambda stored: Legacy(stored).with_objects(objects, origin)
                )
        except (StorageError, ValueError) as error:
            log.warning("what %s leaves behind will need adopt under another name: %s", owner.key, error)

    async def _inventory(self, owner: Owner) -> set[Identity]:
        """In all its clusters."""
        records, objects = self._storage.records, set[Identity]()
        for name in await records.names(owner):
            if name.endswith(LEDGER_RECORD) and (record := await records.read(owner, name)):
                ledger = await compute(len(record.data), Ledger.model_validate_json, record.data)
                objects.update(
                    (group_of(each.api_version), each.kind, each.namespace, each.name)
                    for each in ledger.inventory
                )
        return objects

    async def _judge(
        self, request: Request, spec: ApplicationSpec, before: Source | None, scope: Scope | None = None
    ) -> None:
        await vet_health_checks(self.kind, request, self._limits)
        # A new rule must not lock a team out of its object, so only new sources are refused.
        known = before.urls() if before else []
        added = [url for url in spec.source.urls() if url not in known]
        chart = spec.source.published_chart()
        new_chart = None if before and chart == before.published_chart() else chart
        to = spec.destination
        claim = Claim(
            request.namespace,
            to.namespace or request.namespace,
            spec.allow,
            to.cluster or "",
            scope,
            observes=spec.observed_namespaces,
            labels_destination=to.namespace_metadata is not None,
        )

        async def weigh() -> tuple[Verdict, tuple[str, ...]]:
            rules = await self._index.rules_for(request.namespace)
            verdict = sum((check_source(url, rules) for url in added), Verdict())
            if new_chart:
                verdict += await self._judge_chart(request, claim, rules, *new_chart)
            return verdict, check_claim(claim, rules).denials

        # A Policy that was written a moment ago counts. A create that passes leaves that to its write.
        cache, kind = self._storage.cache, self.kind.name
        if is_current := request.premises is None and bool(added or new_chart):
            await cache.catch_up()
        premise = Premise(POLICY.plural, cache.announced)
        verdict, ungranted = await weigh()
        if (verdict.denials or verdict.warnings or ungranted) and not is_current:
            await cache.catch_up()
            verdict, ungranted = await weigh()
        elif request.premises is not None:
            request.premises.append(premise)
        if not verdict.allowed:
            raise forbidden(f'{kind} "{request.name}" is forbidden: spec.source: {verdict.message}')
        # One commit may bring both an object and its grant, so asking for too much is stored.
        request.warnings += [*verdict.warnings, *spec.sync_policy.warnings()]
        request.warnings += [f"{denial}. Until then this {kind} does nothing" for denial in ungranted]

    async def _judge_chart(
        self, request: Request, claim: Claim, rules: Rules, name: str, version: str
    ) -> Verdict:
        """By the pins of its own namespace. Going back to the version that runs is never refused."""
        chart = ChartVersion(name=name, version=version)
        verdict = check_restrictions(claim, (), [chart], lambda _: rules, {})
        ledger = None if verdict.allowed else await self._ledger(request, claim.cluster)
        revisions = filter(None, (ledger.current, ledger.last_good())) if ledger else ()
        if any((each.chart, each.version) == (name, version) for old in revisions for each in old.releases):
            return check_restrictions(claim, (), [chart], lambda _: rules, {}, [chart])
        return verdict

    async def _ledger(self, request: Request, cluster: str) -> Ledger | None:
        if not request.old_object:
            return None
        key = Key(self.kind.plural, request.namespace, request.name)
        owner = Owner(key, request.old_object["metadata"]["uid"])
        record = await self._storage.records.read(owner, record_name(cluster, LEDGER_RECORD))
        return await compute(len(record.data), Ledger.model_validate_json, record.data) if record else None
