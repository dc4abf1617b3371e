"""Names for hooks that have only a `generateName`.

A render gives such a hook a placeholder, under which it is judged, ordered and shown. Each revision fills
that in with a name of its own. The cluster's random one could be lost in a crash, and the hook run twice.
"""

import hashlib
import re
from collections import Counter

from forestay.api.hook_phases import phases_of
from forestay.api.plain_json import Json
from forestay.kube.objects import dig

_BLANK = "xxxxx"
_LAST_BLANK = re.compile(rf"(.*){_BLANK}\d*")
_LONGEST_PREFIX = 55  # a Job's name must fit in a label


class Placeholders:
    """Several hooks of one render may have the same `generateName`, so those after the first are numbered."""

    def __init__(self) -> None:
        self._given: Counter[tuple[str, str]] = Counter()

    def name(self, body: Json) -> bool:
        """Give a nameless hook its placeholder, and return whether it is one."""
        prefix = dig(body, "metadata", "generateName")
        if (
            not (prefix and isinstance(prefix, str))
            or body["metadata"].get("name")
            or phases_of(body) is None
        ):
            return False
        key = str(body.get("kind")), prefix[:_LONGEST_PREFIX]
        self._given[key] += 1
        body["metadata"]["name"] = f"{key[1]}{_BLANK}{self._given[key] if self._given[key] > 1 else ''}"
        return True


def name_for_run(body: Json, revision: int, salt: str) -> str | None:
    """None if the hook has a name of its own. A name prefix or suffix from Kustomize stays."""
    name = body["metadata"]["name"]
    if not (body["metadata"].get("generateName") and (match := _LAST_BLANK.match(name))):
        return None
    token = hashlib.blake2b(f"{name} {revision}".encode(), key=salt.encode(), digest_size=4).hexdigest()
    return f"{match[1]}{token}{name[match.end() :]}"
