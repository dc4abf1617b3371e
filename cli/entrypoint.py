"""The command as the image runs it: as a container's first process.

The kernel drops a signal for which that process has no handler, and the kubelet sends SIGTERM only once. A
pod that was deleted while Python still imported its modules would run on until its grace period ended. So
nothing more is imported until there is a handler. A server replaces it once it has something to finish.
"""

import os
import signal


def main() -> None:
    # Not sys.exit, since an exception that is raised in the midst of an import may be swallowed.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    from forestay.cli import main as commands

    commands.main()
