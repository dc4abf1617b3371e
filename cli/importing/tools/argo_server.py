"""What Argo CD would apply, from its real repo server. It runs on loopback for as long as the import does."""

import asyncio
import os
import secrets
import socket
import ssl
import subprocess
import time
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.cli.importing.tools.argo_messages import manifest_request, manifests_in
from forestay.cli.importing.tools.running import Unavailable, provide
from forestay.delivery.render.order import Capabilities
from forestay.delivery.sources.programs import run_online, summary
from forestay.dev.argo_cd import install_argo_cd
from forestay.storage.wire.channel import Channel, Refused
from forestay.storage.wire.connection import Broken

_GENERATE = "/repository.RepoServerService/GenerateManifest"
_PATIENCE_SECONDS = 120
# An invalid port makes every request of a Go program fail before it connects.
_NO_FETCHING = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:99999") | {
    "GIT_ALLOW_PROTOCOL": "file"
}


class RepoServer(AsyncExitStack):
    """It starts at the first render, since a repository of Flux needs none."""

    def __init__(self, home: Path, *, may_fetch: bool) -> None:
        super().__init__()
        self.build_options = ""
        """Argo CD's setting `kustomize.buildOptions`."""
        self._home = home
        self._may_fetch = may_fetch
        self._channel: Channel | None = None
        self._commits: dict[Path, str] = {}

    async def render(
        self, tree: Path, source: Json, name: str, namespace: str, told: Capabilities
    ) -> list[Json]:
        """`source` is an Application's, with a `path` in `tree`."""
        channel = await self._connected()
        request = {
            "repo": {"repo": (tree.parent / "git").as_uri()},
            "revision": await self._commit(tree),
            "noCache": True,
            "appName": name,
            "namespace": namespace,
            "applicationSource": source,
            "kustomizeOptions": {"buildOptions": self.build_options},
            "kubeVersion": told.kube_version.removeprefix("v"),
            "apiVersions": list(told.api_versions),
            "projectSourceRepos": ["*"],
        }
        try:
            return manifests_in(await channel.call(_GENERATE, manifest_request(request), _PATIENCE_SECONDS))
        except (Refused, Broken) as error:
            raise Unavailable(f"Argo CD fails: {summary(str(error))}") from None

    async def _commit(self, tree: Path) -> str:
        """The server reads only commits, and the working copy may have changes that are in none."""
        if tree not in self._commits:
            git = ["git", "--git-dir=git", "-c", "user.name=import", "-c", "user.email=import@localhost"]
            inside = [*git, f"--work-tree={tree}"]
            for command in (
                [*git, "init", "--bare", "--quiet"],
                [*inside, "add", "--all", "--force"],
                [*inside, "commit", "--quiet", "--allow-empty", "--message=import"],
                [*git, "rev-parse", "HEAD"],
            ):
                if (outcome := await run_online(command, tree.parent, Limits(), {})).code:
                    raise Unavailable(f"git fails: {summary(outcome.errors)}")
            self._commits[tree] = outcome.output.decode().strip()
        return self._commits[tree]

    async def _connected(self) -> Channel:
        if not self._channel:
            self._channel = Channel(f"127.0.0.1:{self._start()}", _any_certificate, {})
            self.push_async_callback(self._channel.close)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._channel.connected():
            if time.monotonic() > deadline or self._server.poll() is not None:
                raise Unavailable(f"Argo CD's repo server did not start: {self._channel.problem}")
            await asyncio.sleep(0.1)
        return self._channel

    def _start(self) -> int:
        provide("helm", "kustomize")
        programs, home, password = install_argo_cd(), self._home, secrets.token_hex()
        port, metrics, cache = _free_ports(3)
        home.mkdir()
        (home / "redis.conf").write_text(f'bind 127.0.0.1\nport {cache}\nsave ""\nrequirepass {password}\n')
        environment = {key: value for key, value in os.environ.items() if key.lower().endswith("_proxy")}
        environment = (environment if self._may_fetch else _NO_FETCHING) | {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(home),
            "TMPDIR": str(home),
            "REDIS_PASSWORD": password,
            "ARGOCD_BINARY_NAME": "argocd-repo-server",
            "ARGOCD_GPG_ENABLED": "false",
            "ARGOCD_ASK_PASS_SOCK": "ask-pass.sock",
            "ARGOCD_PLUGINSOCKFILEPATH": str(home),
        }
        addresses = ["--address=127.0.0.1", "--metrics-address=127.0.0.1", f"--redis=127.0.0.1:{cache}"]
        self._spawn([str(programs / "redis-server"), "redis.conf"], {})
        server = [str(programs / "argocd"), *addresses, f"--port={port}", f"--metrics-port={metrics}"]
        self._server = self._spawn(server, environment)
        return port

    def _spawn(self, command: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            command, cwd=self._home, env=environment, stdin=quiet, stdout=quiet, stderr=quiet
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process


async def _any_certificate() -> ssl.SSLContext:
    """The server makes up its certificate as it starts, and is a child of this process on loopback."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    return context


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]
