"""Real servers for sources, on loopback: Git over HTTPS and SSH, files, and an OCI registry."""

import asyncio
import base64
import getpass
import os
import shutil
import socket
import ssl
import subprocess
from contextlib import asynccontextmanager, contextmanager

import aiohttp
import pytest
import rattler
from aiohttp import web

from forestay.install.pki import Authority
from forestay.install.tools import installed_once
from tests.support.prerequisites import skip_as_unobtainable
from tests.support.waiting import eventually

LOGIN = {"username": "robot", "password": "correct-horse-battery"}
BASIC = "Basic " + base64.b64encode(b"robot:correct-horse-battery").decode()
_PACKAGES = ("openssh>=10,<11", "oras>=1.2,<2")


class WebServer:
    """Serves `folder`: as Git under /git/ and as files elsewhere. /v2/ is a front for `registry`."""

    def __init__(self, folder, authority):
        self.folder = folder
        self.ca = {"ca.crt": authority.certificate}
        self.url = None
        self.private = False
        self.registry = None
        self.redirects = {}
        self.answers = {}
        self.login = BASIC
        self.intercept = None
        """An async function of the request. Unless it returns None, that is the answer."""
        self.requests = []
        self.old_protocol = False
        self.gate = asyncio.Event()
        self.gate.set()

    def publish(self, repository, name="web.git"):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).symlink_to(repository.path / ".git")
        return f"{self.url}/git/{name}"

    def count(self, part):
        return sum(part in request.path for request in self.requests)

    async def handle(self, request):
        self.requests.append(request)
        await self.gate.wait()
        if self.intercept and (answer := await self.intercept(request)) is not None:
            return answer
        for prefix, target in self.redirects.items():
            if request.path.startswith(prefix):
                return web.Response(status=302, headers={"Location": target + request.path_qs[len(prefix) :]})
        if request.path in self.answers:
            return web.Response(body=self.answers[request.path])
        is_registry = request.path.startswith("/v2/")
        if self.private and request.headers.get("Authorization") != (
            "Bearer t0ken" if is_registry else self.login
        ):
            challenge = (
                f'Bearer realm="{self.url}/token",service="test"' if is_registry else 'Basic realm="test"'
            )
            return web.Response(status=401, headers={"WWW-Authenticate": challenge})
        if request.path == "/token":
            return web.json_response({"token": "t0ken"})
        if is_registry:
            async with aiohttp.request("GET", f"http://{self.registry}{request.path}") as answer:
                headers = {
                    name: value for name, value in answer.headers.items() if name.startswith("Docker-")
                }
                return web.Response(status=answer.status, headers=headers, body=await answer.read())
        if request.path.startswith("/git/"):
            return await self._git(request)
        file = self.folder / request.path.lstrip("/")
        return web.Response(body=file.read_bytes()) if file.is_file() else web.Response(status=404)

    async def _git(self, request):
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": "" if self.old_protocol else request.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path.removeprefix("/git"),
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        options = {"env": environment, "input": await request.read(), "capture_output": True}
        result = await asyncio.to_thread(subprocess.run, ["git", "http-backend"], **options)
        head, _, body = result.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return web.Response(status=int(headers.pop("Status", "200")[:3]), headers=headers, body=body)


@asynccontextmanager
async def _serving(folder, authority):
    files = authority.issue("server", hosts=["localhost", "127.0.0.1"]).write(folder, "tls")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)
    server = WebServer(folder, authority)
    runner = web.ServerRunner(web.Server(server.handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    server.url = f"https://localhost:{runner.addresses[0][1]}"
    yield server
    await runner.cleanup()


@pytest.fixture(scope="session")
def authority():
    return Authority.create("sources")


@pytest.fixture
async def server(tmp_path_factory, authority):
    async with _serving(tmp_path_factory.mktemp("web"), authority) as server:
        yield server


@pytest.fixture
async def other_server(tmp_path_factory, authority):
    async with _serving(tmp_path_factory.mktemp("web"), authority) as server:
        yield server


@pytest.fixture(scope="session")
def source_tools():
    """The folder that holds sshd, ssh and oras."""
    provide_openssh()
    return _install_source_tools()


def provide_openssh():
    """Forestay takes ssh and ssh-keygen from the PATH, and a plain Debian has neither."""
    if not (shutil.which("ssh") and shutil.which("ssh-keygen")):
        os.environ["PATH"] += f"{os.pathsep}{_install_source_tools()}"


def _install_source_tools():
    async def install(prefix):
        downloads = prefix.parent / "conda"
        gateway = rattler.Gateway(cache_dir=downloads / "index")
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], _PACKAGES, gateway=gateway, virtual_packages=machine)
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

    return installed_once("source-tools", _PACKAGES, lambda prefix: asyncio.run(install(prefix))) / "bin"


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _daemon(command, port, log):
    def listens():
        if process.poll() is not None:
            pytest.fail(f"{command[0]} ended: {log.read_text()}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            eventually(listens)
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def registry(tools, tmp_path_factory):
    """The host and port of a registry on plain HTTP."""
    port = _free_port()
    command = [tools / "crane", "registry", "serve", f"--address=127.0.0.1:{port}"]
    with _daemon(command, port, tmp_path_factory.mktemp("registry") / "log"):
        yield f"127.0.0.1:{port}"


class SshServer:
    def __init__(self, folder, programs):
        self.folder = folder
        self.port = _free_port()
        for name, passphrase in (("host", ""), ("client", ""), ("stranger", ""), ("locked", "open sesame")):
            subprocess.run(
                [programs / "ssh-keygen", "-qted25519", "-N", passphrase, "-f", folder / name], check=True
            )
        (folder / "allowed").write_text(
            (folder / "client.pub").read_text() + (folder / "locked.pub").read_text()
        )

    def url(self, repository):
        return f"ssh://{getpass.getuser()}@localhost:{self.port}{repository.path}"

    def secret(self, identity="client", host_key="host"):
        known = f"[localhost]:{self.port} {(self.folder / f'{host_key}.pub').read_text()}"
        return {"identity": (self.folder / identity).read_text(), "known_hosts": known}


@pytest.fixture(scope="module")
def sshd(source_tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sshd")
    server = SshServer(folder, source_tools)
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{server.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/allowed\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        "PerSourcePenalties no\nDisableForwarding yes\nAcceptEnv GIT_PROTOCOL\n"
        f"SetEnv PATH={os.environ['PATH']}\n"
    )
    command = [source_tools / "sshd", "-D", "-e", "-f", folder / "config"]
    with _daemon(
        _with_own_accounts(command, folder) if os.getuid() == 0 else command, server.port, folder / "log"
    ):
        yield server


def _with_own_accounts(command, folder):
    """As root, sshd needs an account and an empty folder. A mount namespace lends them, to it alone."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        skip_as_unobtainable("a mount namespace, which sshd needs as root")
    (folder / "passwd").write_text(f"root:*:0:0::{folder}:/bin/sh\nsshd:*:74:74::/var/empty:/bin/false\n")
    script = (
        'mount --bind "$0" /etc/passwd && mount -t tmpfs -o mode=755 none /var'
        ' && mkdir /var/empty && exec "$@"'
    )
    return ["unshare", "--mount", "sh", "-c", script, folder / "passwd", *command]
