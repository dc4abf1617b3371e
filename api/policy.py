"""The Policy kind."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from forestay.api.allow import GrantedAllow, HostPath, NamePattern, NamespacePattern
from forestay.api.errors import FieldError
from forestay.api.events import StatusWithEvents
from forestay.api.health_checks import HealthChecks
from forestay.api.images import check_digest, check_tag, image_name, image_pattern, image_prefix
from forestay.api.model import (
    AGE_COLUMN,
    READY_COLUMN,
    REASON_COLUMN,
    Column,
    Json,
    Kind,
    Model,
    Resource,
)
from forestay.api.references import KindReferences
from forestay.api.scalars import checked_by, matching
from forestay.api.signatures import SignatureRule
from forestay.api.urls import url_pattern

_LABEL_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_LABEL_NAME}")
_CHART_VERSION = re.compile(r"v?[0-9]+(\.[0-9]+)*(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?")


def _check_label_key(key: str) -> None:
    if not _LABEL_KEY.fullmatch(key):
        raise ValueError("must use label keys, such as team or example.com/team")


def with_label_keys(labels: dict[str, str]) -> dict[str, str]:
    for key in labels:
        _check_label_key(key)
    return labels


def _check_chart_version(version: str) -> None:
    if not _CHART_VERSION.fullmatch(version):
        raise ValueError('must be an exact version, such as "4.12.1"')


def _check_image_version(version: str) -> None:
    tag, at, digest = version.partition("@")
    check_tag(tag)
    if at:
        check_digest(digest)


def _refusals(field: str, value: Any, check: Callable[[str], None]) -> Iterator[FieldError]:
    try:
        if isinstance(value, str):
            check(value)
    except ValueError as error:
        yield FieldError(field, f"Invalid value: {error}")


def _exactly_one(fields: Json, first: str, second: str) -> Iterator[FieldError]:
    present = [name for name in (first, second) if fields.get(name) is not None]
    if not present:
        yield FieldError(first, f"Required value: set {first} or {second}", "FieldValueRequired")
    elif len(present) > 1:
        yield FieldError(second, f"Forbidden: set either {first} or {second}", "FieldValueForbidden")


def _repeats(fields: Json, name: str, key: str, normalise: Callable[[str], str]) -> Iterator[FieldError]:
    items = fields.get(name)
    seen: dict[str, int] = {}
    for index, item in enumerate(items if isinstance(items, list) else ()):
        if isinstance(item, dict) and isinstance(item.get(key), str):
            with suppress(ValueError):  # the field's own check reports it
                if (first := seen.setdefault(normalise(item[key]), index)) != index:
                    message = f"Duplicate value: the same as {name}[{first}].{key}"
                    yield FieldError(f"{name}[{index}].{key}", message, "FieldValueDuplicate")


LabelValue = Annotated[
    str, matching(f"({_LABEL_NAME})?", 63, "letters and digits with '-', '_' or '.' between")
]
ChartName = Annotated[str, matching(r"[A-Za-z0-9][\w.-]*", 250, "a chart's name, without its repository")]


class LabelRequirement(Model):
    """One condition on a label."""

    key: Annotated[str, checked_by(_check_label_key)]
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label relates to `values`."""
    values: list[LabelValue] = Field(default_factory=list)
    """Required for In and NotIn, and refused otherwise."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        if fields.get("operator") in ("In", "NotIn") and not fields.get("values"):
            yield FieldError("values", "Required value: In and NotIn need values", "FieldValueRequired")
        if fields.get("operator") in ("Exists", "DoesNotExist") and fields.get("values"):
            yield FieldError("values", "Forbidden: only In and NotIn take values", "FieldValueForbidden")


class LabelSelector(Model):
    """Conditions on labels, all of which must hold. An empty selector selects everything."""

    match_labels: Annotated[dict[str, LabelValue], AfterValidator(with_label_keys)] = Field(
        default_factory=dict
    )
    """Labels that must have exactly these values."""
    match_expressions: list[LabelRequirement] = Field(default_factory=list)
    """Further conditions."""


class Pin(Model):
    """The version of an image or of a chart."""

    image: Annotated[str, checked_by(image_name)] | None = None
    """An image's name, without a tag."""
    chart: ChartName | None = None
    """A chart's name, in place of `image`. It also binds a chart that another includes."""
    version: str
    """The image's tag or the chart's version. A Pod's untagged image gets it."""
    digest: Annotated[str, checked_by(check_digest)] | None = None
    """The digest of that version of the image. Pods get it."""
    also_allow: list[str] = Field(default_factory=list)
    """Other versions that pass, to leave room for a rollback. An image's may be `tag@digest`."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        yield from _exactly_one(fields, "image", "chart")
        of_chart = fields.get("chart") is not None and fields.get("image") is None
        if of_chart and fields.get("digest") is not None:
            yield FieldError("digest", "Forbidden: only an image's pin has a digest", "FieldValueForbidden")
        yield from _refusals(
            "version", fields.get("version"), _check_chart_version if of_chart else check_tag
        )
        others = fields.get("alsoAllow")
        for index, version in enumerate(others if isinstance(others, list) else ()):
            check = _check_chart_version if of_chart else _check_image_version
            yield from _refusals(f"alsoAllow[{index}]", version, check)


class Mirror(Model):
    """Where Pods get the images of a registry."""

    origin: Annotated[str, checked_by(image_prefix)] = Field(alias="from")
    """A registry, with or without the start of a path."""
    to: Annotated[str, checked_by(image_prefix)]
    """What replaces it. Every rule judges a name under it as the original."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        origin, to = fields.get("from"), fields.get("to")
        with suppress(ValueError):  # the fields' own checks report it
            if isinstance(origin, str) and isinstance(to, str):
                inner, outer = image_prefix(origin), image_prefix(to)
                if f"{inner}/".startswith(f"{outer}/"):
                    yield FieldError("to", "Invalid value: must not be `from` or a prefix of it")


