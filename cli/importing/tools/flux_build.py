"""What Flux would apply: `flux build` for a Kustomization, and Helm followed by that for a HelmRelease."""

import asyncio
import tempfile
from collections.abc import Sequence
from pathlib import Path

from forestay.api.model import Json
from forestay.cli.importing.tools.running import objects_in, output_of
from forestay.delivery.render.order import Capabilities
from forestay.kube.objects import annotation, dig
from forestay.kube.yaml_writer import write_json

_OWN_LABELS = ("kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace")
_SHAPING = (
    *("targetNamespace", "patches", "images", "components", "ignoreMissingComponents"),
    *("namePrefix", "nameSuffix", "commonMetadata"),
)


async def build(
    tree: Path, path: str, spec: Json, variables: dict[str, str] | None, *, may_fetch: bool = False
) -> list[Json]:
    """`tree` is a private copy in a folder of its own, since Flux edits the kustomization while it builds.

    Without a cluster Flux skips `substituteFrom`, so `variables` must hold those values too.
    """
    shaping = {key: spec[key] for key in _SHAPING if key in spec}
    if variables is not None:  # with no variable at all, Flux would not even fill in defaults
        shaping["postBuild"] = {"substitute": variables or {"forestay_unused": ""}}
    kustomization = {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": "original", "namespace": "default"},
        "spec": shaping | {"sourceRef": {"kind": "GitRepository", "name": "original"}},
    }
    await asyncio.to_thread((tree.parent / "original.json").write_bytes, write_json(kustomization))
    flags = [
        "--namespace=default",
        "--dry-run",
        "--kustomization-file=original.json",
        f"--path={tree / path}",
    ]
    output = await output_of(
        ["flux", "build", "kustomization", "original", *flags], tree.parent, may_fetch=may_fetch
    )
    objects = objects_in(output)
    for body in objects:
        for label in _OWN_LABELS:
            body["metadata"].get("labels", {}).pop(label, None)
    return objects


async def release(
    tree: Path, chart: Json, namespace: str, values: Sequence[bytes], spec: Json, told: Capabilities
) -> list[Json]:
    """`chart` is an Application's, in `tree`. `values` follow its files, and the spec's come last."""
    files = [tree / each for each in chart.get("values", ())]
    for index, data in enumerate([*values, write_json(spec.get("values") or {})]):
        files.append(tree.parent / f"values-{index}.yaml")
        await asyncio.to_thread(files[-1].write_bytes, data)
    command = [
        *("helm", "template", f"--namespace={namespace}", f"--kube-version={told.kube_version}"),
        f"--api-versions={','.join(told.api_versions)}",
        *(f"--values={file}" for file in files),
    ]
    target = ["--", chart["release"], str(tree / chart["path"])]
    everything = objects_in(await output_of([*command, "--include-crds", *target], tree.parent))
    changes = [dig(each, "kustomize") or {} for each in spec.get("postRenderers") or ()]
    changes += [{"commonMetadata": spec["commonMetadata"]}] if spec.get("commonMetadata") else []
    if not changes:
        return everything
    # Post-renderers see neither the hooks nor the chart's crds/.
    objects = objects_in(await output_of([*command, "--no-hooks", *target], tree.parent))
    names = {(each["kind"], dig(each, "metadata", "name")) for each in objects}
    apart = [
        each
        for each in everything
        if annotation(each, "helm.sh/hook") or (each["kind"], dig(each, "metadata", "name")) not in names
    ]
    for change in changes:
        with tempfile.TemporaryDirectory(dir=tree.parent) as folder:
            objects = await build(_written(Path(folder, "tree"), objects), ".", change, None)
    return objects + apart


def _written(folder: Path, objects: list[Json]) -> Path:
    folder.mkdir()
    (folder / "objects.yaml").write_bytes(b"\n---\n".join(map(write_json, objects)))
    (folder / "kustomization.yaml").write_text("resources: [objects.yaml]\n")
    return folder
