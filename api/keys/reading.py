"""From the text in a Policy to keys. A message never quotes it, since it may be a private key by mistake."""

import re
from functools import lru_cache

from forestay.api.keys import ssh
from forestay.api.keys.cosign import CosignKey
from forestay.api.keys.public_key import PublicKey

_BLOCK = re.compile(r"-{4,5} ?BEGIN ([A-Z0-9 ]+?) ?-{4,5}(.*?)-{4,5} ?END \1 ?-{4,5}", re.DOTALL)
_PRIVATE = re.compile(r"BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File")
_SSH2_HEADER = re.compile(r"^\s*[\w-]+:(.*\\\s*\n)*.*$", re.MULTILINE)
_EXPECTED = (
    "must be a public key as text: the content of cosign.pub or of an SSH .pub file, "
    "or what `gpg --armor --export` prints"
)


@lru_cache(maxsize=1024)
def read_keys(text: str) -> tuple[PublicKey, ...]:
    """Every key in the text. Raises ValueError if it has none, or has anything else but comments."""
    if _PRIVATE.search(text):
        raise ValueError("must be a public key, and this is a private one")
    text = text.removeprefix("\ufeff").replace("\xa0", " ")
    if "BEGIN " in text:  # as copied out of JSON
        text = text.replace("\\r", "").replace("\\n", "\n")
    keys = [key for label, body in _BLOCK.findall(text) for key in _in_block(label, body)]
    for line in map(str.strip, _BLOCK.sub("\n", text).splitlines()):
        if line and not line.startswith("#"):
            keys.append(_in_line(line))
    if not keys:
        raise ValueError(_EXPECTED)
    return tuple(keys)


def _in_block(label: str, body: str) -> list[PublicKey]:
    if label in ("PUBLIC KEY", "RSA PUBLIC KEY"):
        return [CosignKey(body)]
    if label == "PGP PUBLIC KEY BLOCK":
        from forestay.api.keys import openpgp  # Sequoia is large, and most processes never need it

        return openpgp.read_block(body)
    if label == "SSH2 PUBLIC KEY":
        return [ssh.SshKey(_SSH2_HEADER.sub("", body))]
    raise ValueError(f"{_EXPECTED}, and this is a {label}")


def _in_line(line: str) -> PublicKey:
    if not (found := ssh.LINE.fullmatch(line)):
        has_no_end = "BEGIN " in line
        raise ValueError(
            "must be a whole public key, but its END line is missing" if has_no_end else _EXPECTED
        )
    if ssh.LINE.fullmatch(found["comment"]):
        raise ValueError("must have each SSH key on a line of its own; in YAML, start the text with |")
    return ssh.SshKey(found["key"], found["comment"], found["before"])
