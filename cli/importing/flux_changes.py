"""What Flux does to a source's objects: patches, common metadata, variables and decryption."""

from forestay.api.model import Json
from forestay.cli.importing.draft import Draft, without_empty
from forestay.cli.importing.original import Part
from forestay.kube.yaml_writer import write_yaml


def of_kustomization(spec: Part) -> Json:
    changes: Json = {key: (spec / key).take(list) or [] for key in ("patches", "images", "components")}
    changes |= {key: spec.text(key) for key in ("namePrefix", "nameSuffix")}
    changes["namespace"] = spec.text("targetNamespace")
    return _with_common_metadata(changes, spec / "commonMetadata")


def of_helm_release(spec: Part) -> Json:
    changes: Json = {"patches": [], "images": []}
    for renderer in spec.items("postRenderers"):
        for key, items in changes.items():
            items.extend((renderer / "kustomize" / key).take(list) or ())
    return _with_common_metadata(changes, spec / "commonMetadata")


def _with_common_metadata(changes: Json, common: Part) -> Json:
    """Flux sets it on each object only. `kustomize.annotations` would reach templates, and restart pods."""
    labels, annotations = (common / "labels").take(dict), (common / "annotations").take(dict)
    if labels:
        changes["labels"] = [{"pairs": labels}]
    if annotations:
        patch = {"apiVersion": "v1", "kind": "Any", "metadata": {"name": "any", "annotations": annotations}}
        changes["patches"] = [*changes["patches"], {"target": {"name": ".*"}, "patch": write_yaml(patch)}]
    return without_empty(changes)


def carry_variables(post_build: Part, namespace: str, draft: Draft) -> None:
    variables = (post_build / "substitute").take(dict)
    if variables or post_build.text("substituteStrategy") == "Always":
        draft.source["variables"] = dict(variables or {})
    for entry in post_build.items("substituteFrom"):
        kind, name = entry.required("kind"), entry.required("name")
        holder = without_empty({"kind": kind, "name": name, "optional": entry.flag("optional")})
        draft.source.setdefault("variablesFrom", []).append(holder)
        draft.needs.append((namespace, f"{kind} {name}"))


def carry_decryption(decryption: Part, namespace: str, draft: Draft) -> None:
    if not decryption.peek(dict):
        return
    decryption.take_if("provider", "sops")
    if name := decryption.text("secretRef.name"):
        draft.source["decryption"] = {"secretRef": {"name": name}}
        draft.needs.append((namespace, f"Secret {name}"))
    else:
        advice = "the controllers' own identity is never used; set its provider and serviceAccountName"
        decryption.lose(advice, is_risky=True)
