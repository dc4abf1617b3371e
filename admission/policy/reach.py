"""Everything that one object reaches outside itself, as the entries of `allow` that would permit it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from forestay.admission.policy import built_in_references as built_in
from forestay.admission.policy.baseline import beyond_baseline
from forestay.admission.policy.built_in_references import table_needs
from forestay.admission.policy.custom_fields import (
    KIND_OF_ROLE,
    CustomField,
    custom_fields,
    embedded_pod,
    is_custom_resource,
    path_of,
    values_in,
)
from forestay.admission.policy.fields import Fields
from forestay.admission.policy.named_objects import named_by, named_by_text
from forestay.admission.policy.needs import Need, use_from, use_of
from forestay.admission.policy.promises import promises
from forestay.api.model import Json
from forestay.api.references import KindReferences
from forestay.kube.objects import ObjectRef

RBAC_GROUP = "rbac.authorization.k8s.io"
HOST_NETWORK = "host"
_NETWORK_ANNOTATIONS = ("k8s.v1.cni.cncf.io/networks", "v1.multus-cni.io/default-network")
_TOKEN_TYPE = "kubernetes.io/service-account-token"
_TOKEN_ACCOUNT = "kubernetes.io/service-account.name"
_INGRESS_ANNOTATIONS = {
    **dict.fromkeys(("auth-secret", "auth-tls-secret", "proxy-ssl-secret", "basic-auth-secret"), "Secret"),
    # ingress-nginx sends what these hold to a server or a client of the Ingress's choosing.
    **dict.fromkeys(("auth-proxy-set-headers", "custom-headers", "fastcgi-params-configmap"), "ConfigMap"),
}


def needs(body: Fields, ref: ObjectRef, references: Sequence[KindReferences] = ()) -> Iterator[Need]:
    """All but host paths, which `Workload` finds, and the object's own place.

    For a cluster-scoped object, `ref` has the namespace in which a name without one is taken to be.
    """
    yield from table_needs(body, built_in.REFERENCES.get(ref.group_kind, {}), ref.namespace)
    for pod in body.pods():
        yield from _powers(pod, ref.namespace)
    for each in custom_fields(body.value, references):
        yield from _custom_needs(each, ref.namespace)
    if is_custom_resource(body.value):
        yield from _tokens_asked_for(body.value, ref, references)
    match ref.group_kind:
        case ("", "Secret") if body.text("type") == _TOKEN_TYPE:
            for field, name, account in body.annotations():
                if name == _TOKEN_ACCOUNT and account:
                    yield use_of(ObjectRef("", "ServiceAccount", ref.namespace, account), field)
        case ("networking.k8s.io", "Ingress"):
            for field, name, text in body.annotations():
                kind = _INGRESS_ANNOTATIONS.get(name.partition("/")[2])
                if kind and (used := named_by_text(text, kind, ref.namespace)):
                    yield from use_from(ref.namespace, used, field)
        case ("keda.sh", "ScaledObject"):  # KEDA also reads the Secrets in that workload's environment
            yield from built_in.scale_target(body, "spec.scaleTargetRef", ref.namespace)
        case (group, "Role" | "RoleBinding") if group == RBAC_GROUP:
            yield Need("rbac", "", "kind")


def _tokens_asked_for(body: Json, ref: ObjectRef, references: Sequence[KindReferences]) -> Iterator[Need]:
    """An operator copies annotations onto the Secret that it makes, and this one asks for a token."""
    for place, account, _ in values_in(body):
        if place[-1] == _TOKEN_ACCOUNT and isinstance(account, str) and account:
            for home in sorted(
                {each.target.namespace for each in promises(body, ref, ref.namespace, references)}
            ):
                yield use_of(ObjectRef("", "ServiceAccount", home, account), path_of(place))


def _custom_needs(field: CustomField, namespace: str) -> Iterator[Need]:
    kind = KIND_OF_ROLE.get(field.role) if field.role else None
    if kind and (target := named_by(field, kind, namespace)):
        yield from use_from(namespace, target, path_of(field.place))
    if isinstance(field.value, dict) and not field.is_declared:
        # What is malformed here is not reported: it may only resemble a part of a pod or a claim.
        if field.value.keys() & {"dataSource", "dataSourceRef", "accessModes"}:
            yield from table_needs(Fields(field.value, path_of(field.place)), built_in.CLAIM_SPEC, namespace)
        if embedded := embedded_pod(field):
            pod, locate = embedded
            for need in (*table_needs(pod, {"spec": built_in.POD_SPEC}, namespace), *_powers(pod, namespace)):
                # The usual names find a pod's Secrets and the like, and pass over an operator's placeholders.
                if not (need.target and need.target.kind in KIND_OF_ROLE.values()):
                    yield need._replace(field=locate(need.field))


def _powers(pod: Fields, namespace: str) -> Iterator[Need]:
    ports = [port for container in pod.containers() for port in container.find("ports[].hostPort", int)]
    for field, value in [*pod.find("spec.hostNetwork", bool), *ports]:
        if value:
            yield Need("networks", HOST_NETWORK, field)
    yield from _secondary_networks(pod, namespace)
    for field in beyond_baseline(pod):
        yield Need("privileged", "", field)


def _secondary_networks(pod: Fields, namespace: str) -> Iterator[Need]:
    for field, annotation, text in pod.annotations():
        if annotation not in _NETWORK_ANNOTATIONS or not text.strip():
            continue
        try:
            networks = _read_networks(text)
        except (ValueError, RecursionError):
            pod.malformed[field] = "must list networks as namespace/name, or as JSON objects with a name"
            continue
        for home, name in networks:
            # A network that is called `host` is not the host's.
            local = home in ("", namespace) and name != HOST_NETWORK
            yield Need("networks", name if local else f"{home or namespace}/{name}", field)


def _read_networks(text: str) -> list[tuple[str, str]]:
    if any(mark in text for mark in '[{"'):
        items = json.loads(text, object_pairs_hook=_folded)
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise ValueError("not a list of objects")
        networks = [(item.get("namespace", ""), item.get("name")) for item in items]
    else:
        places = (item.partition("@")[0].rpartition("/") for item in text.split(","))
        networks = [(home.strip(), name.strip()) for home, _, name in places]
    if not all(isinstance(home, str) and isinstance(name, str) and name for home, name in networks):
        raise ValueError("a network has no name")
    return networks


def _folded(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Go reads JSON keys in any case."""
    folded = {key.casefold(): value for key, value in pairs}
    if len(folded) != len(pairs):
        raise ValueError("a key is repeated")
    return folded
