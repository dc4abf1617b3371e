"""Publish Acme to the local cluster, and print the path of its catalog."""

from pathlib import Path
from typing import Annotated

import typer

from examples.platform.release import publish
from forestay.dev.choices import DriverName
from forestay.dev.cluster import LocalCluster
from forestay.dev.directory import default_path
from forestay.install.errors import InstallError


def main(path: Annotated[Path | None, typer.Option("--dir", help="The cluster's folder.")] = None) -> None:
    """Publish Acme's images and charts to the local cluster, and print the path of its catalog."""
    try:
        site = LocalCluster(path or default_path()).site
        if site.settings.driver is DriverName.CONTROL_PLANE:
            raise InstallError("Acme needs pods: use the node driver, as root, or kind.")
        typer.echo(publish(site))
    except (InstallError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


typer.run(main)
