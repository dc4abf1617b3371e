"""The options of the commands for Applications and Syncs."""

from collections.abc import Awaitable, Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forestay.cli.client.failures import CommandError, reported
from forestay.cli.client.options import AllNamespaces, Context, Kubeconfig, Namespace, Output, Selector
from forestay.cli.commands.completion import delivered_names, kinds_and_names

if TYPE_CHECKING:
    from forestay.cli.client.session import Session
    from forestay.cli.client.targets import Target

Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME", help="An Application, or sync/NAME for a Sync.", autocompletion=delivered_names
    ),
]
Cluster = Annotated[
    str | None, typer.Option("--cluster", metavar="NAME", help="One cluster of a Sync's fleet.")
]
Wait = Annotated[bool, typer.Option("--wait", "-w", help="Show progress until it ends. Exit 1 if it fails.")]
Timeout = Annotated[str, typer.Option(metavar="DURATION", help="How long --wait waits.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for whoever looks next.")]


class ListFormat(StrEnum):
    JSON = "json"
    YAML = "yaml"
    WIDE = "wide"
    NAME = "name"


def _run(
    work: Callable[["Target"], Awaitable[int | None]],
    name: str,
    cluster: str | None,
    *connection: *tuple[Path | None, str | None, str | None],
) -> None:
    from forestay.cli.client.session import run
    from forestay.cli.client.targets import find_delivered

    async def found(session: "Session") -> int | None:
        return await work(await find_delivered(session, name, cluster))

    run(found, *connection)


def get(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KIND] [NAME]...",
            help="Any of Forestay's kinds. Default: Applications and Syncs.",
            autocompletion=kinds_and_names,
        ),
    ] = None,
    all_namespaces: AllNamespaces = False,
    selector: Selector = None,
    output: Annotated[
        ListFormat | None, typer.Option("--output", "-o", help="Another form than the table.")
    ] = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List objects, with sync, health and drift apart."""
    from forestay.cli.client.session import run
    from forestay.cli.commands import listing

    run(
        lambda session: listing.get(session, words or [], all_namespaces, selector, output),
        kubeconfig,
        context,
        namespace,
    )


def status(
    name: Name,
    wait: Annotated[
        bool, typer.Option("--wait", "-w", help="First wait until it is Ready or Stalled.")
    ] = False,
    timeout: Timeout = "10m",
    cluster: Cluster = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Say how it stands and what to do next. Exit 1 unless it is Ready."""
    from forestay.cli.commands import acting, reading

    async def work(target: "Target") -> int:
        if acting.Manner(wait, timeout, output).wait:
            await acting.wait_until_settled(target, timeout)
        return await reading.status(target, output, reading.describe)

    _run(work, name, cluster, kubeconfig, context, namespace)


def tree(
    name: Name,
    cluster: Cluster = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Show its releases, objects and pods, with their health."""
    from forestay.cli.commands import reading

    _run(lambda target: reading.tree(target, output), name, cluster, kubeconfig, context, namespace)


def diff(
    name: Name,
    revision: Annotated[
        str | None,
        typer.Option(metavar="REF", help="A branch, tag, commit or digest, or a published chart's version."),
    ] = None,
    cluster: Cluster = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Show what a sync would change. Exit 1 on a difference.

    It checks the source now, and changes nothing. If a Policy or a fault would stop the sync, it exits 2.
    """
    from forestay.cli.commands import reading

    with reported():
        if revision == "":
            raise CommandError("--revision is empty. Leave it out to mean the revision in the spec.")
    _run(lambda target: reading.diff(target, revision, output), name, cluster, kubeconfig, context, namespace)


def sync(
    name: Name,
    wait: Wait = False,
    timeout: Timeout = "10m",
    expect_revision: Annotated[
        str | None, typer.Option(metavar="COMMIT", help="Apply nothing if the source is at another revision.")
    ] = None,
    refresh_only: Annotated[
        bool,
        typer.Option("--refresh-only", help="Only check the source. Automation still applies what is new."),
    ] = False,
    override_hold: Annotated[
        bool, typer.Option("--override-hold", help="Apply content that was rolled back.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Render charts again and run their hooks.")] = False,
    confirm_removal: Annotated[
        str | None, typer.Option(metavar="ID", help="Let most of an app set go. Its status gives the id.")
    ] = None,
    cluster: Cluster = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Check the source now, and apply it."""
    from forestay.cli.commands.acting import Manner, request

    fields = {
        "expectRevision": expect_revision,
        "refreshOnly": refresh_only,
        "overrideHold": override_hold,
        "force": force,
        "confirmRemoval": confirm_removal,
    }

    async def work(target: "Target") -> int | None:
        return await request(
            target, "refresh" if refresh_only else "sync", fields, Manner(wait, timeout, output)
        )

    _run(work, name, cluster, kubeconfig, context, namespace)


def history(
    name: Name,
    cluster: Cluster = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List the revisions that were applied, newest first."""
    from forestay.cli.commands import reading

    _run(lambda target: reading.history(target, output), name, cluster, kubeconfig, context, namespace)


def rollback(
    name: Name,
    to: Annotated[
        int | None,
        typer.Option(min=1, metavar="NUMBER", help="From `history`. Default: the last good one before this."),
    ] = None,
    keep_secrets: Annotated[
        bool, typer.Option("--keep-secrets", help="Leave live Secret data alone.")
    ] = False,
    wait: Wait = False,
    timeout: Timeout = "10m",
    cluster: Cluster = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Restore an earlier revision, and hold the one that runs."""
    from forestay.cli.commands.acting import Manner, request

    async def work(target: "Target") -> int | None:
        fields = {"to": to, "keepSecrets": keep_secrets}
        return await request(target, "rollback", fields, Manner(wait, timeout, output))

    _run(work, name, cluster, kubeconfig, context, namespace)


def suspend(
    name: Name,
    reason: Reason = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="When to resume unasked: a duration such as 30m, or a time."),
    ] = None,
    cluster: Cluster = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Stop Forestay from acting on it, for a fix by hand."""
    from forestay.cli.commands.acting import pause

    fields = {"reason": reason, "until": until}
    _run(
        lambda target: pause(target, "suspend", fields, output), name, cluster, kubeconfig, context, namespace
    )


def resume(
    name: Name,
    reason: Reason = None,
    cluster: Cluster = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """End a pause."""
    from forestay.cli.commands.acting import pause

    _run(
        lambda target: pause(target, "resume", {"reason": reason}, output),
        name,
        cluster,
        kubeconfig,
        context,
        namespace,
    )
