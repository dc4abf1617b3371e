"""What an app set may know of a Cluster."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class ClusterFacts:
    name: str
    labels: Mapping[str, str]
    variables: Mapping[str, str]
