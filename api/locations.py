"""The grammar of revisions and paths in a source.

It is narrower than what Git accepts. Whatever passes has one meaning, and cannot be taken for an option.
"""

import posixpath
import re

_REVISION = re.compile(r"(?!.*\.\.|.*@\{)\w[^\x00-\x20\x7f~^:?*\[\\]*")
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
OCI_TAG = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}")


def check_revision(revision: str) -> None:
    if len(revision) > 255 or not (_REVISION.fullmatch(revision) or DIGEST.fullmatch(revision)):
        raise ValueError("must be a branch, tag, commit hash or digest that starts with a letter or digit")


def check_path(path: str) -> None:
    if not path or len(path) > 1024 or re.search(r"[\x00-\x1f\\]", path):
        raise ValueError("must be a path of 1 to 1024 characters, with '/' between folders")
    if path.startswith("/") or posixpath.normpath(path).split("/")[0] == "..":
        raise ValueError("must stay inside the repository: start at its root, without a leading '/'")
