"""Run git against one remote. Credentials go in its environment and in files, never in arguments."""

import asyncio
import os
import re
import ssl
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import aiohttp

from forestay.api.reasons import Reason
from forestay.api.urls import Location, without_query
from forestay.delivery.failures import Failure, Retryable, Stalled
from forestay.delivery.sources.disk import disk_full, is_full
from forestay.delivery.sources.flights import Visit
from forestay.delivery.sources.git import http_trace
from forestay.delivery.sources.network import admit, one_address
from forestay.delivery.sources.paths import too_large
from forestay.delivery.sources.programs import Outcome, run_online, summary
from forestay.delivery.sources.web import Web, not_the_source, untrusted

_ENVIRONMENT = {
    "GIT_DIR": "git",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_SSH_COMMAND": "ssh -F ssh_config",
    "GIT_SSH_VARIANT": "ssh",
}
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.protectHFS": "true",
    "fetch.unpackLimit": "1",  # one pack, which the limit on a file's size then bounds
    "maintenance.auto": "false",
    "gc.auto": "0",
    "protocol.version": "2",
    "http.followRedirects": "false",
}
_SSH_CONFIG = """\
BatchMode yes
StrictHostKeyChecking yes
UserKnownHostsFile known_hosts
GlobalKnownHostsFile /dev/null
UpdateHostKeys no
CheckHostIP no
IdentityFile identity
IdentitiesOnly yes
IdentityAgent none
PreferredAuthentications publickey
ConnectTimeout 15
"""
_REFS_PATH = "/info/refs"
_REDIRECTED = re.compile(r"returned error: 30[12378]")
_GARBLED = re.compile(r"is this a git repository|invalid server response|bad line length")
# Git's protocol starts with a length in hexadecimal, and a plain file of refs with a hash.
_GIT_ANSWER = re.compile(rb"[0-9a-f]{4}")
_OWN_DISK_FULL = re.compile(r"^(?!remote:).*(No space left on device|Disk quota exceeded)", re.MULTILINE)
_NOT_WRITTEN = re.compile(r"unable to (write|create)|cannot create directory")
_UNTRUSTED = re.compile(r"certificate (verification failed|problem)|certificate subject name|verify failed")
_DENIED = re.compile(r"could not read Username|Authentication failed|error: 40[13]|Permission denied \(")


