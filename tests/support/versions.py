"""The version of Kubernetes that the tests' clusters run."""

import os

from forestay.install.tools import DEFAULT_KUBERNETES
from tests.support.prerequisites import skip_as_unobtainable

KUBERNETES = os.environ.get("FORESTAY_TEST_KUBERNETES") or DEFAULT_KUBERNETES


def is_at_least(version):
    return int(KUBERNETES.partition(".")[2]) >= int(version.partition(".")[2])


def skip_before(version, feature):
    __tracebackhide__ = True
    if not is_at_least(version):
        skip_as_unobtainable(f"{feature}, which needs Kubernetes {version}, and this is {KUBERNETES}")
