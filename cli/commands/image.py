"""`forestay image`."""

import re
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from forestay.cli.client.failures import CommandError, reported
from forestay.cli.client.terminal import say

_NAME = re.compile(r"([\w-]+(\.[\w-]+)+(:\d+)?|[\w-]+:\d+|localhost)(/[a-z0-9][a-z0-9._-]*)+:\w[\w.-]{0,127}")


def image(
    name: Annotated[
        str, typer.Argument(metavar="REGISTRY/NAME:TAG", help="Such as registry.example.com/forestay:0.1.0.")
    ],
    push: Annotated[bool, typer.Option("--push", help="Push it, with the logins of `docker login`.")] = False,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it as an archive.", dir_okay=False)
    ] = None,
) -> None:
    """Build Forestay's container image, without Docker, and print its name with its digest."""
    with reported():
        if not _NAME.fullmatch(name):
            raise CommandError(f'"{name}" is not REGISTRY/NAME:TAG, such as registry.example.com/forestay:1.')
        if not push and not output:
            raise CommandError("say where the image goes: give --push, --output FILE, or both.")
        if output and not output.parent.is_dir():
            raise CommandError(f"there is no folder {output.parent} for --output.")
        if sys.platform != "linux":
            raise CommandError("this builds only on Linux. Elsewhere, build the Containerfile.")
        with tempfile.TemporaryDirectory() as scratch:
            say(f"{name}@{_build(name, push, output, Path(scratch))}")


def _build(name: str, push: bool, output: Path | None, scratch: Path) -> str:
    from forestay.install.image.build import forestay_image, new_base
    from forestay.install.running import run
    from forestay.install.tools import install_program

    say("Building. This takes about a minute.", err=True)
    # Never the cached base: an image for production gets today's fixes.
    built = forestay_image(new_base(scratch), scratch)
    if output:
        built.write_archive(output, name)
    if push:
        built.write_layout(scratch / "layout", name)
        run([install_program("crane", "crane"), "push", scratch / "layout", name])
    return built.digest
