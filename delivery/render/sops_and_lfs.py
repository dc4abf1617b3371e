"""Find SOPS ciphertext and Git LFS pointers, which stand in for content that Forestay cannot get.

The cluster would take either for the content itself, and a password would become its own ciphertext. They are
looked for in each rendered object, because every route ends there, and a file that no template reads does not
get there. Helm's values are checked as well, since a template may hash them beyond recognition.
"""

import base64
import re
from collections.abc import Iterator
from typing import Any

from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled
from forestay.delivery.sources import lfs
from forestay.delivery.sources.paths import printable
from forestay.kube.objects import dig

_CIPHERTEXT_START = b"ENC[AES256_GCM,data:"
_CIPHERTEXT = re.compile(re.escape(_CIPHERTEXT_START) + rb"[\w+/=]*,iv:[\w+/=]+,tag:[\w+/=]+,type:\w+\]")
_SOPS_CURE = (
    "With source.decryption, Forestay decrypts whole manifests, patches, generators' files and values files; "
    "keep any other value in a Secret"
)
_BASE64_RUN = re.compile(rb"[A-Za-z0-9+/]{60,}")
# A Secret's data is in base64, and it may hold a file that has base64 in it.
_BASE64_LAYERS = 2


def _in_base64(text: bytes) -> Iterator[bytes]:
    """How `text` appears inside a longer text in base64, at each of the three alignments."""
    for skipped in range(3):
        yield base64.b64encode(text[skipped:][: (len(text) - skipped) // 3 * 3])


def _signs() -> list[bytes]:
    signs = layer = [_CIPHERTEXT_START, lfs.POINTER_START]
    for _ in range(_BASE64_LAYERS):
        layer = [form for text in layer for form in _in_base64(text)]
        signs = signs + layer
    return signs


_SIGNS = _signs()


def has_ciphertext(data: bytes) -> bool:
    return bool(_CIPHERTEXT.search(data))


def encrypted(name: str) -> Stalled:
    return Stalled(Reason.SOURCE_REFUSED, f"{printable(name)} is encrypted with SOPS. {_SOPS_CURE}")


def is_sops_document(value: Any) -> bool:
    return has_ciphertext(str(dig(value, "sops", "mac")).encode(errors="replace"))


def stays_encrypted(body: Any) -> bool:
    """Whether an operator decrypts the object in the cluster, so that the ciphertext is its content."""
    switch = dig(body, "metadata", "annotations", "kustomize.toolkit.fluxcd.io/decrypt")
    return str(dig(body, "kind")).endswith("SopsSecret") or str(switch).lower() == "disabled"


def refuse_sops_document(value: Any, name: str) -> None:
    if is_sops_document(value):
        raise encrypted(name)


def encrypted_values(values: dict[str, Any]) -> set[str]:
    """The encrypted values of a document that SOPS wrote, apart from those under its `sops` key."""
    if not is_sops_document(values):
        return set()
    strings = _strings({key: value for key, value in values.items() if key != "sops"})
    return {text for _, text in strings if has_ciphertext(text.encode(errors="replace"))}


def stand_in_problem(body: Any, as_json: bytes) -> str | None:
    """Why the object must not be applied. Looking at its JSON first keeps the usual case quick."""
    if not has_a_sign(as_json):
        return None
    is_decrypted_later = stays_encrypted(body)
    for field, text in _strings(body):
        for data in _decodings(text.encode(errors="replace"), _BASE64_LAYERS):
            if has_ciphertext(data) and not is_decrypted_later:
                return f"{field[:200]} holds SOPS ciphertext. {_SOPS_CURE}"
            if lfs.POINTER.search(data):
                return f"{field[:200]} holds a Git LFS pointer. {lfs.CURE}"
    return None


def _strings(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _strings(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _strings(item, f"{path}.{key}" if path else key)


def _decodings(data: bytes, layers: int) -> Iterator[bytes]:
    yield data
    for run in _BASE64_RUN.findall(data.replace(b"\n", b"")) if layers else ():
        for start in range(4):  # a word on the line before may have joined the run
            decoded = base64.b64decode(run[start:] + b"A" * (-len(run[start:]) % 4))
            if has_a_sign(decoded):
                yield from _decodings(decoded, layers - 1)


def has_a_sign(data: bytes) -> bool:
    """A quick test that never misses ciphertext or a pointer, in base64 or not, but may be a false alarm."""
    unwrapped = data.replace(b"\\n", b"").replace(b"\n", b"")  # Kustomize breaks base64 into lines
    return any(sign in unwrapped for sign in _SIGNS)
