"""Start Applications, and know the moment at which they are synced."""

from collections.abc import Callable, Collection

from benchmarks.stack import Stack, check, forestay_object
from forestay.api.model import Json
from forestay.kube.objects import dig
from tests.support.applications import API, config_map
from tests.support.repository import Repository

ADMIN = "forestay-admin"
KUBE_PROMETHEUS = {
    "destination": {"namespace": "monitoring"},
    "allow": {
        "namespaces": ["monitoring", "default", "kube-system"],
        "clusterResources": ["*"],
        "hostPaths": ["/"],
        "networks": ["host"],
        "privileged": True,
        "rbac": True,
    },
}


def application(name: str, namespace: str, repository: Repository, source: Json, **spec: Json) -> Json:
    policy = {"automated": True, "prune": True} | spec.pop("syncPolicy", {})
    spec |= {"source": {"repoURL": repository.url} | source, "syncPolicy": policy}
    return forestay_object("Application", name, namespace, spec)


def settings(name: str, value: object = 0) -> Json:
    return config_map(name, **{f"key{index}": f"{name}-{value}-{index}" for index in range(10)})


def until_synced(
    stack: Stack, namespace: str, names: Collection[str], commit: str, start: Callable[[], object]
) -> None:
    path, left = f"{API}/namespaces/{namespace}/applications", set(names)
    since = stack.get(path, params={"limit": 1})["metadata"]["resourceVersion"]
    start()
    while left:
        with stack.watch(path, params={"resourceVersion": since}, timeout=900) as events:
            for event in events:
                check(event["type"] != "ERROR", event)
                metadata, status = event["object"]["metadata"], event["object"]["status"]
                since, last = metadata["resourceVersion"], dig(status, "sync", "lastSync") or {}
                if metadata["name"] in left and last.get("revision") == commit and "operation" not in status:
                    check(last["succeeded"], last)
                    left.remove(metadata["name"])
                if not left:
                    return


def refresh(stack: Stack, namespace: str, name: str, **body: bool) -> None:
    answer = stack.request("POST", f"{API}/namespaces/{namespace}/applications/{name}/sync", body)
    check(answer.status == 200, answer)


def count_objects(stack: Stack, namespace: str, resources: str = "configmaps") -> int:
    names = stack.kubectl("get", resources, "--namespace", namespace, "--output=name").stdout.split()
    return sum("kube-root-ca.crt" not in name for name in names)
