"""`forestay dev`. The cluster's code is imported only when a command runs, so that --help is instant."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forestay.dev.choices import MOST_NODES, Behaviour, DriverName, Shape
from forestay.dev.directory import default_path
from forestay.dev.interrupts import interrupted_once
from forestay.install.errors import InstallError

if TYPE_CHECKING:
    from forestay.dev.cluster import LocalCluster

app = typer.Typer(help="Run Forestay in a Kubernetes cluster on this machine.", no_args_is_help=True)

_Dir = Annotated[
    Path | None,
    typer.Option(
        "--dir",
        metavar="DIR",
        help="The cluster's folder. Each cluster needs its own.",
        show_default="~/.local/state/forestay/dev",
    ),
]
_Driver = Annotated[
    DriverName,
    typer.Option(
        help="node needs root on Linux. kind needs Docker or Podman. control-plane needs neither, and runs "
        "no pods. auto takes the first of these that works."
    ),
]
_InCluster = Annotated[
    bool, typer.Option("--in-cluster", help="Run Forestay in pods, as `forestay install` does.")
]
_Nodes = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help=f"How many nodes, up to {MOST_NODES}. More than one needs the node or kind driver.",
        show_default="1",
    ),
]
_Kubernetes = Annotated[
    str | None,
    typer.Option(
        metavar="VERSION", help="The version of Kubernetes, from 1.30 to 1.34.", show_default="1.34"
    ),
]


@app.command()
def up(
    path: _Dir = None,
    driver: _Driver = DriverName.AUTO,
    in_cluster: _InCluster = False,
    nodes: _Nodes = None,
    kubernetes: _Kubernetes = None,
) -> None:
    """Start Kubernetes, etcd and Forestay, or whichever of them has stopped."""
    with _cluster(path) as cluster:
        cluster.up(driver, in_cluster, Shape(nodes, kubernetes))
        directory, runs_pods = cluster.directory, cluster.driver.runs_pods
        typer.echo(f"Forestay is ready, with the {cluster.site.settings.driver} driver.")
    if not runs_pods:
        typer.echo(
            "Pods will not run: they stay Pending. To run them takes root on Linux, or Docker or Podman."
        )
    option = f" --dir {shlex.quote(str(directory.path))}" if path else ""
    logs = f"Logs are in {directory.logs}"
    if cluster.site.settings.in_cluster:
        logs += ", and Forestay's in its pods, in the namespace forestay-system"
    typer.echo(
        f"\n  export KUBECONFIG={shlex.quote(str(directory.kubeconfig))}"
        f'\n  export PATH={shlex.quote(str(directory.bin))}:"$PATH"'
        f"\n\n{logs}. To stop: forestay dev down{option}"
    )


@app.command()
def down(path: _Dir = None) -> None:
    """Stop the cluster and delete its data. The logs stay."""
    with _cluster(path) as cluster:
        if cluster.down():
            typer.echo(f"The cluster in {cluster.directory.path} is down.")
        else:
            typer.echo(f"There is no cluster in {cluster.directory.path}.")


@app.command()
def image(
    name: Annotated[str, typer.Argument(metavar="NAME:TAG", help="Such as web:1.")],
    behaviour: Annotated[Behaviour, typer.Argument(help="What its web server, on port 8080, does.")],
    path: _Dir = None,
) -> None:
    """Make the test image localhost:5000/NAME:TAG."""
    with _cluster(path) as cluster:
        typer.echo(cluster.driver.push_image(name, behaviour))


@contextmanager
def _cluster(path: Path | None) -> Iterator["LocalCluster"]:
    from forestay.dev.cluster import LocalCluster

    began = time.monotonic()

    def report(message: str) -> None:
        typer.echo(f"[{time.monotonic() - began:3.0f} s] {message}", err=True)

    try:
        with interrupted_once():
            yield LocalCluster(path or default_path(), report)
    except (InstallError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
