"""What every part of one cluster is built from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from forestay.dev.credentials import Credentials
from forestay.dev.daemons import Daemons
from forestay.dev.directory import Directory
from forestay.dev.https import Endpoint
from forestay.dev.settings import Settings


@dataclass(frozen=True)
class Site:
    directory: Directory
    settings: Settings
    credentials: Credentials
    daemons: Daemons
    tools: Path
    report: Callable[[str], None]

    @cached_property
    def api(self) -> Endpoint:
        """kube-apiserver, as the administrator."""
        authority = self.credentials.authority("cluster")
        return Endpoint(self.settings.api_port, authority, self.credentials.identity("admin"))

    def announce(self, what: str, *daemons: str) -> None:
        """Report that `what` is being started, unless its daemons are running already."""
        if not all(map(self.daemons.process, daemons)):
            self.report(f"Starting {what}")


def flags(values: dict[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]
