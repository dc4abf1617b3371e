"""The real Argo CD beside a local cluster, for tests and measurements.

conda-forge's `argocd` is the whole program, and ARGOCD_BINARY_NAME says which part it is. The controller
listens on every address, so all parts run in a network of their own, from which only kube-apiserver can be
reached. They share the machine's files, so they can read a `file://` repository.
"""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from forestay.api.model import Json
from forestay.dev.applying import apply_all
from forestay.dev.daemons import NotYet
from forestay.dev.node import relay
from forestay.dev.node.machine import SYSTEM_PATH
from forestay.dev.node.packages import install_runtime
from forestay.dev.site import Site
from forestay.install.errors import InstallError
from forestay.install.running import Command
from forestay.install.tools import install_packages, installed_once

PACKAGES = ("argocd-cli==3.4.3", "redis-server==8.8.0")
API_VERSION = "argoproj.io/v1alpha1"
DESTINATION = "https://kubernetes.default.svc"
CONTROLLER = "argocd-application-controller"
REPO_SERVER = "argocd-repo-server"
REDIS = "argocd-redis"

_NETWORK = "argocd-network"
_RELAY = "argocd-relay"
_REDIS_PORT, _REPO_SERVER_PORT, _METRICS_PORT = 6379, 8081, 8082
_LISTENING = "0A"  # a socket's state in /proc/net/tcp
_KINDS = ("Application", "ApplicationSet", "AppProject")


def install_argo_cd() -> Path:
    """Return the folder that holds the programs, installing them on first use."""
    return installed_once("argo-cd", PACKAGES, lambda prefix: install_packages(PACKAGES, prefix)) / "bin"


class ArgoCD:
    """Its parts are daemons of the cluster, so `site.daemons` has their logs and processes by name."""

    def __init__(self, site: Site, namespace: str = "argocd") -> None:
        self.namespace = namespace
        self.applications = f"/apis/{API_VERSION}/namespaces/{namespace}/applications"
        self._site = site
        self._daemons = site.daemons

    def application(self, name: str, source: Json, namespace: str, **spec: object) -> Json:
        """An Application that delivers to `namespace` of this cluster. Keywords go into its spec."""
        destination = {"server": DESTINATION, "namespace": namespace}
        return {
            "apiVersion": API_VERSION,
            "kind": "Application",
            "metadata": {"name": name, "namespace": self.namespace},
            "spec": {"project": "default", "source": source, "destination": destination, **spec},
        }

    @contextmanager
    def running(
        self, settings: Mapping[str, str] | None = None, controller_flags: Sequence[str] = ()
    ) -> Iterator[None]:
        """`settings` go into argocd-cm. Afterwards its objects stay in the cluster, and its processes end."""
        if os.geteuid() != 0:
            raise InstallError("Argo CD runs in a network namespace of its own, which needs root.")
        programs = install_argo_cd()
        self._create_objects(settings or {})
        with ExitStack() as stack:
            # Not in the cluster's folder, since the path of a Unix socket must be short.
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="argocd-"))
            for name in (_NETWORK, _RELAY, REDIS, REPO_SERVER, CONTROLLER):
                stack.callback(self._daemons.kill, name)
            self._start_parts(programs, Path(home), controller_flags)
            yield

    def _create_objects(self, settings: Mapping[str, str]) -> None:
        api = self._site.api
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}}
        apply_all(api, [namespace, *map(_definition, _KINDS)])

        def check_served() -> None:
            if len(api.probe(f"/apis/{API_VERSION}").json["resources"]) < len(_KINDS):
                raise NotYet("discovery lacks some of them")

        self._daemons.wait_for("Argo CD's kinds", check_served, needs=[])

        def named(api_version: str, kind: str, name: str, **content: object) -> Json:
            labels = {"app.kubernetes.io/part-of": "argocd"}
            metadata = {"name": name, "namespace": self.namespace, "labels": labels}
            return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}

        everything = {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        }
        objects = [
            named("v1", "ConfigMap", "argocd-cm", data=dict(settings)),
            named("v1", "Secret", "argocd-secret", stringData={"server.secretkey": secrets.token_hex()}),
            named(API_VERSION, "AppProject", "default", spec=everything),
        ]
        apply_all(api, objects)

    def _start_parts(self, programs: Path, home: Path, controller_flags: Sequence[str]) -> None:
        pid = self._start_network(home)
        environment = {
            "PATH": os.pathsep.join([str(programs), str(self._site.tools), os.environ["PATH"]]),
            "HOME": str(home),
            "TMPDIR": str(home),
            "KUBECONFIG": str(self._site.credentials.kubeconfig("admin")),
            "ARGOCD_FAKE_IN_CLUSTER": "true",
            "ARGOCD_GPG_ENABLED": "false",
            "ARGOCD_ASK_PASS_SOCK": str(home / "ask-pass.sock"),
            "ARGOCD_PLUGINSOCKFILEPATH": str(home),
        }
        argocd, redis = programs / "argocd", f"--redis=127.0.0.1:{_REDIS_PORT}"
        controller = [f"--repo-server=127.0.0.1:{_REPO_SERVER_PORT}", f"--namespace={self.namespace}"]
        parts: list[tuple[str, int, Command]] = [
            (REDIS, _REDIS_PORT, [programs / "redis-server", "--save", "", "--dir", home]),
            (REPO_SERVER, _REPO_SERVER_PORT, [argocd, redis]),
            (CONTROLLER, _METRICS_PORT, [argocd, redis, *controller, *controller_flags]),
        ]
        for name, port, command in parts:
            inside = [_system("nsenter"), f"--target={pid}", "--net", *command]
            self._daemons.ensure(name, inside, environment | {"ARGOCD_BINARY_NAME": name})
            self._daemons.wait_for(name, partial(_check_listening, pid, port), needs=[name])

    def _start_network(self, home: Path) -> int:
        """Return the id of the process that holds the namespace."""
        is_up, is_relayed = home / "network.ready", home / "relay.ready"
        busybox = install_runtime(self._site.report) / "bin/busybox"  # a plain Debian has no `ip`
        script = '"$0" ip link set lo up && : > "$1" && exec sleep infinity'
        hold: Command = ["sh", "-c", script, busybox, is_up]
        self._daemons.ensure(_NETWORK, [_system("unshare"), "--net", *hold], {"PATH": SYSTEM_PATH})
        self._daemons.wait_for(_NETWORK, is_up.stat, needs=[_NETWORK])
        holder = self._daemons.process(_NETWORK)
        assert holder
        ends = [f"/proc/{holder.pid}/ns/net", "/proc/self/ns/net", str(self._site.settings.api_port)]
        self._daemons.ensure(_RELAY, [sys.executable, "-m", relay.__name__, *ends, is_relayed], os.environ)
        self._daemons.wait_for(_RELAY, is_relayed.stat, needs=[_RELAY])
        return holder.pid


def _definition(kind: str) -> Json:
    """The package has no CRDs. Argo CD needs neither their schemas nor a status subresource."""
    group, version = API_VERSION.split("/")
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def _check_listening(pid: int, port: int) -> None:
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    sockets = (line.split() for table in tables for line in table.read_text().splitlines())
    if not any(local.endswith(f":{port:04X}") and state == _LISTENING for _, local, _, state, *_ in sockets):
        raise NotYet(f"nothing listens on port {port}")


def _system(program: str) -> str:
    return shutil.which(program, path=SYSTEM_PATH) or program
