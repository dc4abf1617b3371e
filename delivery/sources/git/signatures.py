"""Find who signed a commit or a tag, from the object as `git cat-file` prints it. See gitformat-signature."""

import re
from collections.abc import Sequence

from forestay.api.keys import openpgp, ssh
from forestay.api.keys.cosign import CosignKey
from forestay.api.keys.public_key import PublicKey
from forestay.api.signatures import Examined, Signer

_HEADER = re.compile(rb"^(gpgsig(?:-sha256)?) (.*\n(?: .*\n)*)", re.MULTILINE)
_START = re.compile(rb"^-----BEGIN (?:PGP SIGNATURE|SSH SIGNATURE|SIGNED MESSAGE)-----", re.MULTILINE)


def examine_commit(url: str, commit: str, data: bytes, keys: Sequence[PublicKey]) -> Examined:
    head, gap, message = data.partition(b"\n\n")
    head += gap[:1]
    name = b"gpgsig-sha256" if len(commit) == 64 else b"gpgsig"
    signature = b"".join(value for each, value in _HEADER.findall(head) if each == name)
    signed = _HEADER.sub(b"", head) + gap[1:] + message
    return _examine(url, "the commit", signed, signature.replace(b"\n ", b"\n"), keys)


def examine_tag(url: str, commit: str, tag: str, data: bytes, keys: Sequence[PublicKey]) -> Examined:
    """The name inside must agree, or whoever can push could pass an old signed release off as a new one."""
    if not data.startswith(f"object {commit}\ntype commit\ntag {tag}\n".encode()):
        return Examined(cause=f"the tag {tag} was made for another name or commit")
    at = max((found.start() for found in _START.finditer(data)), default=len(data))
    return _examine(url, f"the tag {tag}", data[:at], data[at:], keys)


def _examine(url: str, what: str, signed: bytes, signature: bytes, keys: Sequence[PublicKey]) -> Examined:
    if not signature:
        return Examined(cause=f"{what} has no signature")
    keys = [key for key in keys if not isinstance(key, CosignKey)]
    signers = [
        Signer(subject=url, key=fingerprint, name=key.name or None)
        for key in keys
        if (fingerprint := key.verify(signed, signature))
    ]
    if signers:
        return Examined(signers=signers)
    if not (claimed := ssh.claimed_signer(signature) or openpgp.claimed_signer(signature)):
        return Examined(cause=f"{what} has a signature that is neither SSH nor OpenPGP")
    if any(claimed in key.fingerprints for key in keys):
        return Examined(cause=f"{what} has a signature that names the key {claimed}, but is not valid")
    return Examined(cause=f"{what} is signed by {claimed}, which the rule does not list")
