"""The flags of `forestay check`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from forestay.cli.check.built_in import KUBERNETES_VERSION
from forestay.cli.client.failures import CommandError, reported
from forestay.cli.client.options import AllNamespaces, Context, Kubeconfig, Output
from forestay.cli.client.terminal import one_line

_CLUSTER = "The cluster to assume"


def check(
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="Applications and Syncs, and the Namespaces, CRDs, Secrets, ConfigMaps and Clusters that "
            "they need. A file, a folder or -. Repeatable.",
        ),
    ] = None,
    live: Annotated[
        bool,
        typer.Option(
            "--live",
            help="Ask a cluster for the Policies and all else, and without -f for what to check.",
        ),
    ] = False,
    all_namespaces: AllNamespaces = False,
    checkout: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Render this working copy, in place of fetching repoURL."),
    ] = None,
    policy: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="The Policies. Without them, grants are only noted. Repeatable."),
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="For objects that name none. Default: default, or with --live the context's.",
        ),
    ] = None,
    allow_local_sources: Annotated[
        bool, typer.Option("--allow-local-sources", help="Fetch file://, loopback and plain HTTP too.")
    ] = False,
    output: Output = None,
    kube_version: Annotated[
        str, typer.Option(metavar="VERSION", help="What charts are told.", rich_help_panel=_CLUSTER)
    ] = KUBERNETES_VERSION,
    api_versions: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GROUP/VERSION",
            help="A further API that it serves. Repeatable.",
            rich_help_panel=_CLUSTER,
        ),
    ] = None,
    cluster_name: Annotated[
        str, typer.Option(metavar="NAME", help="For a Sync's selectors.", rich_help_panel=_CLUSTER)
    ] = "",
    cluster_label: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="A label of its Cluster. Repeatable.", rich_help_panel=_CLUSTER
        ),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Render and judge Applications and Syncs as the server would. Only --live needs a cluster.

    Exit code 0 means that all pass, 1 that one is refused, and 2 that it cannot tell.
    """
    from forestay.cli.check.report import report
    from forestay.cli.check.running import check_all, check_live
    from forestay.cli.check.stand_in import StandIn, policies_in
    from forestay.cli.client.input_files import read_objects
    from forestay.cli.client.session import Session, run

    with reported():
        if not (files or live):
            raise CommandError("give the files with -f, or check what a cluster has with --live.")
        if not live and (all_namespaces or kubeconfig or context):
            raise CommandError("-A, --kubeconfig and --context need --live.")
        if live and kube_version != KUBERNETES_VERSION:
            raise CommandError("--live tells charts the cluster's own version; leave out --kube-version.")
        if not re.fullmatch(r"v?[0-9]{1,4}\.[0-9]{1,4}(\.[0-9]{1,4}([-+][\w.+-]+)?)?", kube_version):
            raise CommandError(f"--kube-version must be a version such as {KUBERNETES_VERSION}.")
        if checkout and not checkout.is_dir():
            raise CommandError(one_line(f"--checkout: {checkout} is not a folder."))
        if any("=" not in each[1:] for each in cluster_label or ()):
            raise CommandError("--cluster-label must be KEY=VALUE.")
        objects, with_policies = read_objects(files or ()), read_objects(policy or ())
        stand_in = StandIn(
            [*objects, *with_policies],
            namespace or "default",
            policies_in(with_policies) if policy else None,
            "v" + kube_version.removeprefix("v"),
            [name for each in api_versions or () for name in each.split(",")],
            cluster_name,
            dict(each.partition("=")[::2] for each in cluster_label or ()),
        )
        checkout = checkout and checkout.resolve()
        if not live:
            raise typer.Exit(report(check_all(objects, stand_in, checkout, allow_local_sources), output))

    async def against(session: Session) -> int:
        findings = await check_live(
            session, objects, with_policies, stand_in, checkout, allow_local_sources, all_namespaces
        )
        return report(findings, output)

    run(against, kubeconfig, context, namespace)
