"""What the files and flags tell of the cluster, in the cluster's place."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Literal

from forestay.admission.policy.rules import NAME_LABEL, CompiledPolicy, Policies, Rules
from forestay.api.application import APPLICATION
from forestay.api.cluster import CLUSTER
from forestay.api.content import Manifest, Release
from forestay.api.ledger import Content
from forestay.api.model import Json
from forestay.api.module import MODULE, MODULE_PATCH
from forestay.api.names import API_VERSION, GROUP
from forestay.api.platform import PLATFORM
from forestay.api.policy import POLICY, PolicySpec
from forestay.api.sync import SYNC
from forestay.cli.check.built_in import IS_NAMESPACED
from forestay.cli.check.validity import as_stored
from forestay.cli.client.failures import CommandError
from forestay.cli.client.input_files import Given, read_objects
from forestay.delivery.model.cluster_facts import ClusterFacts
from forestay.delivery.model.desired import NAMESPACE, kinds_defined_by
from forestay.delivery.render.order import Capabilities
from forestay.kube.discovery import Resource
from forestay.kube.objects import dig

OWN_KINDS = {kind.name: kind for kind in (APPLICATION, SYNC, PLATFORM, MODULE, MODULE_PATCH, POLICY, CLUSTER)}


class CannotTell(Exception):
    """Only the cluster knows, and the message says how to stand in for it."""


@dataclass(frozen=True)
class StandIn:
    objects: Sequence[Given]
    namespace: str
    """For objects that name none."""
    policies: Policies | None
    """None if none were given, which says nothing of those in the cluster."""
    kube_version: str
    api_versions: Sequence[str] = ()
    cluster_name: str = ""
    cluster_labels: dict[str, str] = field(default_factory=dict)

    @cached_property
    def kinds(self) -> dict[tuple[str, str], Resource]:
        """By apiVersion and kind. Nothing is requested, so a plural is of no use."""
        given = [Manifest(file=each.place, body=each.body) for each in self.objects]
        defined = kinds_defined_by(Content(namespace="", releases=[Release(name="", objects=given)]))
        scopes = IS_NAMESPACED | {(API_VERSION, name): kind.namespaced for name, kind in OWN_KINDS.items()}
        return {**defined, **{key: Resource(*key, "", scope) for key, scope in scopes.items()}}

    @property
    def capabilities(self) -> Capabilities:
        served = {name for version, kind in self.kinds for name in (version, f"{version}/{kind}")}
        return Capabilities(self.kube_version, tuple(sorted(served.union(self.api_versions))))

    @cached_property
    def namespaces(self) -> dict[str, dict[str, str]]:
        return {each.name: labels_of(each.body) for each in self.objects if each.kind == NAMESPACE}

    @cached_property
    def clusters(self) -> list[ClusterFacts]:
        facts = {}
        for each in (each for each in self.objects if each.kind == (GROUP, CLUSTER.name)):
            try:
                body = as_stored(CLUSTER, each.body, "")
            except ValueError as error:
                raise CannotTell(f"{each.place}: {error}") from None
            labels, variables = body["metadata"].get("labels"), body["spec"].get("variables")
            facts[each.name] = ClusterFacts(each.name, labels or {}, variables or {})
        return [facts[name] for name in sorted(facts)]

    @cached_property
    def known_policies(self) -> Policies:
        return Policies(_shipped().values()) if self.policies is None else self.policies

    def rules_for(self, namespace: str, declared: Mapping[str, Mapping[str, str]]) -> Rules:
        """`declared` are the labels of the Namespaces in the render."""
        if namespace not in self.namespaces and namespace not in declared:
            for policy in self.known_policies.all:
                if policy.selector and any(each.key != NAME_LABEL for each in policy.selector.requirements):
                    advice = f"add the Namespace {namespace}, with its labels, to -f"
                    raise CannotTell(f"{policy} selects namespaces by label; {advice}")
        return self.known_policies.selecting(
            namespace, self.namespaces.get(namespace) or declared.get(namespace, {})
        )

    def data_of(
        self, kind: Literal["Secret", "ConfigMap"], namespace: str, name: str
    ) -> dict[str, bytes] | None:
        for each in self.objects:
            if (each.kind, each.namespace(self.namespace), each.name) == (("", kind), namespace, name):
                encoded, plain = ("data", "stringData") if kind == "Secret" else ("binaryData", "data")
                try:
                    data = {
                        key: base64.b64decode(text) for key, text in (each.body.get(encoded) or {}).items()
                    }
                    return data | {key: text.encode() for key, text in (each.body.get(plain) or {}).items()}
                except (ValueError, TypeError, AttributeError):
                    rule = f"{plain} must map keys to strings, and {encoded} to base64"
                    raise CannotTell(f"{each.place}: {kind} {name}: {rule}") from None
        return None


def labels_of(namespace: Json) -> dict[str, str]:
    labels = dig(namespace, "metadata", "labels")
    written = {key: str(value) for key, value in labels.items()} if isinstance(labels, dict) else {}
    return written | {NAME_LABEL: str(dig(namespace, "metadata", "name"))}


def policies_in(objects: Sequence[Given]) -> Policies:
    """With the one that every installation has, unless they hold their own of that name."""
    given = _compiled(objects)
    if not given:
        raise CommandError("there is no Policy in the files of --policy.")
    return Policies((_shipped() | given).values())


def policies_among(objects: Sequence[Given]) -> Policies:
    """Only these, as when they are all that a cluster has."""
    return Policies(_compiled(objects).values())


def _shipped() -> dict[str, CompiledPolicy]:
    return _compiled(read_objects([Path(str(files("forestay.manifests") / "admin-policy.yaml"))]))


def _compiled(objects: Sequence[Given]) -> dict[str, CompiledPolicy]:
    policies: dict[str, CompiledPolicy] = {}
    for each in objects:
        if each.kind == (GROUP, POLICY.name):
            try:
                spec = PolicySpec.model_validate(as_stored(POLICY, each.body, "")["spec"])
            except ValueError as error:
                raise CommandError(f"{each.place}: {error}") from None
            policy = CompiledPolicy(each.name, spec)
            if policies.setdefault(each.name, policy).spec != policy.spec:
                raise CommandError(f'{each.place}: another Policy is named "{each.name}"; give only one.')
    return policies
