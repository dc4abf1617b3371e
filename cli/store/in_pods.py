"""The commands on the store that the chart's pods run, and that no one types."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forestay.cli.client.failures import CommandError, Exit, reported
from forestay.cli.client.options import Kubeconfig

if TYPE_CHECKING:
    from forestay.cli.client.session import Session


def join(
    flags: Annotated[list[str], typer.Argument(help="etcd's flags, after --.")],
    timeout: Annotated[int, typer.Option(help="Seconds after which to fail, and say why.", min=0)] = 600,
) -> None:
    """Wait until it is safe for a member of etcd to start, and write its configuration file."""
    import asyncio

    from forestay.server.logs import start_logging
    from forestay.storage.etcd_flags import EtcdFlags
    from forestay.storage.joining import prepare

    start_logging(as_json=False)
    with _as_a_container():
        asyncio.run(prepare(EtcdFlags(flags), timeout))


def save(
    folder: Annotated[Path, typer.Argument(help="Where the backups are.", exists=True, file_okay=False)],
    keep: Annotated[int, typer.Option(help="How many backups to keep.", min=1)],
    etcd_servers: Annotated[str, typer.Option(help="The https URLs of etcd, with commas.")],
    etcd_ca_file: Annotated[Path, typer.Option(help="The authority of etcd's certificate.")],
    etcd_cert_file: Annotated[Path, typer.Option(help="The certificate to show etcd.")],
    etcd_key_file: Annotated[Path, typer.Option(help="Its key.")],
    record_key_file: Annotated[Path, typer.Option(help="Its first key encrypts the backup.")],
    kubeconfig: Kubeconfig = None,
) -> None:
    """Add a backup to a folder, and then delete the oldest."""
    from forestay.cli.client.session import run
    from forestay.cli.store import scheduled
    from forestay.storage.etcd import EtcdSettings
    from forestay.storage.keyring import Keyring

    async def work(session: "Session") -> None:
        settings = EtcdSettings(tuple(etcd_servers.split(",")), etcd_ca_file, etcd_cert_file, etcd_key_file)
        await scheduled.save(session.cluster, settings, Keyring.load(record_key_file), folder, keep)

    with _as_a_container():
        run(work, kubeconfig, None)


@contextmanager
def _as_a_container() -> Iterator[None]:
    """SIGTERM unwinds the command, so that it leaves no file half written."""
    from forestay.storage.errors import StorageError

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(Exit.INTERRUPTED))
    with reported():
        try:
            yield
        except (StorageError, ValueError) as error:
            raise CommandError(str(error)) from None
