"""Git LFS commits a short pointer in place of a file. Forestay refuses to read one as the file."""

import re

from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled
from forestay.delivery.sources.paths import printable

POINTER_START = b"version https://git-lfs.github.com/spec/v1"
POINTER = re.compile(re.escape(POINTER_START) + rb"\s+(ext-\S+ \S+\s+)*oid sha256:[0-9a-f]{64}\s+size [0-9]+")
LONGEST_POINTER = 1024
CURE = "Forestay does not fetch from Git LFS; run `git lfs untrack` for the file, and commit its content"


def refuse_pointer(data: bytes, name: str) -> None:
    if POINTER.match(data):
        raise Stalled(Reason.SOURCE_REFUSED, f"{printable(name)} is a Git LFS pointer. {CURE}")
