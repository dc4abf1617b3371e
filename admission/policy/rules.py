"""Policies in the form that checks use, and those of them that apply to one namespace."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, NamedTuple, Self

from forestay.admission.policy.admin_policy import as_meant
from forestay.admission.policy.mirrors import Mirrors
from forestay.admission.policy.signers import RequiredSigners
from forestay.api.allow import GrantedAllow
from forestay.api.images import LONGEST_REFERENCE, Image, image_name, image_pattern, image_prefix, parse_image
from forestay.api.names import SYSTEM_NAMESPACE
from forestay.api.patterns import covers_name, covers_namespace
from forestay.api.policy import Grant, Pin, PolicySpec
from forestay.api.references import KindReferences
from forestay.api.urls import url_pattern
from forestay.kube.selectors import from_label_selector

NAME_LABEL = "kubernetes.io/metadata.name"
MOST_REMEMBERED = 1024
ALWAYS_EXEMPT = frozenset({"kube-system", SYSTEM_NAMESPACE})


@dataclass(frozen=True)
class ImagePin:
    policy: str
    version: str
    digest: str
    versions: Mapping[str, str]
    """Every tag that passes, with its digest if the pin gives one."""

    @classmethod
    def of(cls, policy: str, pin: Pin) -> Self:
        others = dict(version.partition("@")[::2] for version in pin.also_allow)
        digest = pin.digest or ""
        return cls(policy, pin.version, digest, others | {pin.version: digest})


class CompiledPolicy:
    def __init__(self, name: str, spec: PolicySpec) -> None:
        self.name = name
        self.spec = spec = as_meant(name, spec)
        self.enforced = spec.action == "enforce"
        selector = spec.namespace_selector
        self.selector = None if selector is None else from_label_selector(selector.to_json())
        self.sources = None if spec.sources is None else [*map(url_pattern, spec.sources)]
        self.endpoints = [*map(url_pattern, spec.grant.endpoints)]
        self.images = None if spec.images is None else [*map(image_pattern, spec.images)]
        self.image_pins = {image_name(pin.image): ImagePin.of(name, pin) for pin in spec.pins if pin.image}
        self.chart_pins = {pin.chart: pin for pin in spec.pins if pin.chart}
        self.mirrors = [(image_prefix(mirror.origin), image_prefix(mirror.to)) for mirror in spec.mirrors]
        self.source_signers = [RequiredSigners(rule) for rule in spec.signatures if rule.sources]
        self.image_signers = [RequiredSigners(rule) for rule in spec.signatures if rule.images]
        self.resolves_digests = self.enforced and spec.resolve_digests
        self.judges_images = self.images is not None or bool(
            spec.require_pinned or self.image_pins or self.image_signers
        )
        self.judges_workloads = self.judges_images or spec.host_paths is not None
        self.rewrites_pods = self.enforced and bool(self.image_pins or self.mirrors or self.image_signers)
        self._names = frozenset(spec.namespaces or ())
        self._patterns = [pattern for pattern in self._names if "*" in pattern]

    def selects(self, namespace: str, labels: Mapping[str, str]) -> bool:
        if self.selector is not None:
            return self.selector.matches(labels)
        return namespace in self._names or (bool(self._patterns) and covers_name(self._patterns, namespace))

    @cached_property
    def without_grant(self) -> Self:
        twin = copy(self)
        twin.spec, twin.endpoints = self.spec.model_copy(update={"grant": Grant()}), []
        return twin

    def __str__(self) -> str:
        return f'Policy "{self.name}"'


class ImageDemands(NamedTuple):
    """What must be learnt from a registry before an image can be judged."""

    image: Image
    names: list[str]
    """Its names in mirrors and out of them."""
    rules: list[tuple[CompiledPolicy, RequiredSigners]]
    is_enforced: bool
    needs_its_tag: bool
    """A pin names its tag and not its digest, so it passes only if the tag has had that digest."""


class Rules:
    """The Policies that select one namespace, in name order."""

    def __init__(self, policies: Iterable[CompiledPolicy] = (), *, exempt: bool = False) -> None:
        self.policies = tuple(policies)
        self.exempt = exempt
        """Whether the webhooks leave the namespace alone, so that nothing rewrites its Pods."""
        self.judging = tuple(policy for policy in self.policies if policy.judges_workloads)
        self.rewriting = () if exempt else tuple(policy for policy in self.policies if policy.rewrites_pods)
        self.signs_sources = any(policy.source_signers for policy in self.policies)
        self.signs_images = any(policy.image_signers for policy in self.policies)
        self.resolves_digests = any(policy.resolves_digests for policy in self.policies)
        self.examines_images = self.signs_images or self.resolves_digests
        self.broken_by_image: dict[str, frozenset[str]] = {}
        self.passing_images: set[str] = set()
        """What `restrictions` remembers, since most Pods run the images of those before them."""
        self._rewritten: dict[tuple[str, bool], str] = {}
        self._demands = lru_cache(MOST_REMEMBERED)(self._image_demands)

    @cached_property
    def grant(self) -> GrantedAllow:
        grants = [policy.spec.grant.allow for policy in self.policies]
        added_up: dict[str, Any] = {}
        for entry, field in GrantedAllow.model_fields.items():
            held = [getattr(grant, entry) for grant in grants]
            added_up[entry] = any(held) if field.annotation is bool else [*chain.from_iterable(held)]
        return GrantedAllow.model_construct(**added_up)

    @cached_property
    def references(self) -> tuple[KindReferences, ...]:
        """Those of the enforced Policies."""
        return tuple(each for policy in self.policies if policy.enforced for each in policy.spec.references)

    @property
    def grants_root(self) -> bool:
        return any(policy.spec.grant.root for policy in self.policies)

    def grants_cluster(self, name: str) -> bool:
        """The empty name is the local cluster, which needs no grant."""
        return not name or any(covers_name(policy.spec.grant.clusters, name) for policy in self.policies)

    def grants_observing(self, namespace: str) -> bool:
        return any(covers_namespace(policy.spec.grant.observe, namespace) for policy in self.policies)

    @cached_property
    def without_webhooks(self) -> "Rules":
        """The same rules on another cluster, where nothing of ours rewrites Pods."""
        return Rules(self.policies, exempt=True)

    @cached_property
    def mirrors(self) -> Mirrors:
        return Mirrors(pair for policy in self.policies if policy.enforced for pair in policy.mirrors)

    def pins(self, name: str) -> list[ImagePin]:
        """The enforced pins that bind an image, under any of its names."""
        return [pin for alias in self.mirrors.aliases(name) for pin in self._pins.get(alias, ())]

    @cached_property
    def _pins(self) -> dict[str, list[ImagePin]]:
        pins: dict[str, list[ImagePin]] = {}
        for policy in self.policies:
            for name, pin in policy.image_pins.items() if policy.enforced else ():
                pins.setdefault(name, []).append(pin)
        return pins

    def image_demands(self, reference: str) -> ImageDemands | None:
        if not self.examines_images or len(reference) > LONGEST_REFERENCE:
            return None
        return self._demands(reference)

    def _image_demands(self, reference: str) -> ImageDemands | None:
        try:
            image = parse_image(reference)
        except ValueError:  # a Policy with signatures refuses what it cannot read
            return None
        names = self.mirrors.aliases(image.name)
        rules = [
            (policy, each)
            for policy in self.policies
            for each in policy.image_signers
            if each.covers_image(names)
        ]
        pinned = {pin.versions.get(image.tag) for pin in self.pins(image.name)}
        needs_its_tag = bool(image.digest) and pinned == {""} and (self.resolves_digests or bool(rules))
        if not (rules or needs_its_tag):
            return None
        return ImageDemands(image, names, rules, any(policy.enforced for policy, _ in rules), needs_its_tag)

    def rewrite(self, reference: str, *, mirror: bool = True) -> str:
        """What a Pod here gets for an image: its pinned version, that version's digest, and its mirror."""
        if not self.rewriting or len(reference) > LONGEST_REFERENCE:
            return reference
        if (rewritten := self._rewritten.get((reference, mirror))) is None:
            if len(self._rewritten) >= MOST_REMEMBERED:
                self._rewritten.clear()
            rewritten = self._rewritten[reference, mirror] = self._rewrite(reference, mirror)
        return rewritten

    def _rewrite(self, reference: str, mirror: bool) -> str:
        try:
            written = parse_image(reference)
        except ValueError:
            return reference
        image = self._pinned(written)
        if mirror and (mirrored := self.mirrors.apply(image.name)) != image.name:
            return mirrored + image.version
        return reference + image.version.removeprefix(written.version)

    def _pinned(self, image: Image) -> Image:
        pins = self.pins(image.name)
        if image.digest or not pins:
            return image
        agreed = (pin.version for pin in pins if all(pin.version in other.versions for other in pins))
        tag = image.tag or next(agreed, pins[0].version)
        return Image(image.name, tag, next(filter(None, (pin.versions.get(tag) for pin in pins)), ""))


NO_RULES = Rules()


class Policies:
    """Every Policy at one moment. `exempt` names further namespaces that the webhooks leave alone."""

    def __init__(self, policies: Iterable[CompiledPolicy] = (), exempt: Iterable[str] = ()) -> None:
        self.all = tuple(sorted(policies, key=lambda policy: policy.name))
        self.exempt = ALWAYS_EXEMPT | frozenset(exempt)
        self._shared: dict[tuple[tuple[CompiledPolicy, ...], bool], Rules] = {}

    def selecting(
        self,
        namespace: str,
        labels: Mapping[str, str],
        may_grant: Callable[[CompiledPolicy], bool] = lambda _: True,
    ) -> Rules:
        labels = {**labels, NAME_LABEL: namespace}
        matching = (policy for policy in self.all if policy.selects(namespace, labels))
        selected = tuple(policy if may_grant(policy) else policy.without_grant for policy in matching)
        key = (selected, namespace in self.exempt)
        if key not in self._shared:
            self._shared[key] = Rules(selected, exempt=key[1])
        return self._shared[key]
