"""Turn stored content into the objects to write, each with its namespace, owner mark and wave."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import orjson

from forestay.api.content import Manifest, Release
from forestay.api.ledger import Content
from forestay.api.model import Json
from forestay.api.names import GROUP, MANAGED_LABEL, OWNER_ANNOTATION, WAVE_ANNOTATIONS
from forestay.api.namespace_metadata import NamespaceMetadata
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable, Stalled, listed
from forestay.delivery.model.duplicate_entries import without_repeats
from forestay.delivery.model.exemptions import is_only_created, is_switched_off
from forestay.delivery.model.hook_events import Events, with_events
from forestay.delivery.model.other_tools import Effect, asks_for
from forestay.kube.discovery import Resource
from forestay.kube.objects import ObjectRef, annotation, dig, group_of
from forestay.kube.pod_specs import pod_specs

DEFINITION = ("apiextensions.k8s.io", "CustomResourceDefinition")
NAMESPACE = ("", "Namespace")
SECRET = ("", "Secret")
STATEFUL_SET = ("apps", "StatefulSet")
# Of workloads and of custom resources with a scale, of HorizontalPodAutoscalers, and of KEDA's ScaledObjects.
SCALE_FIELDS = ("replicas", "minReplicas", "maxReplicas", "minReplicaCount", "maxReplicaCount")
RUN_TO_AN_END = {("batch", "Job"), ("", "Pod")}

AUTOSCALERS = (("autoscaling", "HorizontalPodAutoscaler"), ("keda.sh", "ScaledObject"))
_SCALABLE = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")
_SET_BY_THE_SERVER = "resourceVersion", "uid", "creationTimestamp", "generation", "managedFields", "selfLink"

Kinds = Mapping[tuple[str, str], Resource]
"""API resources by apiVersion and kind."""


@dataclass(frozen=True, eq=False)
class Target:
    ref: ObjectRef
    resource: Resource
    body: Json
    declared: Json
    """The body without the pull Secret that the Application added, which `allow` need not name."""
    digest: str
    file: str
    release: str
    wave: tuple[int, int]
    """The release's wave, then the object's wave within the release."""
    events: frozenset[str] = frozenset()
    """For a hook, Helm's events or Argo CD's phases at which it runs, such as `pre-install` or `PreSync`."""
    weight: int = 0
    warnings: tuple[str, ...] = ()
    is_only_created: bool = False

    @property
    def follows_argo(self) -> bool:
        """Whether it is a hook with Argo CD's phases, whose names are capitalised."""
        return _are_phases(self.events)

    @property
    def path(self) -> str:
        return self.resource.path(self.ref)

    def __str__(self) -> str:
        return f"{self.ref} ({self.file})"


