"""Start a process without stalling the event loop.

uvloop starts one with fork, which copies the server's page tables and then faults on every page that
the server writes: tens of milliseconds on the loop, and more with every object in memory. Popen uses vfork.
"""

import asyncio
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from os import killpg
from pathlib import Path
from signal import SIGKILL
from typing import IO, NamedTuple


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
    """In a process group of its own, which is killed if the block raises."""
    loop = asyncio.get_running_loop()
    transports: list[asyncio.BaseTransport] = []

    async def reading(pipe: IO[bytes] | None) -> asyncio.StreamReader:
        reader = asyncio.StreamReader()
        transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
        transports.append(transport)
        return reader

    process = subprocess.Popen(  # noqa: ASYNC220
        command,
        bufsize=0,
        cwd=folder,
        env=environment,
        stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[passed_fd],
        start_new_session=True,
    )
    try:
        if process.stdin:
            writer, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
            writer.write(stdin)
            writer.close()
        yield Spawned(process, await reading(process.stdout), await reading(process.stderr))
    except BaseException:
        with suppress(ProcessLookupError, PermissionError):
            killpg(process.pid, SIGKILL)
        await asyncio.to_thread(process.wait)
        raise
    finally:
        for transport in transports:
            transport.close()
