"""Find who signed a digest with cosign: under its `.sig` tag, or in a Sigstore bundle that refers to it.

The registry is not trusted. Only a payload that a key verifies, and that names the digest, counts.
"""

import base64
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, suppress
from typing import Any, NamedTuple

from forestay.api.keys.cosign import CosignKey
from forestay.api.keys.public_key import PublicKey
from forestay.api.locations import DIGEST
from forestay.api.signatures import Examined, Signer
from forestay.delivery.sources.oci.registry import Registry
from forestay.delivery.sources.web import parse_json
from forestay.kube.objects import dig

_SIGNATURE = "dev.cosignproject.cosign/signature"
_SIMPLE_SIGNING = "cosign container image signature"
_BUNDLE = "application/vnd.dev.sigstore.bundle"
_IN_TOTO = b"application/vnd.in-toto+json"
_SIGNING = "https://sigstore.dev/cosign/sign/v1"
_PREDICATE = "dev.sigstore.bundle.predicateType"
# Some registries list a referrer by the type of its configuration, or by none.
_MAY_HOLD_ONE = (_BUNDLE, "application/vnd.dev.cosign.artifact.sig", "application/vnd.oci.")
_MOST_SIGNATURES = 100


class _Claim(NamedTuple):
    message: bytes
    signature: bytes
    digests: list[str]
    """What the message vouches for."""


async def find_signers(registry: Registry, subject: str, digest: str, keys: Sequence[PublicKey]) -> Examined:
    left = [key for key in keys if isinstance(key, CosignKey)]
    if not left:
        return Examined(cause="only cosign can sign it, and the rule has no cosign key")
    signers: list[Signer] = []
    has_any, other_digest = False, None
    async with aclosing(_claims(registry, digest)) as claims:
        async for claim in claims:
            has_any = True
            for key in [*left]:
                if not (fingerprint := key.verify(claim.message, claim.signature)):
                    continue
                if digest in claim.digests:
                    signers.append(Signer(subject=subject, key=fingerprint))
                    left.remove(key)
                else:
                    other_digest = next(iter(claim.digests), "nothing")[:80]
            if not left:
                break
    if signers:
        return Examined(signers=signers)
    if other_digest:
        return Examined(cause=f"the signature that is stored for {digest} is one of {other_digest}")
    return Examined(
        cause=f"{digest} is signed, but by another key" if has_any else f"{digest} has no signature"
    )


async def _claims(registry: Registry, digest: str) -> AsyncGenerator[_Claim, None]:
    tag = digest.replace(":", "-")
    async for claim in _claims_in(registry, await registry.find_manifest(f"{tag}.sig")):
        yield claim
    referrers = await registry.referrers(digest)
    if not referrers:  # for a registry without that API, cosign keeps the list under a tag
        referrers = _items(await registry.find_manifest(tag), "manifests")
    for referrer in [*filter(_may_be_a_signature, referrers)][:_MOST_SIGNATURES]:
        async for claim in _claims_in(registry, await registry.find_manifest(str(dig(referrer, "digest")))):
            yield claim


def _may_be_a_signature(referrer: object) -> bool:
    kind, predicate = dig(referrer, "artifactType"), dig(referrer, "annotations", _PREDICATE)
    is_suitable = (not kind or str(kind).startswith(_MAY_HOLD_ONE)) and predicate in (None, _SIGNING)
    return is_suitable and bool(DIGEST.fullmatch(str(dig(referrer, "digest"))))


async def _claims_in(registry: Registry, manifest: object) -> AsyncIterator[_Claim]:
    blobs: dict[str, bytes] = {}  # the signatures of the older form share one payload
    for layer in _items(manifest, "layers")[::-1][:_MOST_SIGNATURES]:
        digest, signature = str(dig(layer, "digest")), dig(layer, "annotations", _SIGNATURE)
        if not (DIGEST.fullmatch(digest) and (signature or str(dig(layer, "mediaType")).startswith(_BUNDLE))):
            continue
        if digest not in blobs:
            blobs = {digest: await registry.small_blob(digest)}
        for claim in _simple(blobs[digest], signature) if signature else _bundled(blobs[digest]):
            yield claim


def _simple(payload: bytes, signature: object) -> list[_Claim]:
    critical = dig(parse_json(payload), "critical")
    if dig(critical, "type") != _SIMPLE_SIGNING:
        return []
    return [_Claim(payload, _decoded(signature), [str(dig(critical, "image", "docker-manifest-digest"))])]


def _bundled(bundle: bytes) -> list[_Claim]:
    """An attestation comes in the same envelope. It may be a failed scan, so it is no signature."""
    envelope = dig(parse_json(bundle), "dsseEnvelope")
    payload = _decoded(dig(envelope, "payload"))
    if dig(statement := parse_json(payload), "predicateType") != _SIGNING:
        return []
    digests = [f"sha256:{dig(each, 'digest', 'sha256')}" for each in _items(statement, "subject")]
    message = b"DSSEv1 %d %s %d %s" % (len(_IN_TOTO), _IN_TOTO, len(payload), payload)
    # Sigstore allows one signature in a bundle.
    return [
        _Claim(message, _decoded(dig(each, "sig")), digests) for each in _items(envelope, "signatures")[:1]
    ]


def _items(document: object, field: str) -> list[Any]:
    return found if isinstance(found := dig(document, field), list) else []


def _decoded(text: object) -> bytes:
    with suppress(ValueError):
        return base64.b64decode(text) if isinstance(text, str) else b""
    return b""
