"""A CustomResourceDefinition with the same schema as one of Forestay's kinds."""

from contextlib import contextmanager

from forestay.api.names import VERSION
from forestay.api.schema import structural_schema
from tests.support.waiting import eventually

TWIN_GROUP = "twin.example"


def custom_kind(group, kind_name, plural, schema, namespaced=True, **version):
    version = {"name": VERSION, "served": True, "storage": True} | version
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced" if namespaced else "Cluster",
            "names": {"kind": kind_name, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def definition(kind, group=TWIN_GROUP):
    columns = [
        {"name": each.name, "type": each.type, "jsonPath": each.path, "description": each.description}
        | {"priority": int(each.wide)}
        for each in kind.columns
    ]
    schema = structural_schema(kind.model)
    version = {"subresources": {"status": {}}, "additionalPrinterColumns": columns}
    return custom_kind(group, kind.name, kind.plural, schema, kind.namespaced, **version)


@contextmanager
def installed(kubernetes, *kinds):
    """Removed afterwards, since kubectl would take a bare `applications` to mean the twin."""
    paths = [f"/apis/{TWIN_GROUP}/{VERSION}/{kind.plural}" for kind in kinds]
    kubernetes.apply(*map(definition, kinds))
    try:
        eventually(lambda: all(kubernetes.request("GET", path).status == 200 for path in paths))
        yield
    finally:
        for kind in kinds:
            _uninstall(kubernetes, kind)


def _uninstall(kubernetes, kind):
    group = f"/apis/{TWIN_GROUP}/{VERSION}"
    for item in kubernetes.get(f"{group}/{kind.plural}")["items"]:
        metadata = item["metadata"]
        if "finalizers" in metadata:
            scope = f"namespaces/{metadata['namespace']}/" if kind.namespaced else ""
            path = f"{group}/{scope}{kind.plural}/{metadata['name']}"
            kubernetes.request("PATCH", path, {"metadata": {"finalizers": None}})
    kubernetes.kubectl("delete", "crd", f"{kind.plural}.{TWIN_GROUP}", "--timeout=60s")
