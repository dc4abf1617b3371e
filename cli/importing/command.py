"""The flags of `forestay import`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from forestay.cli.client.failures import CommandError, reported
from forestay.cli.client.options import AllNamespaces, Context, Kubeconfig, Namespace, Output, Selector
from forestay.cli.client.terminal import one_line

_WHOLE = "A whole repository"


def import_(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Default: all.")] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="A file, a folder or -, in place of the cluster. With --checkout, what the cluster has: "
            "CRDs, Secrets, ConfigMaps, and the originals with their status. Repeatable.",
        ),
    ] = None,
    into: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE", help="Where the Applications go. Default: each in its destination."
        ),
    ] = None,
    manual: Annotated[
        bool, typer.Option("--manual", help="Leave automated off, to read each diff first.")
    ] = False,
    checkout: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Convert this working copy, and compare each result.", rich_help_panel=_WHOLE
        ),
    ] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Write the results to files.", rich_help_panel=_WHOLE)
    ] = False,
    to: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where. Default: forestay in the checkout.", rich_help_panel=_WHOLE),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the files there that differ.", rich_help_panel=_WHOLE)
    ] = False,
    path: Annotated[
        str | None,
        typer.Option(
            "--path",
            metavar="PATH",
            help="A cluster's folder, or where else to start. Default: everywhere.",
            rich_help_panel=_WHOLE,
        ),
    ] = None,
    repo_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="What the originals call the checkout. Default: its remote origin.",
            rich_help_panel=_WHOLE,
        ),
    ] = None,
    offline: Annotated[
        bool,
        typer.Option(
            "--offline", help="Fetch no repository or chart that the originals name.", rich_help_panel=_WHOLE
        ),
    ] = False,
    charts: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR", help="Charts to use in place of fetching them. Repeatable.", rich_help_panel=_WHOLE
        ),
    ] = None,
    allow_local_sources: Annotated[
        bool,
        typer.Option(
            "--allow-local-sources",
            help="Fetch file://, loopback and plain HTTP too.",
            rich_help_panel=_WHOLE,
        ),
    ] = False,
    all_namespaces: AllNamespaces = False,
    selector: Selector = None,
    output: Output = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Turn Argo CD Applications, and Flux Kustomizations and HelmReleases, into Applications.

    It prints them, lists each field that it could not carry over, and changes nothing. With --checkout it
    converts a whole repository, and ends with a table of what moved whole.
    Exit code 1 means that one could not be imported, or with --checkout that one differs or was not compared.
    """
    from forestay.cli.client.session import Session, run
    from forestay.cli.importing import finding
    from forestay.cli.importing.conversion import Options, convert
    from forestay.cli.importing.report import report

    with reported():
        if checkout:
            from forestay.cli.client.input_files import read_objects
            from forestay.cli.importing.repository.materials import Checkout
            from forestay.cli.importing.repository.running import Request, import_checkout

            if names or selector or all_namespaces or namespace or kubeconfig or context:
                raise CommandError(
                    "--checkout reads no cluster and takes no names; choose a part with --path."
                )
            if not checkout.is_dir():
                raise CommandError(one_line(f"--checkout: {checkout} is not a folder."))
            if overwrite and not write:
                raise CommandError("--overwrite needs --write.")
            request = Request(
                checkout=Checkout(checkout.resolve(), repo_url),
                path=path,
                live=read_objects(files or ()),
                charts=charts or (),
                to=to.resolve() if to else checkout.resolve() / "forestay",
                write=write,
                overwrite=overwrite,
                offline=offline,
                allow_local=allow_local_sources,
                into=into,
                manual=manual,
                output=output,
            )
            raise typer.Exit(asyncio.run(import_checkout(request)))
        if write or to or overwrite or path or repo_url or offline or charts or allow_local_sources:
            raise CommandError("that option is for a whole repository; name it with --checkout.")

    wanted = finding.Wanted(names or (), selector)

    def answer(found: finding.Found) -> int:
        return report(convert(found.originals, found.sources, Options(found.namespace, into, manual)), output)

    async def from_cluster(session: Session) -> int:
        return answer(await finding.in_cluster(session, wanted, everywhere=all_namespaces))

    if not files:
        run(from_cluster, kubeconfig, context, namespace)
        return
    with reported():
        if all_namespaces:
            raise CommandError("-A is for the cluster. With -f, every object in the files is read.")
        raise typer.Exit(answer(finding.in_files(files, wanted, namespace or "default")))
