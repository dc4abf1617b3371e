"""Start the local cluster, tell the story, and say how to go on."""

import os
import shlex
import shutil
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from examples.demo.story import FIXED, IMAGES, Story
from examples.demo.terminal import DemoError
from examples.demo.workspace import Workspace
from examples.platform.release import push_images
from forestay.dev.choices import DriverName
from forestay.dev.cluster import LocalCluster
from forestay.dev.directory import Directory, default_path
from forestay.dev.interrupts import interrupted_once
from forestay.install.errors import InstallError


def main(
    path: Annotated[Path | None, typer.Option("--dir", help="As for `forestay dev up`.")] = None,
    driver: Annotated[DriverName, typer.Option(help="As for `forestay dev up`.")] = DriverName.AUTO,
) -> None:
    """Show Forestay at work in a local cluster, and leave it running."""
    began = time.monotonic()

    def report(message: str) -> None:
        typer.echo(f"[{time.monotonic() - began:3.0f} s] {message}")

    cluster = LocalCluster(path or default_path(), report)
    workspace = Workspace(cluster.directory)
    try:
        with interrupted_once():
            if not shutil.which("git"):
                raise DemoError("The demo needs git. Install it, and run the demo again.")
            cluster.up(driver)
            if cluster.site.settings.in_cluster:
                raise DemoError(
                    "This cluster was made with --in-cluster, so Forestay cannot read the demo's repository. "
                    "Run the demo with another --dir."
                )
            runs_pods = cluster.driver.runs_pods
            if runs_pods:
                report("Making the images")
                for name, behaviour in IMAGES.items():
                    cluster.driver.push_image(name, behaviour)
                push_images(cluster.site)
            Story(workspace, runs_pods).tell()
        typer.secho(f"\n== Every claim held, in {time.monotonic() - began:.0f} s", bold=True)
        typer.echo(_next_steps(cluster.directory, workspace, runs_pods))
    except (DemoError, InstallError, OSError) as error:
        typer.echo(f"\nError: {error}", err=True)
        raise typer.Exit(1) from None
    finally:
        if os.access(cluster.directory.kubeconfig, os.R_OK):
            typer.echo(_how_to_stop(cluster.directory))


def _next_steps(directory: Directory, workspace: Workspace, runs_pods: bool) -> str:
    fix = f"s|image: .*|image: {FIXED}|" + ("" if runs_pods else "; s|replicas: 1|replicas: 0|")
    return f"""\
The cluster is still running. To go on, commit a fix and watch it lift the hold:

  export KUBECONFIG={_quoted(directory.kubeconfig)}
  export PATH={_quoted(directory.bin)}:"$PATH"
  cd {_quoted(workspace.repository)}
  sed -i.old '{fix}' web.yaml && rm web.yaml.old && git commit -am 'Release 4'
  kubectl -n demo get fapp web --watch

docs/first-application.md shows how to write an Application of your own."""


def _how_to_stop(directory: Directory) -> str:
    option = "" if directory.path == default_path().resolve() else f" --dir {_quoted(directory.path)}"
    forestay = _quoted(Path(sys.executable).with_name("forestay"))
    return f"\nLogs are in {directory.logs}. To stop the cluster:\n\n  {forestay} dev down{option}"


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()
