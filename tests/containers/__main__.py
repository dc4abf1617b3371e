"""`python -m tests.containers COMMAND...` runs a command on what looks like a machine with Podman.

It has the images that kind needs, and no network, so what the command downloads must be in the cache.
"""

import sys

from tests.containers.stand_ins import podman_for_kind

with podman_for_kind() as podman:
    sys.exit(podman.session(*sys.argv[1:]).returncode)
