"""Make a Desired from manifests, with no cluster."""

from forestay.api.content import Manifest, Release
from forestay.api.ledger import Content
from forestay.delivery.model.desired import build, kinds_defined_by
from forestay.kube.discovery import Resource
from forestay.kube.objects import annotation

MARK = "default/Application/shop/web"
_SERVED = {
    "ConfigMap": ("v1", True),
    "Secret": ("v1", True),
    "ServiceAccount": ("v1", True),
    "Pod": ("v1", True),
    "Namespace": ("v1", False),
    "Job": ("batch/v1", True),
    "Deployment": ("apps/v1", True),
    "CustomResourceDefinition": ("apiextensions.k8s.io/v1", False),
    "ValidatingWebhookConfiguration": ("admissionregistration.k8s.io/v1", False),
}
KINDS = {
    (version, kind): Resource(version, kind, f"{kind.lower()}s", namespaced)
    for kind, (version, namespaced) in _SERVED.items()
}


def manifest(kind, name, annotations=None, **fields):
    metadata = {"name": name, "annotations": annotations, **fields.pop("metadata", {})}
    return {
        "apiVersion": _SERVED.get(kind, ["example.com/v1"])[0],
        "kind": kind,
        "metadata": metadata,
        **fields,
    }


def hook(kind, name, events, weight="0"):
    return manifest(kind, name, {"helm.sh/hook": events, "helm.sh/hook-weight": weight})


def argo_hook(kind, name, phases, wave=0, **fields):
    annotations = {"argocd.argoproj.io/hook": phases, "argocd.argoproj.io/sync-wave": str(wave)}
    return manifest(kind, name, annotations, **fields)


def widget_definition():
    names = {"kind": "Widget", "plural": "widgets"}
    spec = {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [{"name": "v1"}]}
    return manifest("CustomResourceDefinition", "widgets.example.com", spec=spec)


def release(*bodies, name="web", wave=0):
    manifests = [Manifest(file=f"{index}.yaml", body=body) for index, body in enumerate(bodies)]
    hooks = [each for each in manifests if annotation(each.body, "helm.sh/hook")]
    return Release(
        name=name, wave=wave, objects=[each for each in manifests if each not in hooks], hooks=hooks
    )


def desired(*releases, registry_auth=None, writes_namespace=True):
    content = Content(namespace="shop", registry_auth=registry_auth, releases=list(releases))
    kinds = {**kinds_defined_by(content), **KINDS}
    return build(content, "digest", kinds, MARK, lambda ref: writes_namespace)
