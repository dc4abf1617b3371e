"""An Argo CD Application."""

from collections.abc import Iterator

from forestay.api.model import Json
from forestay.api.urls import parse_endpoint
from forestay.cli.importing.argo_source import convert_source
from forestay.cli.importing.draft import Draft, as_name, without_empty
from forestay.cli.importing.original import Loss, Original, Part, Unconvertible

APPLICATION = ("argoproj.io", "Application")
APPLICATION_SET = ("argoproj.io", "ApplicationSet")
PROJECT = ("argoproj.io", "AppProject")

LOCAL = ("https://kubernetes.default.svc", "https://kubernetes.default.svc:443", "in-cluster")
_ALWAYS_SO = (
    "ApplyOutOfSyncOnly=true",
    "CreateNamespace=true",
    "FailOnSharedResource=true",
    "PruneLast=true",
    "RespectIgnoreDifferences=true",
    "ServerSideApply=true",
    "Validate=true",
    "Validate=false",
    "Delete=false",
)
_RECREATE = 'annotate each object that may be recreated forestay.dev/replace: "true"'
_OPTION_ADVICE = {"Replace=true": _RECREATE, "Force=true": _RECREATE, "Prune=confirm": "pruning is left off"}
_CAPABILITIES = Loss("a chart is told the cluster's own")
_POINTERS = Loss("name the fields in jsonPointers", is_risky=True)
_LOSSES = {
    "project": Loss("write the project's limits as a Policy"),
    "info": Loss("put it in annotations"),
    "retry": Loss("Forestay tries again by itself, with back-off", is_general=True),
    "commonAnnotationsEnvsubst": Loss("write the values into the annotations", is_risky=True),
    "ignoreMissingComponents": Loss("every component must exist; remove those that do not"),
    "kustomize.version": Loss("Forestay uses its own Kustomize"),
    "helm.version": Loss("Forestay uses its own Helm"),
    "kubeVersion": _CAPABILITIES,
    "apiVersions": _CAPABILITIES,
    "jsonnet": Loss("Forestay runs no Jsonnet; commit its output", is_risky=True),
    "fileParameters": Loss("put the files' content in a values file", is_risky=True),
    "ignoreMissingValueFiles": Loss("every values file must exist; remove those that do not"),
    "passCredentials": Loss("credentials go only to their own server"),
    "skipCrds": Loss("a chart's crds/ are always applied", is_risky=True),
    "skipSchemaValidation": Loss("values are always checked against the chart's schema"),
    "jqPathExpressions": _POINTERS,
    "managedFieldsManagers": _POINTERS,
}


def convert(original: Original) -> Draft:
    spec = original.spec
    source = convert_source(original)
    draft = Draft(
        original, source, spec.text("destination.namespace") or "default", _cluster(spec / "destination")
    )
    automated = spec / "syncPolicy.automated"
    is_automated = automated.peek(dict) is not None and (automated / "enabled").take(bool) is not False
    draft.policy = {
        "automated": is_automated,
        "prune": automated.flag("prune") and is_automated,  # a sync by hand prunes only on request
        "allowEmpty": automated.flag("allowEmpty"),
        "historyMax": (spec / "revisionHistoryLimit").take(int),
    }
    if draft.policy["historyMax"] == 0:  # which would keep all
        draft.policy["historyMax"] = 1
    if not automated.flag("selfHeal") and is_automated:
        draft.spec["driftDetection"] = "manifest"
    _sync_options(spec / "syncPolicy", draft)
    marks = spec / "syncPolicy.managedNamespaceMetadata"
    draft.namespace_metadata = without_empty(
        {key: (marks / key).take(dict) for key in ("labels", "annotations")}
    )
    draft.spec["ignoreDifferences"] = list(_ignored(spec))
    if any("resources-finalizer" in (each.peek(str) or "") for each in original.metadata.items("finalizers")):
        advice = "deleting the Application leaves everything running; set deletionPolicy once you have moved"
        (original.metadata / "finalizers").lose(advice, is_general=True)
    draft.notes += original.losses(_LOSSES)
    return draft


def _cluster(destination: Part) -> str:
    field = "name" if destination.text("name") else "server"
    if (written := destination.required(field).rstrip("/")) in LOCAL:
        return ""
    try:
        name = as_name(written if field == "name" else parse_endpoint(written).host)
    except ValueError as error:
        raise Unconvertible(f"{destination / field} names no cluster: it {error}") from None
    if not name:
        raise Unconvertible(f"{destination / field} names no cluster")
    (destination / field).lose(f"register that cluster as the Cluster {name}, and grant it in a Policy")
    return name


def _sync_options(policy: Part, draft: Draft) -> None:
    for entry in policy.items("syncOptions"):
        option = entry.take(str) or ""
        if option in ("Prune=false", "Prune=confirm"):
            draft.policy["prune"] = False
        if option not in (*_ALWAYS_SO, "Prune=false"):
            entry.lose(f"{option}: {_OPTION_ADVICE.get(option, 'Forestay has no counterpart')}")


def _ignored(spec: Part) -> Iterator[Json]:
    for rule in spec.items("ignoreDifferences"):
        group, kind, name = rule.text("group"), rule.required("kind"), rule.text("name")
        pointers = (rule / "jsonPointers").take(list)
        if "*" in kind + name or ("*" in group and group != "*"):
            rule.lose("a rule names one kind, without patterns; write one for each", is_risky=True)
        elif pointers:
            if rule.text("namespace"):
                (rule / "namespace").lose("the rule holds in every namespace")
            scope = {} if group == "*" else {"group": group}
            yield scope | without_empty({"kind": kind, "name": name, "jsonPointers": pointers})