@dataclass(frozen=True, eq=False)
class Desired:
    digest: str
    content: Content
    objects: dict[ObjectRef, Target]
    hooks: list[Target]
    skipped: frozenset[ObjectRef] = frozenset()
    """Objects that an annotation says not to apply."""
    unserved: Mapping[ObjectRef, str] = field(default_factory=dict)
    """Objects of kinds that the cluster does not serve now, each with a message that says so."""
    awaited: Mapping[ObjectRef, tuple[int, int]] = field(default_factory=dict)
    """Those of `unserved` whose kind the sync itself is said to bring, each with its wave."""
    orders: dict[object, object] = field(default_factory=dict, repr=False)
    """Caches the last result of `steps.steps`, keyed by its arguments."""
    _digests: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)

    def release_digests(self, salt: str) -> dict[str, str]:
        if salt not in self._digests:
            self._digests[salt] = release_digests(self.content, salt)
        return self._digests[salt]

    def require_served(self) -> None:
        """Raise if the cluster does not serve a declared kind.

        This is for new content. A stored revision is still restored and repaired without such objects.
        """
        if missing := [message for ref, message in self.unserved.items() if ref not in self.awaited]:
            advice = "\nCheck the spelling, or install its CRD."
            raise Retryable(Reason.UNKNOWN_KIND, listed(missing) + advice)

    @cached_property
    def targets(self) -> tuple[Target, ...]:
        return *self.objects.values(), *self.hooks

    @cached_property
    def refs(self) -> frozenset[ObjectRef]:
        # The scope of an unserved kind is unknown, so list its objects with and without a namespace.
        unserved = {*self.unserved, *(ref._replace(namespace="") for ref in self.unserved)}
        return frozenset(self.objects).union(unserved, (hook.ref for hook in self.hooks))

    @cached_property
    def unmanaged(self) -> frozenset[ObjectRef]:
        """Objects that the source names but asks Forestay to leave alone: neither applied nor pruned."""
        named = (each for release in self.content.releases for each in release.unmanaged)
        return self.skipped.union(ObjectRef(**dict(each)) for each in named)

    @cached_property
    def namespaces(self) -> frozenset[str]:
        return frozenset(each.ref.namespace for each in self.targets) - {""}

    @property
    def namespace_metadata(self) -> NamespaceMetadata | None:
        """What is left to write by itself. A declared destination has it in its manifest."""
        is_declared = (*NAMESPACE, "", self.content.namespace) in self.objects
        return None if is_declared else self.content.namespace_metadata

    @cached_property
    def own_kinds(self) -> list[ObjectRef]:
        """The declared objects in Forestay's own API group."""
        return [ref for ref in self.objects if ref.group == GROUP]

    @cached_property
    def resources(self) -> frozenset[Resource]:
        return frozenset(target.resource for target in self.targets)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        return (
            *(warning for release in self.content.releases for warning in release.warnings),
            *(f"{target}: {warning}" for target in self.targets for warning in target.warnings),
            *(f"{ref} is not applied, as its annotation asks" for ref in sorted(self.skipped)),
        )

    @cached_property
    def may_be_autoscaled(self) -> bool:
        return any(
            ref.kind in _SCALABLE or dig(target.body, "spec", "replicas") is not None
            for ref, target in self.objects.items()
        )

    @cached_property
    def autoscaled(self) -> set[ObjectRef]:
        return {scale_target(each.body) for each in self._of_kinds(*AUTOSCALERS)} & self.objects.keys()

    @cached_property
    def left_to_autoscalers(self) -> frozenset[ObjectRef]:
        """The objects that omit `spec.replicas` and are scaled by an autoscaler in the same content."""
        return frozenset(
            ref for ref in self.autoscaled if dig(self.objects[ref].body, "spec", "replicas") is None
        )

    @cached_property
    def definitions(self) -> dict[tuple[str, str], ObjectRef]:
        """The declared CRDs, by the group and kind that each defines."""
        return {defined_by(each.body): each.ref for each in self._of_kinds(DEFINITION)}

    def _of_kinds(self, *kinds: tuple[str, str]) -> Iterator[Target]:
        return (target for ref, target in self.objects.items() if ref.group_kind in kinds)


def scale_target(autoscaler: Json) -> ObjectRef:
    target = dig(autoscaler, "spec", "scaleTargetRef")
    group, kind = group_of(str(dig(target, "apiVersion") or "apps/v1")), dig(target, "kind") or "Deployment"
    return ObjectRef(group, str(kind), autoscaler["metadata"].get("namespace", ""), str(dig(target, "name")))


def defined_by(definition: Json) -> tuple[str, str]:
    return str(dig(definition, "spec", "group")), str(dig(definition, "spec", "names", "kind"))


def resource_in(definition: Json, version: Json) -> Resource:
    """How one of a CRD's versions is served."""
    spec = definition["spec"]
    kind, plural = str(spec["names"]["kind"]), str(spec["names"]["plural"])
    return Resource(f"{spec['group']}/{version['name']}", kind, plural, spec["scope"] == "Namespaced")


def digest(value: object, salt: str) -> str:
    encoded = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(encoded, key=salt.encode(), digest_size=16).hexdigest()


def release_digests(content: Content, salt: str) -> dict[str, str]:
    """Digest what each release would write, ignoring file names and the order of objects."""

    def of(release: Release) -> str:
        bodies = sorted(digest(manifest.body, salt) for manifest in (*release.objects, *release.hooks))
        bodies += sorted(digest(each.to_json(), salt) for each in release.unmanaged)
        return digest([content.namespace, content.registry_auth, release.wave, bodies], salt)

    return {release.name: of(release) for release in content.releases}


