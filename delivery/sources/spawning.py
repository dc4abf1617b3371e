"""Start a process without stalling the event loop.

uvloop starts one with fork, which copies the server's page tables and then faults on every page that
the server writes: tens of milliseconds on the loop, and more with every object in memory. Popen uses vfork.
"""

import asyncio
import socket
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from os import killpg
from pathlib import Path
from signal import SIGKILL
from typing import NamedTuple


class Spawned(NamedTuple):
    process: subprocess.Popen[bytes]
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader

    async def wait(self) -> int:
        """Call it once the output has ended, so that it takes no thread for long."""
        code = self.process.poll()
        return await asyncio.to_thread(self.process.wait) if code is None else code


@asynccontextmanager
async def spawned(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], stdin: bytes, passed_fd: int
) -> AsyncIterator[Spawned]:
    """Start the command in a process group of its own, and kill the group if the block raises."""
    with ExitStack() as ours:
        with ExitStack() as theirs:
            # Not pipes: uvloop closes those twice, the second time perhaps a file of another thread.
            pairs = [socket.socketpair() for _ in range(3)]
            near = [ours.enter_context(pair[0]) for pair in pairs]
            far = [theirs.enter_context(pair[1]).fileno() for pair in pairs]
            process = subprocess.Popen(  # noqa: ASYNC220
                command,
                cwd=folder,
                env=environment,
                stdin=far[0] if stdin else subprocess.DEVNULL,
                stdout=far[1],
                stderr=far[2],
                pass_fds=[passed_fd],
                start_new_session=True,
            )

        async def connect(end: socket.socket) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
            reader, writer = await asyncio.open_unix_connection(sock=end)
            ours.callback(_abort, writer)
            return reader, writer

        try:
            if stdin:
                _, writer = await connect(near[0])
                with suppress(OSError, RuntimeError):  # it has ended without reading, and will say why
                    writer.write(stdin)
                    writer.write_eof()
            yield Spawned(process, (await connect(near[1]))[0], (await connect(near[2]))[0])
        except BaseException:
            with suppress(ProcessLookupError, PermissionError):
                killpg(process.pid, SIGKILL)
            await asyncio.to_thread(process.wait)
            raise


def _abort(writer: asyncio.StreamWriter) -> None:
    if not writer.is_closing():
        writer.transport.abort()
