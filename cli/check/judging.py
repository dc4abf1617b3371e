"""One Application or Sync, through the stages that a controller runs before it asks the cluster anything."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from forestay.admission.cel.health_checks import faults
from forestay.admission.policy.endpoints import Contact, Endpoints
from forestay.admission.policy.foresight import Foresight
from forestay.admission.policy.grants import Claim, check_claim, permits_cluster_resource
from forestay.admission.policy.known_images import KnownImages
from forestay.admission.policy.promises import Names
from forestay.admission.policy.render import check_render
from forestay.admission.policy.rules import CompiledPolicy, Rules
from forestay.admission.policy.signed_sources import check_origins, demands_on
from forestay.admission.policy.sources import check_source
from forestay.admission.policy.verdict import Verdict
from forestay.api.application import ApplicationSpec
from forestay.api.content import Manifest
from forestay.api.errors import StatusError, forbidden
from forestay.api.health_checks import checks_in
from forestay.api.ledger import Content
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.names import GROUP
from forestay.api.platform import PLATFORM
from forestay.api.policy import PolicySpec
from forestay.api.reasons import Reason
from forestay.api.signatures import Origin
from forestay.api.sync import SYNC, SyncSpec, everything
from forestay.cli.check import empty_cluster
from forestay.cli.check.kinds import kinds_of
from forestay.cli.check.live import Live
from forestay.cli.check.report import Finding, Result
from forestay.cli.check.stand_in import OWN_KINDS, CannotTell, StandIn, labels_of
from forestay.cli.check.validity import as_stored
from forestay.cli.client.failures import explain
from forestay.cli.client.input_files import Given
from forestay.delivery.core.source import require_objects
from forestay.delivery.engine.wide_lookups import check_wide_lookup
from forestay.delivery.failures import Failure, MissingProgram, Stalled, listed
from forestay.delivery.model import namespace_marks
from forestay.delivery.model.desired import NAMESPACE, Desired, build
from forestay.delivery.model.layout import Layout, NamespaceLabels, Surroundings
from forestay.delivery.model.shed_claims import check_autoscaled
from forestay.delivery.model.unit import Unit, owner_mark
from forestay.delivery.render.image_checks import ImageOrder
from forestay.delivery.render.order import Order
from forestay.delivery.render.renderer import Renderer
from forestay.kube.discovery import Resource
from forestay.kube.objects import ObjectRef, dig
from forestay.storage.objects import Key
from forestay.storage.records import Owner


async def judge(
    given: Given, stand_in: StandIn, renderer: Renderer, checkout: Path | None, live: Live | None = None
) -> Finding:
    finding = Finding(given.kind[1], given.namespace(stand_in.namespace), given.name)
    try:
        unit = _unit(given, finding, stand_in)
    except ValueError as error:
        finding.end(Result.REFUSED, f"{given.place or 'as stored'}: {error}", Reason.INVALID_SPEC.value)
        return finding
    try:
        await _Check(unit, finding, stand_in, live, {} if given.place else given.body).run(renderer, checkout)
    except MissingProgram:
        raise
    except Failure as failure:
        is_certain = isinstance(failure, Stalled) or failure.reason is Reason.UNKNOWN_KIND
        finding.end(Result.REFUSED if is_certain else Result.UNKNOWN, failure.message, failure.reason.value)
    except CannotTell as doubt:
        finding.end(Result.UNKNOWN, str(doubt))
    except StatusError as error:
        finding.end(Result.UNKNOWN, explain(error))
    return finding


def _unit(given: Given, finding: Finding, stand_in: StandIn) -> Unit:
    kind, namespace = OWN_KINDS[given.kind[1]], finding.namespace
    written = as_stored(kind, given.body, namespace)["spec"]
    owner = Owner(Key(kind.plural, namespace, given.name), "")
    mark = owner_mark("default", kind.name, namespace, given.name)
    if kind is not SYNC:
        return Unit(owner, mark, 1, ApplicationSpec.model_validate(written), _silence)
    sync = SyncSpec.model_validate(written)
    is_fleet = sync.cluster_selector is not None
    if is_fleet and not stand_in.cluster_name:
        finding.notes.append("a fleet is judged for one cluster at a time; name it with --cluster-name")
    unit = Unit(
        owner, mark, 1, sync.as_application(stand_in.cluster_name if is_fleet else ""), _silence, sync=sync
    )
    if sync.source_format == "appSet":
        return unit
    is_root = sync.scope == "root"
    name, labels = stand_in.cluster_name, stand_in.cluster_labels
    return replace(unit, layout=Layout(sync.source_format, is_root, name, labels, unit.policy.allow_empty))


async def _silence(reason: str, message: str, *, warning: bool = False, nanoseconds: int = 0) -> bool:
    """There is nowhere to put an Event."""
    return True


class _Check:
    def __init__(
        self, unit: Unit, finding: Finding, stand_in: StandIn, live: Live | None, stored: Json
    ) -> None:
        """`stored` is the Application or Sync as the live cluster has it, or empty."""
        self._live = live
        self._target = None if unit.cluster else live
        """The cluster that the objects go to, if it can be asked."""
        self._stored = stored
        self._too_wide = Verdict()
        self._own: set[ObjectRef] = set()
        self._unit = unit
        self._finding = finding
        self._stand_in = stand_in

    async def run(self, renderer: Renderer, checkout: Path | None) -> None:
        unit, finding = self._unit, self._finding
        finding.warnings += unit.policy.warnings()
        finding.notes += self._live_notes()
        home = self._stand_in.rules_for(unit.namespace, {})
        self._require(sum((check_source(url, home) for url in unit.spec.source.urls()), Verdict()))
        endpoints = Endpoints.of(unit.namespace, home)
        named = sum((endpoints.check(Contact.by_name(url)) for url in unit.spec.source.urls()), Verdict())
        if self._stand_in.policies is None:
            finding.notes += [f"it needs a grant: {each}" for each in named.denials]
            endpoints = Endpoints(unit.namespace, ["https://**", "ssh://**", "oci://**"])
        else:
            self._require(named)
        order = replace(self._order(home, checkout), endpoints=endpoints)
        await self._require_sound_checks(home, renderer.sources.limits)
        try:
            finding.revision = None if order.checkout else await renderer.resolve(order, 0)
            releases = await renderer.render(order, finding.revision or "", ())
        except Failure as failure:
            if not isinstance(failure, MissingProgram):  # a controller would have stopped here already
                self._require(self._too_wide + check_claim(unit.claim(), home))
            raise
        if any(each.has_for_each for each in releases) and not self._stand_in.clusters:
            finding.notes.append("forEach.clusters sees only the Clusters of -f, and there are none")
        finding.secrets = [text for release in releases for text in release.secret_strings]
        content = Content(
            namespace=unit.destination,
            registry_auth=unit.spec.registry_auth,
            namespace_metadata=unit.spec.destination.namespace_metadata,
            releases=releases,
        )
        served = await self._live.kinds_in(content) if self._live else {}
        kinds = kinds_of(content, self._stand_in, unit.spec.allow, served, is_root=unit.scope == "root")
        writes = partial(permits_cluster_resource, unit.spec.allow)
        desired = build(content, "", kinds.resources, unit.mark, writes)
        written = [*desired.objects.values(), *desired.hooks]
        finding.objects = [each.ref._asdict() | {"file": each.file} for each in written]
        finding.warnings += desired.warnings
        finding.notes += [*kinds.assumed, *self._namespaces_to_exist(desired)]
        require_objects(desired, unit)
        self._require_signed(content, home, order.checkout)
        self._require(await self._verdict(desired) + check_autoscaled(desired, unit.policy.prune_volumes))
        if self._target and not unit.policy.prune_volumes:
            self._require(await self._target.check_scaling(unit, desired))
        self._require(Verdict(tuple(self._against_namespaces(desired, home))))
        await _require_valid(desired, renderer.sources.limits)
        if kinds.doubts:
            raise CannotTell(listed(kinds.doubts))

    async def _require_sound_checks(self, home: Rules, limits: Limits) -> None:
        found = await faults(self._unit.spec.health_checks, limits)
        for policy in home.policies:
            found += [f"{policy}: {fault}" for fault in await faults(policy.spec.health_checks, limits)]
        if found:
            raise Stalled(Reason.INVALID_SPEC, listed(found))

    def _against_namespaces(self, desired: Desired, home: Rules) -> Iterator[str]:
        """The Namespaces of -f stand for the live ones. Any other counts as new."""
        unit, policies = self._unit, self._stand_in.known_policies
        given: dict[str, Json] = {
            each.name: each.body for each in self._stand_in.objects if each.kind == NAMESPACE
        }
        if metadata := desired.namespace_metadata:
            change = namespace_marks.relabelling(
                unit, unit.destination, metadata, given.get(unit.destination)
            )
            yield from namespace_marks.against_relabelling(unit.claim(), change, policies, home)
        for target in namespace_marks.declared_namespaces(unit, desired):
            live = given.get(target.ref.name)
            yield from namespace_marks.against_declared(unit.claim(), target, live, policies, home)

    def _live_notes(self) -> Iterator[str]:
        if self._live and self._unit.cluster:
            yield f"it delivers to {self._unit.cluster}, whose claims, Secrets and lookups were not read"
        if any(
            each["kind"] == PLATFORM.name for each in dig(self._stored, "metadata", "ownerReferences") or ()
        ):
            yield "it is a module of a Platform, so its allow is that of the Module"

    def _order(self, home: Rules, checkout: Path | None) -> Order:
        unit, stand_in = self._unit, self._stand_in

        def permit(url: str) -> None:
            self._require(check_source(url, home))

        source = unit.spec.source
        checkout = checkout if source.repo_url else None
        if (
            checkout
            and source.secret_ref
            and not self._live
            and not stand_in.data_of("Secret", unit.namespace, source.secret_ref.name)
        ):
            source = source.model_copy(update={"secret_ref": None})  # only a remote base could miss it
        return Order(
            source,
            unit.name,
            unit.destination,
            unit.namespace,
            permit,
            self._read,
            stand_in.capabilities,
            installed=frozenset(each["name"] for each in dig(self._stored, "status", "releases") or ()),
            lookup=partial(self._look_up, home),
            layout=unit.layout,
            surroundings=Surroundings(self._is_namespaced, self._namespaces, knows_every_kind=False),
            is_app_set=unit.is_app_set,
            clusters=[
                each
                for each in stand_in.clusters
                if stand_in.policies is None or home.grants_cluster(each.name)
            ],
            may_be_empty=unit.policy.allow_empty,
            checkout=checkout,
            rules=home,
            images=ImageOrder(self._rules_for_render, self._find, unit.spec.registry_auth),
            cluster_variables=self._cluster_variables(),
        )

    async def _look_up(self, home: Rules, path: str) -> Json:
        live, nothing = self._target, partial(empty_cluster.read, self._stand_in.kinds.values())
        discover = partial(live.cluster.request, "GET") if live else nothing
        if not (verdict := await check_wide_lookup(discover, self._unit, home, path)).allowed:
            if self._stand_in.policies is not None:
                self._too_wide = verdict
                raise forbidden("no Policy grants this lookup")
            known = check_claim(self._unit.claim(), home).denials
            notes = [f"it needs a grant: {each}" for each in verdict.denials if each not in known]
            self._finding.notes += [each for each in notes if each not in self._finding.notes]
        return await (live.look_up(self._unit, self._own, path) if live else nothing(path))

    def _cluster_variables(self) -> dict[str, str]:
        name = self._unit.cluster or self._stand_in.cluster_name
        if not (name and self._unit.spec.source.has_variables):
            return {}
        for each in self._stand_in.clusters:
            if each.name == name:
                return dict(each.variables)
        self._finding.notes.append(f"Cluster {name} is not in the files; add it to -f if it has variables")
        return {}

    async def _find(self, namespace: str, kind: str, name: str) -> Json | None:
        given = (each for each in self._stand_in.objects if (each.kind, each.name) == (("", kind), name))
        here = (each.body for each in given if each.namespace(self._stand_in.namespace) == namespace)
        if (body := next(here, None)) or not self._target or namespace != self._unit.destination:
            return body
        resource = Resource("v1", kind, f"{kind.lower()}s", True)
        return await self._target.cluster.find(resource.path(ObjectRef("", kind, namespace, name)))

    async def _rules_for_render(
        self, namespaces: Collection[str], bodies: Iterable[Json]
    ) -> dict[str, Rules]:
        rules_for = self._rules_after(list(bodies))
        return {name: rules_for(name) for name in namespaces}

    def _require_signed(self, content: Content, home: Rules, checkout: Path | None) -> None:
        url = self._unit.spec.source.repo_url
        if checkout and url and demands_on(Origin(url=url), home):
            self._finding.notes.append("its commit must be signed, which a working copy does not show")
        self._require(check_origins(content.releases, home))
        there = self._stand_in.rules_for(self._unit.destination, {})
        for check in (check for release in content.releases for check in release.images or ()):
            if check.failure not in (None, Reason.NOT_ALLOWED.value, Reason.SOURCE_REFUSED.value):
                demands = there.image_demands(check.image) or home.image_demands(check.image)
                if demands and demands.is_enforced:
                    raise CannotTell(f"the signatures of {check.image} could not be read: {check.cause}")

    async def _read(self, kind: Literal["Secret", "ConfigMap"], name: str) -> Mapping[str, bytes] | None:
        data = self._stand_in.data_of(kind, self._unit.namespace, name)
        if data is None and self._live:
            return await self._live.cluster.read_data(self._unit.namespace, kind, name)
        if data is None:
            self._finding.notes.append(
                f"{kind} {self._unit.namespace}/{name} is not in the files; add it to -f"
            )
        return data

    async def _is_namespaced(self, api_version: str, kind: str) -> bool | None:
        resource = self._stand_in.kinds.get((api_version, kind))
        if not resource and self._live:
            return await self._live.is_namespaced(api_version, kind)
        return resource.namespaced if resource else None

    async def _namespaces(self) -> NamespaceLabels:
        if not self._live:
            self._finding.notes.append(
                "a dynamic NamespaceSelector sees only the source's Namespaces and those of -f"
            )
        return self._stand_in.namespaces

    def _namespaces_to_exist(self, desired: Desired) -> Iterator[str]:
        if self._unit.sync and self._unit.sync.namespace_strategy == "explicit":
            declared = {ref.name for ref in desired.objects if ref.group_kind == NAMESPACE}
            for name in sorted(desired.namespaces - declared):
                yield f"the namespace {name} is not declared, so it must exist already"

    async def _verdict(self, desired: Desired) -> Verdict:
        unit = self._unit
        objects = [
            Manifest(file=each.file, body=each.declared)
            for each in (*desired.objects.values(), *desired.hooks)
        ]
        charts = [chart for release in desired.content.releases for chart in release.all_charts]
        rules_for = self._rules_after([each.body for each in desired.objects.values()])
        known = KnownImages.in_releases(desired.content.releases)
        found = {
            ObjectRef(**dict(each)) for release in desired.content.releases for each in release.looked_up
        }
        names = await self._target.names(unit, desired, rules_for) if self._target else Names()
        # A Policy spares what already runs, and a unit that is in sync at this revision runs all of it.
        sync = dig(self._stored, "status", "sync") or {}
        runs = (sync.get("state"), sync.get("revision")) == ("Synced", self._finding.revision)
        running = {each.ref: each.declared for each in desired.targets if runs}
        lookups, spared = sorted(found - self._own - names.own(found)), charts if runs else ()
        return check_render(
            unit.claim(), objects, charts, lookups, rules_for, running, spared, names.taken, known
        )

    def _rules_after(self, bodies: list[Json]) -> Callable[[str], Rules]:
        unit, stand_in = self._unit, self._stand_in
        refs = [ObjectRef.of(body) for body in bodies]
        declared = {
            ref.name: labels_of(body)
            for ref, body in zip(refs, bodies, strict=True)
            if ref.group_kind == NAMESPACE
        }
        foresees = unit.scope == "root" and not unit.cluster and any(ref.group == GROUP for ref in refs)
        foresight = Foresight(stand_in.known_policies, bodies) if foresees else None

        def rules_for(namespace: str) -> Rules:
            rules = stand_in.rules_for(namespace, declared)
            if foresight:
                return foresight.rules_for(namespace, stand_in.namespaces.get(namespace, {}))
            return rules.without_webhooks if unit.cluster else rules

        return rules_for

    def _require(self, verdict: Verdict) -> None:
        finding = self._finding
        finding.warnings += verdict.warnings
        finding.allow, finding.grant = verdict.allow or finding.allow, verdict.grant or finding.grant
        if self._stand_in.policies is None:
            ungranted = _for_want_of_a_grant(self._unit.claim())
            finding.notes += [f"it needs a grant: {each}" for each in verdict.denials if each in ungranted]
            verdict = replace(
                verdict, denials=tuple(each for each in verdict.denials if each not in ungranted)
            )
        if not verdict.allowed:
            raise Stalled(Reason.NOT_ALLOWED, verdict.message)


def _for_want_of_a_grant(claim: Claim) -> set[str]:
    grant = {
        "root": True,
        "clusters": ["*"],
        "observe": everything().namespaces,
        "allow": everything().to_json(),
    }
    generous = Rules([CompiledPolicy("", PolicySpec.model_validate({"namespaces": ["*"], "grant": grant}))])
    return set(check_claim(claim, Rules()).denials) - set(check_claim(claim, generous).denials)


async def _require_valid(desired: Desired, limits: Limits) -> None:
    """Of the cluster's dry run, this is the part that Forestay itself would answer."""
    problems = []
    for target in map(desired.objects.__getitem__, desired.own_kinds):
        try:
            as_stored(OWN_KINDS[target.ref.kind], target.body, target.ref.namespace)
        except ValueError as error:
            problems.append(f"{target}: {error}")
        problems += [f"{target}: {fault}" for fault in await faults(checks_in(target.body), limits)]
    if problems:
        raise Stalled(Reason.APPLY_FAILED, listed(problems))