def content_digest(content: Content, salt: str) -> str:
    """A namespace's labels are no part of a release, so a change of them runs no hook."""
    releases, metadata = release_digests(content, salt), content.namespace_metadata
    return digest([releases, metadata.to_json()] if metadata else releases, salt)


def manifests_in(content: Content) -> Iterator[tuple[Release, Manifest, bool]]:
    """Yield `(release, manifest, is_hook)` for every object and hook."""
    for release in content.releases:
        yield from ((release, manifest, False) for manifest in release.objects)
        yield from ((release, manifest, True) for manifest in release.hooks)


def kinds_defined_by(content: Content) -> Kinds:
    """The kinds that the content's own CRDs define, which the cluster may not serve yet."""
    kinds = {}
    for _, manifest, _ in manifests_in(content):
        if (manifest.body["apiVersion"], manifest.body["kind"]) == (f"{DEFINITION[0]}/v1", DEFINITION[1]):
            with suppress(KeyError, TypeError):  # the cluster will report a malformed CRD
                for version in manifest.body["spec"]["versions"]:
                    resource = resource_in(manifest.body, version)
                    kinds[resource.api_version, resource.kind] = resource
    return kinds


def build(
    content: Content, content_digest: str, kinds: Kinds, mark: str, writes: Callable[[ObjectRef], bool]
) -> Desired:
    """Resolve content into targets that carry the owner mark. Raises Stalled for invalid manifests.

    If the content declares the destination Namespace, that is left out unless `writes` permits it.
    """
    objects: dict[ObjectRef, Target] = {}
    hooks: list[Target] = []
    unserved, problems, skipped = {}, [], set()
    awaited: dict[ObjectRef, tuple[int, int]] = {}
    declared = ((release, *each) for release in content.releases for each in with_events(release))
    for release, manifest, events in declared:
        api_version, kind = manifest.body["apiVersion"], manifest.body["kind"]
        resource = kinds.get((api_version, kind))
        if (is_skipped := events == frozenset() or is_switched_off(manifest.body)) or not resource:
            metadata = manifest.body["metadata"]
            namespace = str(metadata.get("namespace") or content.namespace)
            is_namespaced = resource is None or resource.namespaced
            ref = ObjectRef(group_of(api_version), kind, namespace if is_namespaced else "", metadata["name"])
            if is_skipped:
                skipped.add(ref)
            else:
                unserved[ref] = f"{manifest.file}: the cluster serves no kind {kind} in {api_version}"
                if asks_for(manifest.body, Effect.AWAIT_KIND):
                    with suppress(ValueError):  # with a wave that is no number, it is not waited for
                        awaited[ref] = release.wave, _wave(manifest.body, events)
            continue
        try:
            target = _target(content, release, manifest, events, resource, mark)
        except ValueError as error:
            problems.append(f"{manifest.file}: {kind} {manifest.body['metadata']['name']}: {error}")
            continue
        if target.ref == (*NAMESPACE, "", content.namespace) and not writes(target.ref):
            continue
        if events:
            if not any((each.digest, each.release) == (target.digest, target.release) for each in hooks):
                hooks.append(target)
        elif (first := objects.setdefault(target.ref, target)).digest != target.digest:
            problems.append(f"{target.ref} is declared twice: in {first.file} and in {target.file}")
        elif target.wave < first.wave:  # identical copies are applied once, in the earliest wave
            objects[target.ref] = target
    problems += _repeated_hooks(hooks, objects)
    if problems:
        raise Stalled(Reason.INVALID_MANIFEST, listed([*problems, *unserved.values()]))
    skipped -= {*objects, *(hook.ref for hook in hooks)}
    return Desired(content_digest, content, objects, hooks, frozenset(skipped), unserved, awaited)


def _repeated_hooks(hooks: list[Target], objects: Mapping[ObjectRef, Target]) -> Iterator[str]:
    """Report hooks that share a name with an ordinary object, or with another hook of the same event."""
    firsts: dict[tuple[ObjectRef, str], Target] = {}
    for hook in hooks:
        others = [firsts.setdefault((hook.ref, event), hook) for event in sorted(hook.events)]
        if first := objects.get(hook.ref) or next((each for each in others if each is not hook), None):
            yield f"{hook.ref} is declared twice: in {first.file} and, as a hook, in {hook.file}"


