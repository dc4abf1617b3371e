"""The objects that the cluster is known to have: those of -f, and those that the repository renders."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress

from forestay.api.model import Json
from forestay.cli.check.built_in import KUBERNETES_VERSION
from forestay.cli.check.stand_in import CannotTell, StandIn
from forestay.cli.client.input_files import Given
from forestay.cli.importing.flux_sources import SourceKey, is_source
from forestay.kube.objects import dig

_SEALED = ("**SOPS**", base64.b64encode(b"**SOPS**").decode(), "ENC[")
_ARGO_SECRET = "argocd.argoproj.io/secret-type"


def is_sealed(body: Json) -> bool:
    """Whether it holds ciphertext, or the mask that `flux build` puts in its place."""
    holds_data = body["kind"] == "Secret" or "sops" in body
    return holds_data and ("sops" in body or any(sign in str(body) for sign in _SEALED))


class Known:
    def __init__(self, live: Iterable[Given], *, tracks_digests: bool, confines_tenants: bool) -> None:
        self.tracks_digests = tracks_digests
        self.confines_tenants = confines_tenants
        self._live = {_key(each): each for each in live}
        self._all = dict(self._live)

    def add(self, given: Given) -> None:
        """What the cluster has is the better witness of data, and the repository of a spec."""
        if is_sealed(given.body) or (given.kind[0] == "" and _key(given) in self._live):
            return
        self._all[_key(given)] = self.with_status(given)

    def in_cluster(self, given: Given) -> Given | None:
        return self._live.get(_key(given))

    def with_status(self, given: Given) -> Given:
        live = self.in_cluster(given)
        status = live.body.get("status") if live else None
        return Given(given.place, given.body | {"status": status}) if status else given

    def of_kind(self, *kinds: tuple[str, str]) -> list[Given]:
        return [each for each in self._all.values() if each.kind in kinds]

    @property
    def sources(self) -> dict[SourceKey, Given]:
        return {(key[0][1], *key[1:]): each for key, each in self._all.items() if is_source(each)}

    def data(self, kind: str, namespace: str, name: str) -> dict[str, bytes] | None:
        found = self._all.get((("", kind), namespace, name))
        return data_in(found) if found else None

    def texts(self, kind: str, namespace: str, name: str) -> dict[str, str] | None:
        data = self.data(kind, namespace, name)
        return None if data is None else {key: text.decode(errors="replace") for key, text in data.items()}

    def argo_secrets(self, purpose: str) -> Iterator[tuple[Given, dict[str, str]]]:
        """The Secrets by which Argo CD knows a `cluster` or a `repository`."""
        for each in self.of_kind(("", "Secret")):
            if dig(each.body, "metadata", "labels", _ARGO_SECRET) == purpose:
                yield each, self.texts("Secret", each.namespace("default"), each.name) or {}


def data_in(given: Given) -> dict[str, bytes] | None:
    """That of a Secret or ConfigMap, or None if it is malformed."""
    namespace = given.namespace("default")
    with suppress(CannotTell):
        holder = StandIn([given], namespace, None, KUBERNETES_VERSION)
        return holder.data_of("Secret" if given.kind[1] == "Secret" else "ConfigMap", namespace, given.name)
    return None


def _key(given: Given) -> tuple[tuple[str, str], str, str]:
    return given.kind, given.namespace("default"), given.name


def placed(body: Json, namespace: str, place: str) -> Given:
    """With the namespace that it gets if it names none."""
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    return Given(place, body | {"metadata": metadata | {"namespace": metadata.get("namespace") or namespace}})
