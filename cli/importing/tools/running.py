"""Run a program in a private folder, and read the objects that it prints."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.cli.client.terminal import say
from forestay.delivery.failures import Failure
from forestay.delivery.sources.programs import run_offline, run_online, summary, time_limit
from forestay.install.tools import cache_directory, install_program
from forestay.kube.objects import dig
from forestay.kube.yaml_reader import YamlError, expand_lists, read_documents

_PACKAGES = {"helm": "kubernetes-helm", "kustomize": "kustomize", "sops": "go-sops", "flux": "flux"}


class Unavailable(Exception):
    """Something cannot be had or rendered here, so a comparison cannot be made. The message says why."""


def provide(*names: str) -> None:
    for name in names:
        if not shutil.which(name):
            where = cache_directory()
            say(f"{name} is not on the PATH, so a copy from conda-forge is used, kept in {where}", err=True)
            folder = install_program(name, _PACKAGES[name]).parent
            os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(folder)])


async def output_of(command: Sequence[str], folder: Path, *, may_fetch: bool = False) -> bytes:
    """Unless it may fetch, the program is confined as Forestay's own renderers are."""
    provide(command[0])
    limits = Limits()
    try:
        async with time_limit(limits):
            if may_fetch:
                proxies = {key: value for key, value in os.environ.items() if key.lower().endswith("_proxy")}
                outcome = await run_online(command, folder, limits, proxies)
            else:
                outcome = await run_offline(command, folder, limits)
    except Failure as failure:
        raise Unavailable(failure.message) from None
    if outcome.code:
        raise Unavailable(f"{command[0]} fails: {summary(outcome.errors.replace(str(folder), ''))}")
    return outcome.output


def objects_in(data: bytes) -> list[Json]:
    try:
        values = [value for _, value in expand_lists(read_documents(data, Limits()))]
    except YamlError as error:
        raise Unavailable(f"it is not YAML: {error}") from None
    return [each for each in values if all(isinstance(dig(each, key), str) for key in ("apiVersion", "kind"))]
