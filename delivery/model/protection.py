"""The annotations and labels, Forestay's and other tools', that protect an object from deletion."""

from forestay.api.model import Json
from forestay.api.names import GROUP
from forestay.kube.objects import annotation, dig

_FLUX = "kustomize.toolkit.fluxcd.io"
# An annotation keeps an object if one of its comma-separated values is among these, in any case.
_PROTECTIONS = {
    f"{GROUP}/prune": {"false"},
    "helm.sh/resource-policy": {"keep"},
    "client.lifecycle.config.k8s.io/deletion": {"detach"},
    "cli-utils.sigs.k8s.io/on-remove": {"keep"},
    "argocd.argoproj.io/sync-options": {"prune=false", "prune=confirm", "delete=false", "delete=confirm"},
    f"{_FLUX}/prune": {"disabled"},
    f"{_FLUX}/reconcile": {"disabled"},
    f"{_FLUX}/ssa": {"ignore"},
}


def protection(body: Json) -> str | None:
    """Describe the annotation or label that protects the object from deletion, or return None."""
    for name, keeping in _PROTECTIONS.items():
        marks = {"annotated": annotation(body, name)}
        if name.startswith(_FLUX):  # Flux also reads these keys as labels
            marks["labelled"] = dig(body, "metadata", "labels", name)
        for how, text in marks.items():
            for value in map(str.strip, (text or "").split(",")):
                if value.lower() in keeping:
                    return f'it is {how} {name}: "{value}"'
    return None
