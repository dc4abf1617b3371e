"""The old tools' own objects, which lie among ordinary manifests and must stay out of Forestay's renders.

If Forestay delivered a HelmRelease, Flux would go on fighting it for the chart's objects, and the render
would fail once Flux is gone. A patch in the Application drops them, so no manifest has to be edited and the
old tool keeps reading the same folders until the move is done.
"""

from collections.abc import Iterable

from forestay.api.model import Json
from forestay.cli.importing import argo
from forestay.cli.importing.draft import Draft
from forestay.kube.objects import dig, group_of

_DELETE = "{$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}"
_PART_OF = "app.kubernetes.io/part-of"
_ARGO_KINDS = [kind for _, kind in (argo.APPLICATION, argo.APPLICATION_SET, argo.PROJECT)]


def target_for(body: Json) -> Json | None:
    """The patch target that covers it, if it is one of the old tools' own."""
    group = group_of(body["apiVersion"])
    if group.endswith((".toolkit.fluxcd.io", ".extensions.fluxcd.io")):
        return {"group": ".*[.](toolkit|extensions)[.]fluxcd[.]io"}
    if group == "argoproj.io" and body["kind"] in _ARGO_KINDS:
        return {"group": group, "kind": "|".join(_ARGO_KINDS)}
    if dig(body, "metadata", "labels", _PART_OF) == "flux":
        is_installation = dig(body, "metadata", "labels", "app.kubernetes.io/instance") == "flux-system"
        return (
            {"labelSelector": f"{_PART_OF}=flux,app.kubernetes.io/instance=flux-system"}
            if is_installation
            else None
        )
    return None


def dropping(targets: Iterable[Json]) -> list[Json]:
    distinct = {str(target): target for target in targets}
    return [{"target": target, "patch": _DELETE} for target in distinct.values()]


def with_patches(source: Json, patches: list[Json]) -> Json:
    changes = source.get("kustomize", {})
    return (
        source | {"kustomize": changes | {"patches": [*changes.get("patches", ()), *patches]}}
        if patches
        else source
    )


def leave_out(rendered: list[Json], draft: Draft) -> list[Json]:
    """Patch the draft, and return the objects that remain."""
    draft.source = with_patches(draft.source, dropping(filter(None, map(target_for, rendered))))
    return [each for each in rendered if not target_for(each)]
