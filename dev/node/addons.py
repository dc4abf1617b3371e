"""Cluster DNS and the default StorageClass. Both are daemons beside the control plane, and cost no pod."""

import json
import os
import sys
from pathlib import Path

from forestay.api.model import Json
from forestay.dev import network
from forestay.dev.applying import apply_all
from forestay.dev.credentials import CONTEXT, DNS, PROVISIONER
from forestay.dev.daemons import NotYet
from forestay.dev.node import provisioner
from forestay.dev.node.sandbox import Sandbox, node_folder
from forestay.dev.site import Site
from forestay.install.errors import InstallError
from forestay.install.running import Command, run
from forestay.install.tools import install_program

_COREDNS = "coredns==1.8.4"
_RBAC = "rbac.authorization.k8s.io"
_STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": provisioner.NAME,
    "volumeBindingMode": "WaitForFirstConsumer",
}


def start_dns(site: Site, sandbox: Sandbox, busybox: Path) -> None:
    if not site.daemons.process(DNS):
        site.report("Starting CoreDNS")
        rules = [
            _rule("", "endpoints namespaces pods services", "list watch"),
            _rule("discovery.k8s.io", "endpointslices", "list watch"),
        ]
        apply_all(site.api, _rights(DNS, rules))
        file = site.directory.state / "Corefile"
        file.write_text(_corefile(site.credentials.kubeconfig(DNS).relative_to(site.directory.state)))
        site.daemons.ensure(DNS, [*sandbox.in_network(), install_program(DNS, _COREDNS), "-conf", file.name])
    question = ("-type=a", f"kubernetes.default.svc.{network.DOMAIN}", network.FIRST_NODE.address)
    lookup: Command = [*sandbox.in_network(), busybox, "timeout", "1", busybox, "nslookup", *question]
    site.daemons.wait_for("DNS", lambda: _check_dns(lookup), needs=[DNS])


def start_provisioner(site: Site) -> None:
    if site.daemons.process(PROVISIONER):
        return
    rules = [
        _rule("", "persistentvolumeclaims", "list watch"),
        _rule("", "persistentvolumes", "list watch create delete"),
        _rule("", "events", "create"),
        _rule("storage.k8s.io", "storageclasses", "get"),
    ]
    apply_all(site.api, [*_rights(PROVISIONER, rules), _STORAGE_CLASS])
    nodes = network.node_ids(site.settings.nodes)
    roots = json.dumps({node.name: str(node_folder(site.directory, node)) for node in nodes})
    command: Command = [sys.executable, "-m", provisioner.__name__, str(site.settings.api_port)]
    site.daemons.ensure(PROVISIONER, [*command, site.credentials.folder, roots], os.environ)


def _corefile(kubeconfig: Path) -> str:
    """Nothing is forwarded: a name outside the cluster does not exist."""
    return f"""\
{network.DOMAIN} in-addr.arpa {{
    bind {network.FIRST_NODE.address}
    errors
    kubernetes {{
        kubeconfig {kubeconfig} {CONTEXT}
    }}
}}
. {{
    bind {network.FIRST_NODE.address}
    template ANY ANY {{
        rcode NXDOMAIN
    }}
}}
"""


def _check_dns(lookup: Command) -> None:
    try:
        answer = run(lookup)
    except InstallError as error:
        raise NotYet(error) from None
    if network.API_SERVICE_ADDRESS not in answer:
        raise NotYet(answer)


def _rule(group: str, resources: str, verbs: str) -> Json:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


def _rights(user: str, rules: list[Json]) -> list[Json]:
    common = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": user}}
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": user},
        "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": user}],
    }
    return [
        {**common, "kind": "ClusterRole", "rules": rules},
        {**common, "kind": "ClusterRoleBinding", **binding},
    ]
