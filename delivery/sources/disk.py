"""What can go wrong with the disk under --cache-dir. None of it is the source's fault, so all is retried."""

import errno
import os
from pathlib import Path

from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable

_NEARLY_NOTHING = 64 * 1024


class CacheDamaged(Retryable):
    """Whatever was read from the cache must be thrown away. Another try fetches it again."""


def cache_damaged() -> CacheDamaged:
    message = "files in --cache-dir were removed or changed while in use; keep other programs out of it"
    return CacheDamaged(Reason.RENDER_FAILED, message)


def disk_full() -> Retryable:
    message = "the disk that holds --cache-dir is full; give it more room, or lower the limit cache-bytes"
    return Retryable(Reason.RENDER_FAILED, message)


def disk_failure(error: OSError) -> Retryable:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return disk_full()
    cause = error.strerror or type(error).__name__
    return Retryable(Reason.RENDER_FAILED, f"files cannot be kept in --cache-dir: {cause}; check that folder")


def is_full(folder: Path) -> bool:
    """Git often says only that it could not write a file, so the file system is asked for the cause."""
    room = os.statvfs(folder)
    has_no_bytes = room.f_blocks > 0 and room.f_bavail * room.f_frsize < _NEARLY_NOTHING
    return has_no_bytes or (room.f_files > 0 and room.f_favail == 0)
