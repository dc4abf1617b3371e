"""One entry of a Policy's `signatures`, and whether what was found meets it."""

from collections.abc import Iterable
from datetime import UTC, datetime

from forestay.api.images import image_pattern
from forestay.api.keys.public_key import PublicKey
from forestay.api.keys.reading import read_keys
from forestay.api.patterns import any_matches
from forestay.api.repository_names import common_name, loosely
from forestay.api.signatures import Examined, SignatureRule, Signer
from forestay.api.urls import normalise_url, url_pattern


class RequiredSigners:
    def __init__(self, rule: SignatureRule) -> None:
        self.keys = [key for text in rule.keys for key in read_keys(text)]
        self._images = [*map(image_pattern, rule.images or ())]
        self._sources = [name for each in rule.sources or () for name in _spellings(url_pattern(each))]
        self._by_fingerprint: dict[str, list[PublicKey]] = {}
        for key in self.keys:  # a key may be listed as it was before a renewal, and after
            for fingerprint in key.fingerprints:
                self._by_fingerprint.setdefault(fingerprint, []).append(key)

    def covers_image(self, names: Iterable[str]) -> bool:
        return any(any_matches(self._images, name) for name in names)

    def covers_source(self, url: str) -> bool:
        """A source that does not match needs no signature, so another way to write its URL must match too."""
        try:
            return any(any_matches(self._sources, name) for name in _spellings(normalise_url(url)))
        except ValueError:
            return bool(self._sources)

    def problem(self, found: Examined) -> str | None:
        """Why none of the keys counts as having signed, or None if one does."""
        objection = None
        for signer in found.signers:
            copies = self._by_fingerprint.get(signer.key, ())
            if any(key.is_revoked(signer.key) for key in copies):  # an older export does not undo that
                objection = f"it is signed by {_described(signer)}, which was revoked"
                continue
            for key in copies:
                if not (why := key.objection(signer.key, datetime.now(UTC))):
                    return None
                objection = f"it is signed by {_described(signer)}, which {why}"
        if objection or not found.signers:
            return objection or found.cause or "its signatures were not looked at when it was stored"
        return f"it is signed by {', '.join(map(_described, found.signers))}, which the rule does not list"


def keys_of(rules: Iterable[RequiredSigners]) -> list[PublicKey]:
    return list(dict.fromkeys(key for rule in rules for key in rule.keys))


def _described(signer: Signer) -> str:
    return f"{signer.name} ({signer.key})" if signer.name else signer.key


def _spellings(url: str) -> set[str]:
    """A normal URL or pattern without its scheme, port and case, and as its host's other protocol has it."""
    scheme, _, address = url.rpartition("://")
    if not scheme:  # the pattern that matches everything
        return {"**"}
    kind = "registry" if scheme == "oci" else "server"
    return {f"{kind}/{loosely(each).removesuffix('.git')}" for each in (address, common_name(address))}
