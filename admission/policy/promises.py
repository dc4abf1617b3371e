"""The Secrets and claims that a controller will make for an object of the render.

Such a name counts as the render's own, unless someone else's object already has it. Then the controller would
overwrite that object or hand it to the render's pods, so the name needs an entry in `allow`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from forestay.admission.policy.custom_fields import Role, custom_fields, path_of
from forestay.admission.policy.fields import Fields
from forestay.admission.policy.named_objects import named_by, named_by_text
from forestay.api.model import Json
from forestay.api.references import KindReferences
from forestay.kube.objects import ObjectRef, annotation, dig

CLAIM = ("", "PersistentVolumeClaim")
_EXTERNAL_SECRET = ("external-secrets.io", "ExternalSecret")
_ISSUERS = ("cert-manager.io/issuer", "cert-manager.io/cluster-issuer")
_SERVING_SECRETS = [f"service.{stage}.openshift.io/serving-cert-secret-name" for stage in ("beta", "alpha")]
_TLS_SECRETS = {
    ("networking.k8s.io", "Ingress"): "spec.tls[].secretName",
    ("gateway.networking.k8s.io", "Gateway"): "spec.listeners[].tls.certificateRefs[].name",
}


class Promise(NamedTuple):
    target: ObjectRef
    """A Secret, or a StatefulSet's claims without the `-<number>` that ends each one's name."""
    maker: ObjectRef
    field: str
    is_created: bool = True
    """False if the maker only writes into a Secret that something else must create."""
    certificate: str = ""
    """The name of the cert-manager Certificate that writes the Secret."""
    labels: Mapping[str, object] | None = None
    """The labels that a StatefulSet gives to each claim that it makes."""


class Names(NamedTuple):
    """What a render promises, and the live objects of others that have such a name."""

    promised: Sequence[Promise] = ()
    taken: frozenset[ObjectRef] = frozenset()

    def own(self, refs: Iterable[ObjectRef]) -> set[ObjectRef]:
        made = {each.target for each in self.promised if each.is_created}
        return {ref for ref in refs if promised_as(ref) in made} - self.taken


def promised_as(ref: ObjectRef) -> ObjectRef | None:
    """The `target` of the promises that would cover an object."""
    if ref.group_kind != CLAIM:
        return ref
    stem, _, number = ref.name.rpartition("-")
    return ref._replace(name=stem) if number.isdecimal() else None


def promises(
    body: Json, ref: ObjectRef, namespace: str, references: Sequence[KindReferences] = ()
) -> Iterator[Promise]:
    """`namespace` is the object's own, or for a cluster-scoped one the destination."""
    if ref.group_kind == ("apps", "StatefulSet"):
        labels = dig(body, "spec", "selector", "matchLabels")
        for field, name in Fields(body).find("spec.volumeClaimTemplates[].metadata.name", str):
            claims = ObjectRef(*CLAIM, namespace, f"{name}-{ref.name}")
            yield Promise(claims, ref, field, labels=labels if isinstance(labels, dict) else None)
    if ref.group_kind in _TLS_SECRETS and _asks_for_certificates(body):
        for field, name in Fields(body).find(_TLS_SECRETS[ref.group_kind], str):
            if secret := named_by_text(name, "Secret", namespace):
                yield Promise(secret, ref, field, certificate=name)
    for name in _SERVING_SECRETS if ref.group_kind == ("", "Service") else ():
        if secret := named_by_text(annotation(body, name), "Secret", namespace):
            yield Promise(secret, ref, f"metadata.annotations[{name}]")
    is_created = True
    if ref.group_kind == _EXTERNAL_SECRET:
        is_created = dig(body, "spec", "target", "creationPolicy") not in ("Merge", "None")
        if not dig(body, "spec", "target", "name"):
            yield Promise(ObjectRef("", "Secret", namespace, ref.name), ref, "metadata.name", is_created)
    certificate = ref.name if ref.group_kind == ("cert-manager.io", "Certificate") else ""
    for each in custom_fields(body, references):
        if each.role is Role.MADE_SECRET and (secret := named_by(each, "Secret", namespace)):
            yield Promise(secret, ref, path_of(each.place), is_created, certificate)


def _asks_for_certificates(body: Json) -> bool:
    is_acme = annotation(body, "kubernetes.io/tls-acme") == "true"
    return is_acme or any(annotation(body, name) for name in _ISSUERS)
