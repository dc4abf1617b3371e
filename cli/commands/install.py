"""`forestay install` and `forestay uninstall`."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forestay.api.names import ADMIN_NAMESPACE, SYSTEM_NAMESPACE
from forestay.cli.client.failures import CommandError, Exit, reported
from forestay.cli.client.options import Context, Kubeconfig
from forestay.cli.client.terminal import say
from forestay.install.errors import InstallError

if TYPE_CHECKING:
    from forestay.cli.client.session import Session

_Timeout = Annotated[int, typer.Option(metavar="SECONDS", help="How long to wait.", min=1)]


def install(
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="Forestay's image, as `forestay image` prints it.")
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--values", "-f", metavar="FILE", help="The chart's values.", exists=True, dir_okay=False
        ),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One value, such as etcd.members=1."),
    ] = None,
    reset_values: Annotated[
        bool, typer.Option("--reset-values", help="Forget the values that earlier runs were given.")
    ] = False,
    only_print: Annotated[
        bool, typer.Option("--print", help="Print the YAML without its Namespaces, and use no cluster.")
    ] = False,
    print_namespaces: Annotated[
        bool, typer.Option("--print-namespaces", help="Print the Namespaces, and use no cluster.")
    ] = False,
    wait: Annotated[bool, typer.Option(help="Return only when Forestay answers.")] = True,
    timeout: _Timeout = 600,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Install Forestay in a cluster, or change or upgrade the installation."""
    from forestay.cli.client.session import run
    from forestay.install import chart, installing, plain

    options = [f"--values={file}" for file in files or ()] + [f"--set={each}" for each in assignments or ()]
    options += [f"--set-string=image={image}"] if image else []

    async def work(session: "Session") -> None:
        cluster, helm = session.cluster, _helm()
        earlier = {} if reset_values else await installing.earlier_values(cluster)
        values = chart.merge_values(helm, earlier, options)
        say(f'Installing Forestay in the context "{session.context}"')
        workloads = await installing.install(cluster, helm, values, say)
        if wait:
            say("Waiting for its pods")
            await installing.wait_for_installation(cluster, workloads, timeout)
            say(f"Forestay is ready. Keep a copy of the Secret {SYSTEM_NAMESPACE}/forestay-record-key.")

    if only_print or print_namespaces:
        with reported():
            parts = plain.split(chart.render(_helm(), {}, options))
        if print_namespaces:
            typer.echo(parts.namespaces, nl=False)
        if only_print:
            typer.echo(parts.rest, nl=False)
    else:
        run(work, kubeconfig, context)


def uninstall(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    keep_data: Annotated[
        bool, typer.Option("--keep-data", help="Keep the store and the keys, for a later installation.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Go on even if paused pipelines cannot be resumed.")
    ] = False,
    timeout: _Timeout = 300,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Remove Forestay from a cluster. Everything that it delivered keeps running."""
    from forestay.cli.client.session import run
    from forestay.install import installing, uninstalling

    async def work(session: "Session") -> None:
        cluster = session.cluster
        if not await uninstalling.is_installed(cluster):
            say(f'Forestay is not installed in the context "{session.context}".')
            return
        await installing.refuse_a_local_server(cluster)
        # The data in a user's own etcd stays, and would be of no use without its key.
        keeps = keep_data or await uninstalling.has_own_etcd(cluster)
        if not keeps and (claims := await uninstalling.other_claims(cluster)):
            raise CommandError(
                f"deleting {SYSTEM_NAMESPACE} would delete the claims {', '.join(claims)}, which may hold "
                "backups, so nothing was changed. Copy what you need and delete them, or give --keep-data."
            )
        release = await installing.helm_release(cluster)
        say(f'This removes Forestay from the context "{session.context}" ({session.server}).')
        say(f"Workloads keep running, and {ADMIN_NAMESPACE} stays. Policies are no longer enforced.")
        if keeps:
            say(f"The store stays, and so do the keys in the namespace {SYSTEM_NAMESPACE}.")
        else:
            say(f"It deletes the namespace {SYSTEM_NAMESPACE}: every Application and other object of")
            say("Forestay's, their history, and the key that opens your backups. --keep-data keeps them.")
        if not yes:
            _confirm()
        await uninstalling.Uninstaller(cluster, keeps, force, timeout, say).run()
        say("Forestay is uninstalled.")
        if release and (keeps or not release.endswith(f" {SYSTEM_NAMESPACE}")):
            say(f"Helm still lists it. Run `helm uninstall {release}`.")

    run(work, kubeconfig, context)


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise CommandError("there is no terminal to ask on, so nothing was changed. Give --yes.")
    if not typer.confirm("Go on?"):
        raise CommandError("nothing was changed.", Exit.NO)


def _helm() -> Path:
    from forestay.install.tools import install_program

    try:
        return Path(shutil.which("helm") or install_program("helm", "kubernetes-helm"))
    except InstallError as error:
        raise CommandError(f"helm is not on your PATH. {error}") from None
