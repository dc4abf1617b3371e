"""The kinds that Forestay serves. A test fails if one in api/ is left out."""

from forestay.api.application import APPLICATION
from forestay.api.cluster import CLUSTER
from forestay.api.model import Kind
from forestay.api.module import MODULE, MODULE_PATCH
from forestay.api.platform import PLATFORM
from forestay.api.policy import POLICY
from forestay.api.sync import SYNC


def all_kinds() -> list[Kind]:
    return [APPLICATION, CLUSTER, MODULE, MODULE_PATCH, PLATFORM, POLICY, SYNC]