@dataclass
class GitRemote:
    url: str
    web: Web
    folder: Path
    """Scratch space, which holds the bare repository `git` and the files that git and ssh read."""

    async def local(
        self, *arguments: str, settings: dict[str, str] | None = None, **variables: str
    ) -> Outcome:
        environment = _ENVIRONMENT | {"GIT_ALLOW_PROTOCOL": ""} | variables
        every = _SETTINGS | (settings or {})
        environment["GIT_CONFIG_COUNT"] = str(len(every))
        for index, (key, value) in enumerate(every.items()):
            environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return await run_online(["git", *arguments], self.folder, self.web.limits, environment)

    async def contact(
        self, command: list[str], *after_url: str, tolerated: re.Pattern[str] | None = None
    ) -> Outcome:
        """Run a command that uses the network, and raise if it fails in a way that is not `tolerated`."""
        outcome = await self._contact(command, after_url)
        if outcome.code and _REDIRECTED.search(outcome.errors):  # followed here, so that Policies judge it
            async with self._get_refs() as answer:
                target = without_query(str(answer.url))
            if not target.endswith(_REFS_PATH):
                raise self.web.credentials.refused_by(self.url)  # sent to a login page
            self.url = target.removesuffix(_REFS_PATH)
            outcome = await self._contact(command, after_url)
        if outcome.code and _GARBLED.search(outcome.errors):
            await self.require_git_server()
        if outcome.code and not (tolerated and tolerated.search(outcome.errors)):
            raise self._failure(outcome)
        return outcome

    async def require_git_server(self) -> None:
        """Raise if the URL serves a web page, which git would take for a repository with no branches."""
        if not self.url.startswith(("https://", "http://")):
            return
        start = b""
        with suppress(Retryable):  # git got through, perhaps with a CA that this request lacks
            async with self._get_refs() as answer:
                start = await answer.content.read(1024) if answer.status == 200 else b""
        if start.strip() and not _GIT_ANSWER.match(start):
            raise not_the_source(self.url, "a Git repository")

    def _get_refs(self) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        def permit(visit: Visit) -> None:
            """Policies name repositories, not the paths that git asks for under them."""
            if isinstance(visit, str):
                self.web.permit(visit.removesuffix(_REFS_PATH))
            else:
                self.web.permit(visit._replace(url=visit.url.removesuffix(_REFS_PATH)))

        web = replace(self.web, permit=permit)
        return web.get(f"{self.url.rstrip('/')}{_REFS_PATH}?service=git-upload-pack")

    async def _contact(self, command: list[str], after_url: tuple[str, ...]) -> Outcome:
        location = admit(self.url, self.web.permit, self.web.allow_local)
        arguments = (*command, "--", self.url, *after_url)
        if location.scheme in ("https", "http"):
            return await self._over_http(arguments, location)
        if location.scheme == "ssh":
            await self._prepare_ssh(location)
        return await self.local(*arguments, GIT_ALLOW_PROTOCOL=location.scheme)

    async def _over_http(self, arguments: tuple[str, ...], location: Location) -> Outcome:
        pauses, key, tries = self.web.pauses, self.web.pause_key, 0
        while True:
            await pauses.wait(key, tries)
            settings = await self._http_settings(location)
            outcome = await self.local(
                *arguments, settings=settings, GIT_ALLOW_PROTOCOL=location.scheme, **http_trace.ENVIRONMENT
            )
            errors, (status, headers) = http_trace.take_apart(outcome.errors)
            retry_after, date = headers.get("retry-after", ""), headers.get("date", "")
            if not outcome.code or not pauses.note(key, status, retry_after, date):
                return outcome._replace(errors=errors)
            tries += 1

    async def _http_settings(self, location: Location) -> dict[str, str]:
        route = await self.web.route(location, self.url)
        settings = {"http.proxy": route.proxy or ""}
        if route.addresses and location.host not in route.addresses:
            addresses = ",".join(f"[{text}]" if ":" in text else text for text in route.addresses)
            settings["http.curloptResolve"] = f"{location.host}:{location.port}:{addresses}"
        if login := self.web.credentials.authorization(location):
            settings["http.extraHeader"] = f"Authorization: {login}"
        if ca_file := await asyncio.to_thread(self._ca_file):
            settings["http.sslCAInfo"] = ca_file
        if ca_folder := os.environ.get("SSL_CERT_DIR"):
            settings["http.sslCAPath"] = ca_folder
        return settings

    def _ca_file(self) -> str | None:
        system = os.environ.get("GIT_SSL_CAINFO") or ssl.get_default_verify_paths().cafile
        if not self.web.credentials.ca:
            return system
        trusted = Path(system).read_bytes() if system else b""
        (self.folder / "ca.crt").write_bytes(trusted + b"\n" + self.web.credentials.ca.encode())
        return str(self.folder / "ca.crt")

    async def _prepare_ssh(self, location: Location) -> None:
        credentials = self.web.credentials
        route = await self.web.route(location, self.url)
        if not credentials.identity or not credentials.known_hosts:
            message = f"{self.url} needs a secretRef whose Secret has the keys identity and known_hosts"
            raise Retryable(Reason.AUTHENTICATION_FAILED, message)
        address = one_address(route.addresses)
        known_as = location.host if location.port == 22 else f"[{location.host}]:{location.port}"
        files = {
            "ssh_config": f"{_SSH_CONFIG}HostName {address}\nHostKeyAlias {known_as}\n".encode(),
            "identity": credentials.identity.replace(b"\r\n", b"\n").strip() + b"\n",
            "known_hosts": credentials.known_hosts,
        }
        for name, content in files.items():
            (self.folder / name).touch(mode=0o600)
            (self.folder / name).write_bytes(content)

    def _failure(self, outcome: Outcome) -> Failure:
        credentials, errors = self.web.credentials, outcome.errors
        if "File too large" in errors:
            return too_large(self.url, self.web.limits)
        if self._lacks_room(outcome):
            return disk_full()
        if "Host key verification failed" in errors:
            message = f"the host key of {self.url} is not the one in known_hosts of {credentials.name}"
            return Retryable(Reason.AUTHENTICATION_FAILED, message)
        if _DENIED.search(errors):
            denial = credentials.refused_by(self.url)
            hint = ", whose identity must be a private key without a passphrase" * ("publickey" in errors)
            return denial.reworded(denial.message + hint)
        if _UNTRUSTED.search(errors):
            return untrusted(self.url)
        cause = summary(re.sub(r"//[^/\s]*@", "//", credentials.hide(errors)), 500)
        return Retryable(Reason.SOURCE_UNREACHABLE, f"{self.url} could not be fetched: {cause}")

    async def output_of(self, *arguments: str) -> bytes:
        """Run a command that uses no network, and raise with the cause if it fails."""
        outcome = await self.local(*arguments)
        if not outcome.code:
            return outcome.output
        if self._lacks_room(outcome):
            raise disk_full()
        message = f"{self.url} cannot be checked out: {summary(outcome.errors, 500)}"
        if _NOT_WRITTEN.search(outcome.errors) and "name too long" not in outcome.errors:
            raise Retryable(Reason.RENDER_FAILED, f"{message}; check the disk that holds --cache-dir")
        raise Stalled(Reason.SOURCE_REFUSED, message)

    def _lacks_room(self, outcome: Outcome) -> bool:
        return bool(_OWN_DISK_FULL.search(outcome.errors)) or is_full(self.folder)
