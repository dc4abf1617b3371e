"""What an app set may know of a Cluster."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class ClusterFacts:
    name: str
    labels: Mapping[str, str]
    variables: Mapping[str, str]
    is_granted: bool = True
    """False for one that the running set was made from, and whose grant has been withdrawn since."""
