"""Check each Application and Sync in turn, with a renderer that leaves nothing behind."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from forestay.api.application import APPLICATION
from forestay.api.limits import Limits
from forestay.api.names import GROUP
from forestay.api.sync import SYNC
from forestay.api.urls import normalise_url
from forestay.cli.check.judging import judge
from forestay.cli.check.live import Live
from forestay.cli.check.report import Finding
from forestay.cli.check.stand_in import OWN_KINDS, StandIn
from forestay.cli.client.failures import CommandError
from forestay.cli.client.input_files import Given
from forestay.cli.client.session import Session
from forestay.cli.client.terminal import one_line, say
from forestay.delivery.failures import MissingProgram
from forestay.delivery.render.renderer import Renderer
from forestay.install.errors import InstallError
from forestay.install.tools import cache_directory, install_program
from forestay.kube.objects import dig

_PACKAGES = {
    "helm": "kubernetes-helm",
    "kustomize": "kustomize",
    "sops": "go-sops",
    "ssh-keygen": "openssh",
    "gpgv": "gnupg",
}


def check_all(
    objects: Sequence[Given], stand_in: StandIn, checkout: Path | None, allow_local: bool
) -> list[Finding]:
    subjects = _subjects(objects, stand_in)
    if not subjects:
        is_foreign = any(each.kind[1] in ("Application", "HelmRelease") for each in objects)
        advice = " `forestay import` converts those of Argo CD and Flux." if is_foreign else ""
        raise CommandError(f"there is no Application or Sync of {GROUP} in the files.{advice}")
    return asyncio.run(_each_in_turn(subjects, stand_in, checkout, allow_local, None))


async def check_live(
    session: Session,
    objects: Sequence[Given],
    policies: Sequence[Given],
    stand_in: StandIn,
    checkout: Path | None,
    allow_local: bool,
    everywhere: bool,
) -> list[Finding]:
    """The Applications and Syncs of the files, or if those hold none, the cluster's."""
    live, namespace = Live(session.cluster), None if everywhere else session.namespace
    subjects = _subjects(objects, stand_in) or await live.subjects(namespace)
    stand_in = await live.complete(replace(stand_in, namespace=session.namespace), policies)
    watching = asyncio.create_task(live.addresses.run())
    try:
        findings = await _each_in_turn(subjects, stand_in, checkout, allow_local, live)
    finally:
        watching.cancel()
    if not findings:
        where = "the cluster" if everywhere else f"the namespace {namespace}; -A looks in all"
        raise CommandError(f"there is no Application or Sync to check in {where}.")
    return findings


def _subjects(objects: Sequence[Given], stand_in: StandIn) -> list[Given]:
    for each in stand_in.objects:  # passed over, a misspelt one would count as passing
        if each.kind[0] == GROUP and each.kind[1] not in OWN_KINDS:
            rule = f"{GROUP} has no kind {each.kind[1]}; it has {', '.join(OWN_KINDS)}."
            raise CommandError(one_line(f"{each.place}: {rule}"))
    return [each for each in objects if each.kind in ((GROUP, APPLICATION.name), (GROUP, SYNC.name))]


async def _each_in_turn(
    subjects: Sequence[Given], stand_in: StandIn, checkout: Path | None, allow_local: bool, live: Live | None
) -> list[Finding]:
    if checkout and len(repositories := {_repository(each) for each in subjects} - {""}) > 1:
        raise CommandError(f"--checkout stands for one repository, and the files name {len(repositories)}.")
    addresses = live.addresses if live else None
    with (
        tempfile.TemporaryDirectory(prefix="forestay-check-") as cache,
        closing(Renderer(_real_path(cache), Limits(), allow_local, addresses=addresses)) as renderer,
    ):
        return [
            await _with_programs(each, view, renderer, checkout, live)
            for each in subjects
            for view in (await live.views_for(each, stand_in) if live else [stand_in])
        ]


async def _with_programs(
    given: Given, stand_in: StandIn, renderer: Renderer, checkout: Path | None, live: Live | None
) -> Finding:
    """Plain manifests need no Helm, Kustomize or sops, so each is installed only once it is missed."""
    installable = dict(_PACKAGES)
    while True:
        try:
            return await judge(given, stand_in, renderer, checkout, live)
        except MissingProgram as missing:
            name = missing.program
        if name not in installable:
            raise CommandError(f"{name} is not on the PATH; install it.")
        say(
            f"{name} is not on the PATH, so a copy from conda-forge is used, kept in {cache_directory()}",
            err=True,
        )
        try:
            program = install_program(name, installable.pop(name))
        except InstallError as error:
            raise CommandError(one_line(f"{str(error).rstrip('.')}. Put {name} on the PATH.")) from None
        os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(program.parent)])


def _real_path(folder: str) -> Path:
    return Path(folder).resolve()


def _repository(given: Given) -> str:
    try:
        return normalise_url(str(dig(given.body, "spec", "source", "repoURL") or ""))
    except ValueError:  # there is none, or validation refuses it
        return ""
