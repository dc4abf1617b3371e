"""Judge a whole render before anything of it is written."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from forestay.admission.policy import ceiling
from forestay.admission.policy.allowance import Allowance
from forestay.admission.policy.fields import Fields
from forestay.admission.policy.grants import Claim, check_claim, kind_name
from forestay.admission.policy.judgement import judge
from forestay.admission.policy.known_images import NOTHING_KNOWN, KnownImages
from forestay.admission.policy.needs import Need, use_from, use_of
from forestay.admission.policy.own_parts import in_own_namespace, out_of_reach
from forestay.admission.policy.promises import CLAIM, Promise, promised_as, promises
from forestay.admission.policy.reach import needs
from forestay.admission.policy.restrictions import Breach, Workload
from forestay.admission.policy.rules import CompiledPolicy, Rules
from forestay.admission.policy.signed_images import all_breaches
from forestay.admission.policy.verdict import Verdict, quoted
from forestay.api.content import ChartVersion, Manifest
from forestay.api.hook_phases import OF_DELETION, OF_EVERY_SYNC, is_argo_hook, phases_of
from forestay.api.model import Json
from forestay.api.names import GROUP, SYSTEM_NAMESPACE
from forestay.api.patterns import NAMED_ONLY_NAMESPACES, clean_path
from forestay.api.references import KindReferences, is_custom_group
from forestay.kube.objects import ObjectRef, annotation, group_of

_FREE = {("", "ServiceAccount", "default"), ("", "ConfigMap", "kube-root-ca.crt")}
# The cluster's DNS tells any pod as much.
_FREE_TO_LOOK_UP = {("", "Service"), ("", "Endpoints"), ("discovery.k8s.io", "EndpointSlice")}
_EVERY_SYNC = frozenset({"install", "upgrade"})
_PATH_SEGMENT = re.compile(r"(?!\.\.?$)[^/%]+")


def check_render(
    claim: Claim,
    objects: Iterable[Manifest],
    charts: Iterable[ChartVersion],
    lookups: Iterable[ObjectRef],
    rules_for: Callable[[str], Rules],
    running: Mapping[ObjectRef, Json],
    running_charts: Collection[ChartVersion] = (),
    taken: Collection[ObjectRef] = (),
    known: KnownImages = NOTHING_KNOWN,
) -> Verdict:
    """The verdict on a render and on the claim behind it.

    `objects` include hooks, and those without a namespace are cluster-scoped. `rules_for` is asked for the
    claim's two namespaces and for those of the objects. `running` holds what was last applied: a Policy
    does not refuse what it finds there, but `allow` and grants do. `taken` are the live objects of
    others that have a name which the render promises.
    """
    manifests, looked_up, versions = list(objects), list(lookups), list(charts)

    def run(check: _RenderCheck) -> Verdict:
        identified = check.identify(manifests)
        for ref, manifest in identified:
            check.judge_promises(ref, manifest, taken)
        for ref, manifest in identified:
            check.judge_object(ref, manifest, running.get(ref))
        for ref in looked_up:
            check.judge_lookup(ref)
        for chart in versions:
            check.judge_chart(chart, was_running=chart in running_charts)
        return check.verdict()

    verdict = run(enforcing := _RenderCheck(claim, rules_for, known))
    if not enforcing.has_references_on_trial:
        return verdict
    trial = run(_RenderCheck(claim, rules_for, known, tries_references=True))
    added = (f"{each} (the Policy only warns)" for each in trial.denials if each not in verdict.denials)
    return verdict + Verdict(warnings=(*trial.warnings, *added))


def promises_in(claim: Claim, bodies: Iterable[Json], rules_for: Callable[[str], Rules]) -> list[Promise]:
    """What the caller must look for in the cluster, to tell `check_render` which names are taken."""
    check = _RenderCheck(claim, rules_for)
    return [each for body in bodies if (ref := _identity(body)) for each in check.promises_of(ref, body)]


def check_restrictions(
    claim: Claim,
    objects: Iterable[Manifest],
    charts: Iterable[ChartVersion],
    rules_for: Callable[[str], Rules],
    running: Mapping[ObjectRef, Json],
    running_charts: Collection[ChartVersion] = (),
    known: KnownImages = NOTHING_KNOWN,
) -> Verdict:
    """What `check_render` says of images, pins and host paths. It needs only a part of the render."""
    check = _RenderCheck(claim, rules_for, known)
    for ref, manifest in check.identify(objects):
        workload = Workload.of(Fields(manifest.body), check.references_for(ref))
        check.judge_workload(f"{ref} ({manifest.file})", ref, workload, running.get(ref))
    for chart in charts:
        check.judge_chart(chart, was_running=chart in running_charts)
    return check.findings()


class _RenderCheck:
    def __init__(
        self,
        claim: Claim,
        rules_for: Callable[[str], Rules],
        known: KnownImages = NOTHING_KNOWN,
        *,
        tries_references: bool = False,
    ) -> None:
        """`tries_references` also follows the `references` of the Policies that only warn."""
        self._claim = claim
        self._known = known
        self._tries_references = tries_references
        self._rules_for = rules_for
        self._rules: dict[str, Rules] = {}
        self._home = self._rules_of(claim.namespace)
        self._rules_of(claim.destination)
        self._allowance = Allowance(claim.allow)
        self._written_on: dict[ObjectRef, frozenset[str]] = {}
        self._promised_on: dict[ObjectRef | None, frozenset[str]] = {}
        self._taken: set[ObjectRef] = set()
        self._denials: list[str] = []
        self._warnings: list[str] = []
        self._consents = Verdict()

    def identify(self, objects: Iterable[Manifest]) -> list[tuple[ObjectRef, Manifest]]:
        identified = []
        for manifest in objects:
            if ref := _identity(manifest.body):
                identified.append((ref, manifest))
                self._written_on[ref] = self._written_on.get(ref, frozenset()) | _occasions(manifest.body)
            else:
                self._denials.append(
                    f"an object in {manifest.file}: apiVersion, kind, metadata.name and metadata.namespace "
                    "must be strings, and the names must not be '.' or '..' or hold '/' or '%'"
                )
        return identified

    @property
    def has_references_on_trial(self) -> bool:
        policies = (policy for rules in self._rules.values() for policy in rules.policies)
        return any(policy.spec.references and not policy.enforced for policy in policies)

    def references_for(self, ref: ObjectRef) -> list[KindReferences]:
        if not is_custom_group(ref.group):
            return []
        there = self._rules_of(ref.namespace or self._claim.destination)
        policies = dict.fromkeys(self._home.policies + there.policies)
        counted = (policy for policy in policies if policy.enforced or self._tries_references)
        return [each for policy in counted for each in policy.spec.references]

    def promises_of(self, ref: ObjectRef, body: Json) -> Iterator[Promise]:
        return promises(body, ref, ref.namespace or self._claim.destination, self.references_for(ref))

    def judge_promises(self, ref: ObjectRef, manifest: Manifest, taken: Collection[ObjectRef]) -> None:
        """Call it for every object before `judge_object`, since any of them may use what another promises."""
        for promise in self.promises_of(ref, manifest.body):
            target, occasions = promise.target, _occasions(manifest.body)
            others = sorted(each for each in taken if promised_as(each) == target)
            self._taken.update(others)
            if promise.is_created:
                self._promised_on[target] = self._promised_on.get(target, frozenset()) | occasions
            what = "would write the Secret {}, which is someone else's"
            if target.group_kind == CLAIM:
                what = "would mount the claim {}, which it did not make"
            found = [use_of(each, promise.field)._replace(what=what) for each in others]
            if target.group_kind != CLAIM:
                found += use_from(ref.namespace, target, promise.field)
            for need in found:
                self._ask(f"{ref} ({manifest.file})", need, occasions)

    def judge_object(self, ref: ObjectRef, manifest: Manifest, before: Json | None) -> None:
        who = f"{ref} ({manifest.file})"
        if reason := out_of_reach(ref, self._claim.scope):
            self._denials.append(f"{who}: {reason}")
            return
        if ref.group == GROUP and self._claim.scope == "namespace":
            self._judge_application(who, ref, manifest.body)
        body, references = Fields(manifest.body), self.references_for(ref)
        workload = Workload.of(body, references)
        placed = ref._replace(namespace=ref.namespace or self._claim.destination)
        host_paths = [Need("host_paths", clean_path(path), field) for field, path in workload.host_paths]
        for need in (*self._place_needs(ref), *needs(body, placed, references), *host_paths):
            self._ask(who, need, _occasions(manifest.body))
        self._denials += [f"{who}: {field}: {problem}" for field, problem in body.malformed.items()]
        self.judge_workload(who, ref, workload, before)

    def judge_workload(self, who: str, ref: ObjectRef, workload: Workload, before: Json | None) -> None:
        if now := self._breaches(workload, ref):
            earlier = Workload.of(Fields(before or {}), self.references_for(ref))
            verdict = judge(who, now, self._breaches(earlier, ref))
            self._denials += verdict.denials
            self._warnings += verdict.warnings

    def _judge_application(self, who: str, ref: ObjectRef, body: Json) -> None:
        if isinstance(spec := ceiling.read_spec(body), list):
            self._denials += [f"{who}: {problem}" for problem in spec]
            return
        for need in ceiling.asked_by(spec, ref.namespace, self._claim):
            self._ask(who, need, _EVERY_SYNC)
        self._denials += [f"{who}: {problem}" for problem in ceiling.beyond_any_allow(spec, self._claim)]
        self._consents += ceiling.check_consents(who, spec, self._claim)

    def judge_lookup(self, ref: ObjectRef) -> None:
        who = f"{ref} (looked up by a chart)"
        if in_own_namespace(ref):
            self._denials.append(f"{who}: lookup: {SYSTEM_NAMESPACE} is Forestay's own; no grant reaches it")
            return
        found = list(self._place_needs(ref))
        if ref.namespace and ref.name != "*" and ref.group_kind not in _FREE_TO_LOOK_UP:
            found.append(use_of(ref, ""))
        for need in found:  # only the cluster can tell that what was found is what the render promised
            self._ask(who, need._replace(field="lookup"), _EVERY_SYNC, counts_promises=False)

    def judge_chart(self, chart: ChartVersion, *, was_running: bool) -> None:
        policies: dict[str, CompiledPolicy] = {
            policy.name: policy for rules in self._rules.values() for policy in rules.policies
        }
        found = []
        for policy in policies.values():
            pin = policy.chart_pins.get(chart.name)
            if pin and chart.version not in (versions := [pin.version, *pin.also_allow]):
                advice = "use version " + " or ".join(map(quoted, versions))
                problem = f"{quoted(chart.version)} breaks a pin of {policy}: {advice}"
                found.append(Breach(policy, "pins", chart.version, "version", problem))
        verdict = judge(f"chart {chart.name}", found, found if was_running else ())
        self._denials += verdict.denials
        self._warnings += verdict.warnings

    def verdict(self) -> Verdict:
        verdict = check_claim(self._claim, self._home)
        reach = self._allowance.verdict()
        if reach.allow:
            wider = check_claim(replace(self._claim, allow=reach.allow), self._home)
            verdict = replace(verdict, grant=wider.grant)
        return verdict + self.findings() + self._consents + reach

    def findings(self) -> Verdict:
        return Verdict(tuple(self._denials), tuple(self._warnings))

    def _rules_of(self, namespace: str) -> Rules:
        if namespace not in self._rules:
            self._rules[namespace] = self._rules_for(namespace)
        return self._rules[namespace]

    def _breaches(self, workload: Workload, ref: ObjectRef) -> list[Breach]:
        there = self._rules_of(ref.namespace or self._claim.destination)
        found = all_breaches(workload, there, self._known, there.rewrite, is_final=there.exempt)
        if there is not self._home:
            # The other namespace's mirrors mean nothing to the rules at home, but its pins decide what runs.
            pods_get, is_final = partial(there.rewrite, mirror=False), there.exempt or not there.signs_images
            at_home = all_breaches(workload, self._home, self._known, pods_get, is_final=is_final)
            found += [breach for breach in at_home if breach.policy not in there.policies]
        return found

    def _place_needs(self, ref: ObjectRef) -> Iterator[Need]:
        is_namespace = ref.group_kind == ("", "Namespace")
        if ref.namespace not in ("", self._claim.destination):
            yield Need("namespaces", ref.namespace, "metadata.namespace")
        elif not ref.namespace and not (is_namespace and ref.name == self._claim.destination):
            yield Need("cluster_resources", kind_name(ref), "kind")
            if is_namespace and ref.name in NAMED_ONLY_NAMESPACES:
                yield Need("namespaces", ref.name, "metadata.name")

    def _ask(self, who: str, need: Need, occasions: frozenset[str], *, counts_promises: bool = True) -> None:
        if (need.entry, need.value) == ("namespaces", self._claim.destination) and not need.passed_on:
            return
        if target := need.target:
            written_on = self._written_on.get(target, frozenset())
            if counts_promises and target not in self._taken:
                written_on |= self._promised_on.get(promised_as(target), frozenset())
            is_owned = written_on and (written_on >= occasions or written_on >= _EVERY_SYNC)
            if is_owned or (target.group, target.kind, target.name) in _FREE:
                return
        self._allowance.ask(who, need)


def _identity(body: Json) -> ObjectRef | None:
    fields = Fields(body)
    api_version, kind, name, namespace = map(
        fields.text, ("apiVersion", "kind", "metadata.name", "metadata.namespace")
    )
    named = _PATH_SEGMENT.fullmatch(name) and (not namespace or _PATH_SEGMENT.fullmatch(namespace))
    if fields.malformed or not (api_version and kind and named):
        return None
    return ObjectRef(group_of(api_version), kind, namespace, name)


def _occasions(body: Json) -> frozenset[str]:
    """When an object is written. A hook that does not run then would let a render own any name for free."""
    if is_argo_hook(body):
        phases = phases_of(body) or frozenset()
        others = frozenset("delete" if phase in OF_DELETION else phase for phase in phases - OF_EVERY_SYNC)
        return others | _EVERY_SYNC if phases & OF_EVERY_SYNC else others
    events = annotation(body, "helm.sh/hook")
    if events is None:
        return _EVERY_SYNC
    return frozenset(event.strip().lower().rpartition("-")[2] for event in events.split(","))
