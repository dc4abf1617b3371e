"""The daemons at this machine's end of a tunnel. Each runs the far end by the command that it is given."""

import asyncio
import resource
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from forestay.dev.kind import tunnel
from forestay.dev.kind.tunnel import LOOPBACK, Streams, Tunnel
from forestay.dev.node.service_proxy import carry

RELAY = "relay"
"""The port on the far end's loopback leads to the same port here."""
PROXY = "proxy"
"""The port here is an HTTP proxy to the Services and pods at the far end."""

_FAR_END = Path(tunnel.__file__).read_text()
_OPEN_FILES = 10240  # macOS starts a process with 256, and allows this many


async def serve(role: str, port: int, ready: Path, python: Sequence[str]) -> None:
    """`python` starts an interpreter at the far end. Returns when that has gone."""

    async def connect(_host: str, _port: int) -> Streams:
        """The far end has no say in where on this machine a connection leads."""
        return await asyncio.open_connection(LOOPBACK, port)

    program = ["-c", _FAR_END, *([str(port)] if role == RELAY else [])]
    pipe = asyncio.subprocess.PIPE
    far_end = await asyncio.create_subprocess_exec(*python, *program, stdin=pipe, stdout=pipe)
    assert far_end.stdin and far_end.stdout
    near_end = Tunnel(far_end.stdout, far_end.stdin.write, connect if role == RELAY else None)

    async def open_up() -> None:
        await near_end.is_other_end_ready.wait()
        if role == PROXY:
            await asyncio.start_server(partial(carry, connect=near_end.open_connection), LOOPBACK, port)
        await asyncio.to_thread(ready.touch)

    try:
        async with asyncio.TaskGroup() as tasks:
            opening = tasks.create_task(open_up())
            await near_end.run()
            opening.cancel()
    finally:
        far_end.stdin.close()  # which ends it
        await far_end.wait()


if __name__ == "__main__":
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual, _OPEN_FILES), most))
    asyncio.run(serve(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:]))
    sys.exit("The container at the far end has gone.")