class Grant(Model):
    """The ceiling for what objects in the selected namespaces may ask for. Grants add up."""

    clusters: list[NamePattern] = Field(default_factory=list)
    """Other clusters that they may deliver to, by name or pattern. `allow` bounds them there too."""
    root: bool = False
    """Whether Syncs may have `scope: root`, and so manage the whole cluster."""
    observe: list[NamespacePattern] = Field(default_factory=list)
    """Other namespaces whose Applications their `dependsOn` may name, by name or pattern."""
    endpoints: list[Annotated[str, Field(max_length=2048), checked_by(url_pattern)]] = Field(
        default_factory=list
    )
    """URL patterns that may lead to kube-apiserver, a node or another namespace, and may use plain HTTP."""
    allow: GrantedAllow = Field(default_factory=GrantedAllow)
    """What their `allow` may hold. `namespaces` also covers their destination."""


class PolicySpec(Model):
    """Everything but `grant` restricts. An absent list restricts nothing; an empty one permits nothing."""

    namespace_selector: LabelSelector | None = None
    """The namespaces that the Policy applies to, by label."""
    namespaces: list[NamespacePattern] | None = None
    """The same by name or pattern, in place of `namespaceSelector`."""
    action: Literal["enforce", "warn"] = "enforce"
    """`warn` refuses and rewrites nothing: it only warns and lists violations."""
    existing: Literal["keep", "block"] = "keep"
    """`block` also refuses the Pods of workloads that were there before the rule."""
    sources: list[Annotated[str, Field(max_length=2048), checked_by(url_pattern)]] | None = None
    """Patterns for every URL that a render fetches."""
    images: list[Annotated[str, Field(max_length=1024), checked_by(image_pattern)]] | None = None
    """Patterns for the names of images."""
    require_pinned: Literal["tag", "digest"] | None = None
    """`tag` refuses `latest` and a missing tag. `digest` refuses an image without a digest."""
    pins: list[Pin] = Field(default_factory=list)
    """The versions of images and charts. Any other version of them is refused."""
    resolve_digests: bool = False
    """Renders get the digest that each image's tag had when their revision was checked."""
    signatures: list[SignatureRule] = Field(default_factory=list)
    """Who must have signed which sources and images."""
    mirrors: list[Mirror] = Field(default_factory=list)
    """Registries whose images Pods get from elsewhere."""
    host_paths: list[HostPath] | None = None
    """The node paths that workloads may mount, with what lies under them."""
    health_checks: HealthChecks = Field(default_factory=list)
    """CEL that says when objects of a kind are healthy, for all Applications and Syncs there."""
    references: list[KindReferences] = Field(default_factory=list)
    """Fields of custom resources that name an object or an image, besides those that Forestay knows."""
    grant: Grant = Field(default_factory=Grant)
    """The ceiling for what Applications in these namespaces may ask for."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        yield from _exactly_one(fields, "namespaceSelector", "namespaces")
        yield from _repeats(fields, "pins", "image", image_name)
        yield from _repeats(fields, "pins", "chart", str)
        yield from _repeats(fields, "mirrors", "from", image_prefix)


class Violation(Model):
    """A workload that breaks the Policy."""

    kind: str
    """The workload's kind."""
    namespace: str
    """Its namespace."""
    name: str
    """Its name."""
    message: str
    """The fields and the rules that they break."""


class PolicyStatus(StatusWithEvents):
    """What Forestay last saw. Only Forestay writes it."""

    violations: list[Violation] = Field(default_factory=list)
    """Workloads that are in the cluster although they break the Policy."""
    violations_omitted: int = 0
    """How many more there are than `violations` lists."""
    violation_count: int = 0
    """How many there are in all."""


class Policy(Resource):
    """Restricts what runs in some namespaces, and grants what their Applications may ask for."""

    spec: PolicySpec
    """The namespaces, their rules and their grant."""
    status: PolicyStatus = Field(default_factory=PolicyStatus)
    """What Forestay last saw. Only Forestay writes it."""


POLICY = Kind(
    name="Policy",
    plural="policies",
    short_name="fpol",
    namespaced=False,
    model=Policy,
    columns=(
        Column("Action", ".spec.action", "Whether violations are refused or only reported."),
        Column("Violations", ".status.violationCount", "Workloads that break the Policy.", "integer"),
        READY_COLUMN,
        REASON_COLUMN,
        AGE_COLUMN,
    ),
)
