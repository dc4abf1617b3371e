"""One check of a source: resolve it, and render it unless the last render still stands."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from forestay.admission.policy.endpoints import Endpoints
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.sources import check_source
from forestay.admission.policy.verdict import Verdict, quoted
from forestay.api.content import Release
from forestay.api.errors import StatusError, forbidden
from forestay.api.ledger import Assessed, Content
from forestay.api.model import Json
from forestay.api.names import OWNER_ANNOTATION
from forestay.api.reasons import Reason
from forestay.api.source import Source
from forestay.delivery.core.history import next_number
from forestay.delivery.engine.image_orders import image_order
from forestay.delivery.engine.kept_secrets import with_kept_secrets
from forestay.delivery.engine.release_numbers import number_for, releases_of
from forestay.delivery.engine.wide_lookups import check_wide_lookup
from forestay.delivery.failures import Failure, Retryable, Stalled, listed
from forestay.delivery.masking import mask
from forestay.delivery.model.cluster_facts import ClusterFacts
from forestay.delivery.model.desired import content_digest
from forestay.delivery.model.layout import Surroundings
from forestay.delivery.render.config_sync.lost_folders import filled_folders
from forestay.delivery.render.image_checks import ImageOrder
from forestay.delivery.render.order import Capabilities, Numbering, Order
from forestay.delivery.runtime.session import Session
from forestay.delivery.survey.content_checks import Checks, require_allowed
from forestay.delivery.survey.helm_records import helm_records
from forestay.kube.objects import ObjectRef, annotation, dig
from forestay.kube.pacing import sized


@dataclass(frozen=True)
class Rendered:
    assessed: Assessed
    content: Content


class Fetch:
    """Resolves and renders a source once. It runs beside the unit's passes, and leaves their state alone."""

    def __init__(self, session: Session, checks: Checks, source: Source) -> None:
        self.revision: str | None = None
        self.resolved_at = 0.0
        self.cluster_version = ""
        """The cluster's Kubernetes version. `resolve` sets it if the source has charts."""
        self.declares: frozenset[ObjectRef] | None = None
        """The objects that a render declared, if it was refused because a lookup's result was withheld."""
        self._session = session
        self._checks = checks
        self._unit = session.unit
        self._source = source
        self._has_charts = bool(source.chart or source.release_file)
        self._withheld: set[ObjectRef] = set()
        self._ungranted: list[str] = []
        self._too_wide = Verdict()
        self._numbered_for: int | None = None

    async def resolve(self, max_age: float) -> str:
        await self._checks.require_claim()
        if self._has_charts:
            self.cluster_version = await self._session.shared.cluster_version()
        renderer = self._session.shared.renderer
        self.revision, self.resolved_at = await renderer.look_at(await self._order(), max_age)
        return self.revision

    async def render(
        self,
        revision: str,
        inputs: str,
        known: Sequence[Release],
        *,
        keeps_digests: bool = False,
        images: ImageOrder | None = None,
    ) -> Rendered:
        """With `keeps_digests`, another render of the last revision does not follow tags that have moved."""
        unit, session = self._unit, self._session
        order = await self._order(await self._filled_folders())
        images = images or await image_order(session, self._checks, revision if keeps_digests else None)
        order = replace(order, images=images)
        if self._has_charts:
            order = replace(order, capabilities=await self._capabilities())
            if unit.policy.adopt:
                adopted = await helm_records(session.shared.cluster, unit.destination)
                order = replace(order, installed=order.installed.union(adopted))
            if known:  # a forced sync passes none, and always upgrades
                running = await releases_of(session, session.ledger.current)
                order = replace(order, running=running, held=await releases_of(session, session.ledger.held))
        waiting = await releases_of(session, session.ledger.assessed) if known else []
        known = [release for release in known if self._suits(release, order, waiting)]
        try:
            releases = await session.shared.renderer.render(order, revision, known)
            render_again = partial(session.shared.renderer.render, order, revision, ())
            releases = await with_kept_secrets(session, releases, render_again)
        except Failure as failure:
            # Leave out namespace names that the failure masked, since those came from a Secret.
            shown = (name for name in self._ungranted if quoted(name) in failure.message)
            self._withheld.update(ObjectRef("", "objects", name, "*") for name in shown)
            if self._withheld or not self._too_wide.allowed:
                verdict = self._too_wide + await self._checks.judge_lookups(self._withheld)
                raise Stalled(Reason.NOT_ALLOWED, verdict.message) from None
            raise
        pull_secret = unit.spec.registry_auth
        content = Content(
            namespace=unit.destination,
            registry_auth=pull_secret,
            namespace_metadata=unit.spec.destination.namespace_metadata,
            releases=releases,
        )
        salt, size = session.ledger.salt, sum(len(release.objects) for release in releases)
        digest = await sized(size, lambda: content_digest(content, salt))
        if self._withheld:
            raise await self._refusal(content, digest)
        return Rendered(Assessed(source_revision=revision, inputs=inputs, content=digest), content)

    @property
    def is_overtaken(self) -> bool:
        """Whether a new revision has taken the number behind this render's `.Release.Revision`."""
        return self._numbered_for not in (None, next_number(self._session.ledger))

    async def _numbering(self, release: str) -> Numbering:
        self._numbered_for = self._numbered_for or next_number(self._session.ledger)
        return await number_for(self._session, release)

    def _suits(self, known: Release, order: Order, waiting: Sequence[Release]) -> bool:
        """Whether an earlier render of a release may be reused.

        A render for an install does not suit an adoption, nor one for an upgrade a fresh install. A return to
        an earlier chart is a new upgrade, which needs a new revision number.
        """
        if known.revision and known not in (*order.running, *order.held, *waiting):
            return False
        current = self._session.ledger.current
        is_applied = current is not None and known.name in current.release_digests
        return is_applied or known.is_upgrade == (known.name in order.installed)

    async def _refusal(self, content: Content, digest: str) -> Failure:
        """The failure for a render from which a lookup's result was withheld.

        The chart took the object for missing and may have generated a new password, so it must not be
        applied.
        """
        desired = await self._checks.build(content, digest)
        desired.require_served()
        self.declares = desired.refs
        verdict = await self._checks.judge(desired, self._withheld)
        if not verdict.allowed:
            return Stalled(Reason.NOT_ALLOWED, mask(verdict.message, content.secret_strings))
        advice = f"exists and is not this {self._unit.kind}'s; if no other owns it, set spec.syncPolicy.adopt"
        return Retryable(Reason.CONFLICT, listed([f"{ref} {advice}" for ref in sorted(self._withheld)]))

    async def _order(self, filled: frozenset[str] = frozenset()) -> Order:
        unit, shared = self._unit, self._session.shared
        namespaces = partial(shared.observer.namespaces, unit.mark)
        rules = await shared.policies.rules_for(unit.namespace)
        return Order(
            self._source,
            unit.name,
            unit.destination,
            unit.namespace,
            partial(permit_source, rules),
            partial(shared.home.read_data, unit.namespace),
            Capabilities("", ()),
            frozenset(self._session.ledger.installed_in(unit.destination)),
            self._lookup,
            unit.layout,
            Surroundings(self._is_namespaced, namespaces, filled_folders=filled),
            unit.is_app_set,
            shared.lookup_turn,
            numbering=self._numbering,
            endpoints=Endpoints.of(unit.namespace, rules),
            clusters=await listable_clusters(self._session),
            may_be_empty=unit.policy.allow_empty,
            cluster_variables=unit.cluster_variables,
            ask_capabilities=self._capabilities,
            rules=rules,
        )

    async def _capabilities(self) -> Capabilities:
        return Capabilities(*await self._session.shared.discovery.capabilities())

    async def _filled_folders(self) -> frozenset[str]:
        layout, current = self._unit.layout, self._session.ledger.current
        if not (current and layout and layout.format == "hierarchy"):
            return frozenset()
        releases = await releases_of(self._session, current)
        return await sized(sum(len(each.objects) for each in releases), lambda: filled_folders(releases))

    async def _is_namespaced(self, api_version: str, kind: str) -> bool | None:
        resource = await self._session.shared.discovery.find(api_version, kind)
        return resource.namespaced if resource else None

    async def _lookup(self, path: str) -> Json:
        """Serve Helm's `lookup`. Withhold what the unit may not see, which a chart could print in errors."""
        unit, shared = self._unit, self._session.shared
        namespace, _, rest = path.partition("/namespaces/")[2].partition("/")
        if rest:
            await self._require_granted([namespace])
        rules = await shared.policies.rules_for(unit.namespace)
        verdict = await check_wide_lookup(partial(shared.cluster.request, "GET"), unit, rules, path)
        if not verdict.allowed:
            self._too_wide = verdict
            raise forbidden("no Policy grants this lookup")
        if namespace and await shared.identities.reaches(unit, namespace):
            if not await shared.identities.exists(namespace):
                raise StatusError(404, "NotFound", "not found")
            await self._session.bind([namespace])
        answer = await self._session.deployer.request("GET", path)
        if dig(answer, "metadata", "name"):
            if not await self._may_see(answer):
                raise StatusError(404, "NotFound", "not found")
        elif answer.get("items"):
            await self._require_granted({item["metadata"].get("namespace", "") for item in answer["items"]})
            kind = {"apiVersion": answer["apiVersion"], "kind": answer["kind"].removesuffix("List")}
            answer["items"] = [item for item in answer["items"] if await self._may_see(kind | item)]
        return answer

    async def _require_granted(self, namespaces: Iterable[str]) -> None:
        """Refuse a lookup in a namespace that is not granted, even if the cluster deployer can read it."""
        reaches = partial(self._session.shared.identities.reaches, self._unit)
        if ungranted := sorted([name for name in namespaces if name and not await reaches(name)]):
            self._ungranted = ungranted
            raise forbidden(f"no Policy grants {', '.join(map(quoted, ungranted))}")

    async def _may_see(self, body: Json) -> bool:
        session, ref = self._session, ObjectRef.of(body)
        if (mark := annotation(body, OWNER_ANNOTATION)) is None:
            may_own = self._unit.policy.adopt
        else:
            is_free = mark == self._unit.mark or not await session.is_kept_by(mark, ref)
            may_own = is_free and await session.may_take(mark, ref)
        is_own = may_own and ref.namespace == self._unit.destination
        if is_own or (await self._checks.judge_lookups([ref])).allowed:
            return True
        if await self._checks.has_made(ref):
            return True
        self._withheld.add(ref)
        return False


async def granted_clusters(session: Session) -> list[ClusterFacts]:
    if not session.unit.clusters:
        return []
    rules = await session.shared.policies.rules_for(session.unit.namespace)
    return [each for each in session.unit.clusters if rules.grants_cluster(each.name)]


async def listable_clusters(session: Session) -> list[ClusterFacts]:
    """Those that are granted, and without their variables those that were when the running set was made."""
    granted = await granted_clusters(session)
    if len(granted) == len(session.unit.clusters):
        return granted
    running = await releases_of(session, session.ledger.current)
    lost = {name for each in running for name in each.listed_clusters or ()} - {each.name for each in granted}
    withdrawn = (each for each in session.unit.clusters if each.name in lost)
    return [*granted, *(replace(each, variables={}, is_granted=False) for each in withdrawn)]


def permit_source(rules: Rules, url: str) -> None:
    require_allowed(check_source(url, rules))
