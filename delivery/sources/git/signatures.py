"""Find who signed a commit or a tag, from the object as `git cat-file` prints it. See gitformat-signature.

`ssh-keygen` and `gpgv` say which key made a signature. Whether that key counts today is judged elsewhere.
They make no connection, but run as git does: a renderer's confinement would hide /etc/passwd from the first,
and libraries outside /usr from both.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from forestay.api.keys.public_key import PublicKey
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.signatures import Examined, Signer
from forestay.delivery.failures import Retryable
from forestay.delivery.sources.programs import run_online, summary, time_limit

_HEADER = re.compile(rb"^(gpgsig(?:-sha256)?) (.*\n(?: .*\n)*)", re.MULTILINE)
_START = re.compile(rb"^-----BEGIN (?:PGP SIGNATURE|SSH SIGNATURE|SIGNED MESSAGE)-----", re.MULTILINE)
_GOOD_SSH = re.compile(rb'Good "git" signature with \S+ key (SHA256:\S+)\n')
_GPG_STATUS = re.compile(r"^\[GNUPG:\] (\w+) ?(.*)$", re.MULTILINE)
# Each signature gets one of these. The first three differ only in what gpgv thinks of the key's validity.
_GPG_MADE_BY_KEY = ("GOODSIG", "EXPKEYSIG", "REVKEYSIG")
_GPG_RESULTS = (*_GPG_MADE_BY_KEY, "EXPSIG", "BADSIG", "ERRSIG")
_WEAK_HASH_IDS = ("1", "2", "3")  # MD5, SHA-1 and RIPEMD-160


class Signed(NamedTuple):
    what: str
    """As a message names it, such as `the commit`."""
    message: bytes
    signature: bytes


class _Maker(NamedTuple):
    fingerprint: str = ""
    problem: str = ""
    """Why the signature proves nothing. The fingerprint is then only what it claims."""


def signed_commit(commit: str, data: bytes) -> Signed:
    head, gap, message = data.partition(b"\n\n")
    head += gap[:1]
    name = b"gpgsig-sha256" if len(commit) == 64 else b"gpgsig"
    signature = b"".join(value for each, value in _HEADER.findall(head) if each == name)
    return Signed("the commit", _HEADER.sub(b"", head) + gap[1:] + message, signature.replace(b"\n ", b"\n"))


def signed_tag(commit: str, tag: str, data: bytes) -> Signed | None:
    """None unless the name inside agrees, or whoever can push could pass an old release off as a new one."""
    if not data.startswith(f"object {commit}\ntype commit\ntag {tag}\n".encode()):
        return None
    at = max((found.start() for found in _START.finditer(data)), default=len(data))
    return Signed(f"the tag {tag}", data[:at], data[at:])


async def examine(
    url: str, signed: Signed, keys: Sequence[PublicKey], folder: Path, limits: Limits
) -> Examined:
    """`folder` is an empty one, for the programs' files."""
    what, signature = signed.what, signed.signature
    if not signature:
        return Examined(cause=f"{what} has no signature")
    (folder / "signature").write_bytes(signature)
    async with time_limit(limits):
        if signature.startswith(b"-----BEGIN SSH SIGNATURE-----"):
            maker = await _ask_ssh_keygen(signed.message, folder, limits)
        elif signature.startswith(b"-----BEGIN PGP SIGNATURE-----"):
            maker = await _ask_gpgv(signed.message, keys, folder, limits)
        else:
            return Examined(cause=f"{what} has a signature that is neither SSH nor OpenPGP")
    key = next((each for each in keys if maker.fingerprint in each.fingerprints), None)
    if maker.fingerprint and not key:
        return Examined(cause=f"{what} is signed by {maker.fingerprint}, which the rule does not list")
    if maker.problem or not key:
        return Examined(cause=f"{what} has a signature that is not valid: {maker.problem}")
    return Examined(signers=[Signer(subject=url, key=maker.fingerprint, name=key.name or None)])


async def _ask_ssh_keygen(message: bytes, folder: Path, limits: Limits) -> _Maker:
    """An SSH signature holds its public key, so one run finds the signer among any number of keys."""
    command = ["ssh-keygen", "-Y", "check-novalidate", "-n", "git", "-s", "signature"]
    outcome = await run_online(command, folder, limits, {}, message)
    if outcome.errors.startswith("No user exists"):
        raise Retryable(Reason.RENDER_FAILED, "ssh-keygen needs an entry for this user in /etc/passwd")
    if not outcome.code and (good := _GOOD_SSH.fullmatch(outcome.output)):
        return _Maker(good[1].decode())
    return _Maker(problem=f"ssh-keygen says: {summary(outcome.errors, 200)}")


async def _ask_gpgv(message: bytes, keys: Sequence[PublicKey], folder: Path, limits: Limits) -> _Maker:
    """See doc/DETAILS in GnuPG. The exit code is no use, since a key's expiry changes it too."""
    (keyring := folder / "keys.gpg").write_bytes(b"".join(key.keyring for key in keys))
    command = ["gpgv", f"--homedir={folder}", f"--keyring={keyring}", "--status-fd=1", "signature", "-"]
    outcome = await run_online(command, folder, limits, {}, message)
    lines = _GPG_STATUS.findall(outcome.output.decode(errors="replace"))
    status = {word: rest.split() for word, rest in lines}
    results = [word for word, _ in lines if word in _GPG_RESULTS]
    if len(results) > 1 or "PLAINTEXT" in status:
        return _Maker(problem="it must be a single detached one, as Git makes")
    if results and results[0] in _GPG_MADE_BY_KEY and (valid := status.get("VALIDSIG")):
        return _Maker(valid[0], "its hash is SHA-1 or weaker" if valid[7] in _WEAK_HASH_IDS else "")
    claimed = ""
    if "NO_PUBKEY" in status and (error := status.get("ERRSIG")):
        claimed = error[6] if error[6:] and error[6] != "-" else error[0]
    last_line = outcome.errors.strip().rpartition("\n")[2]
    return _Maker(claimed, summary(last_line, 200) or "gpgv gave no reason")