def _target(
    content: Content, release: Release, manifest: Manifest, events: Events, resource: Resource, mark: str
) -> Target:
    metadata = dict(manifest.body["metadata"])
    body = manifest.body | {"metadata": metadata}  # a shallow copy: never edit nested values
    body.pop("status", None)
    for name in _SET_BY_THE_SERVER:
        metadata.pop(name, None)
    namespace = metadata.pop("namespace", None) or content.namespace
    if not isinstance(namespace, str):
        raise ValueError("metadata.namespace must be a string; quote it")
    if resource.namespaced:
        metadata["namespace"] = namespace
    _add(metadata, "labels", MANAGED_LABEL, mark.partition("/")[0])
    _add(metadata, "annotations", OWNER_ANNOTATION, mark)
    ref = ObjectRef.of(body)
    if ref == (*NAMESPACE, "", content.namespace) and content.namespace_metadata:
        for (
            part,
            entries,
        ) in content.namespace_metadata.to_json().items():  # as under Argo CD, the manifest wins
            metadata[part] = entries | metadata[part]
    if ref.group_kind == SECRET:
        _fold_string_data(body)
    body, warnings = without_repeats(body)
    declared = body
    if content.registry_auth and namespace == content.namespace:
        body = orjson.loads(orjson.dumps(declared))
        _add_pull_secret(body, content.registry_auth)
    return Target(
        ref,
        resource,
        body,
        declared,
        digest(body, ""),
        manifest.file,
        release.name,
        (release.wave, _wave(body, events)),
        events or frozenset(),
        _hook_weight(body) if events else 0,
        tuple(warnings),
        is_only_created(body),
    )


def _add(metadata: Json, field: str, key: str, value: str) -> None:
    declared = metadata.get(field) or {}
    if not isinstance(declared, dict):
        raise ValueError(f"metadata.{field} must be a mapping")
    # YAML reads `forestay.dev/prune: false` as a boolean, which must not pass for an absent annotation.
    if wrong := [name for name, text in declared.items() if not isinstance(text, str | None)]:
        raise ValueError(f"metadata.{field}[{wrong[0]}] must be a string; quote it")
    metadata[field] = declared | {key: value}


def _are_phases(events: Events) -> bool:
    return any(not event.islower() for event in events or ())


def _wave(body: Json, events: Events) -> int:
    """Argo CD takes a Helm hook's weight for its wave."""
    waves = (_number(body, name) for name in WAVE_ANNOTATIONS if annotation(body, name))
    return next(waves, _hook_weight(body) if _are_phases(events) else 0)


def _number(body: Json, name: str) -> int:
    try:
        return int(annotation(body, name) or 0)
    except ValueError:
        raise ValueError(f"the annotation {name} must be a whole number") from None


def _hook_weight(body: Json) -> int:
    with suppress(ValueError):  # Helm treats a weight that is not a number as 0
        return _number(body, "helm.sh/hook-weight")
    return 0


def _fold_string_data(secret: Json) -> None:
    """Move `stringData` into `data`.

    No field manager owns the `data` keys made from `stringData`, so an apply would never remove one.
    """
    texts, data = secret.pop("stringData", None) or {}, secret.get("data") or {}
    if not isinstance(texts, dict) or not isinstance(data, dict):
        raise ValueError("data and stringData must be mappings")
    data = dict(data)
    for key, text in texts.items():
        if not isinstance(text, str | None):
            raise ValueError(f"stringData.{key} must be a string; quote it")
        data[key] = base64.b64encode((text or "").encode()).decode()
    if data:
        secret["data"] = data


def _add_pull_secret(body: Json, name: str) -> None:
    for _, spec in pod_specs(body):
        declared = spec.get("imagePullSecrets") or []
        if isinstance(declared, list) and {"name": name} not in declared:
            spec["imagePullSecrets"] = [*declared, {"name": name}]
