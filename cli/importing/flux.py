"""Flux's Kustomizations and HelmReleases."""

from collections.abc import Iterator

from forestay.api.model import Json
from forestay.cli.importing import flux_changes, flux_sources
from forestay.cli.importing.draft import (
    Draft,
    as_name,
    pinned,
    published_chart,
    repository_path,
    without_empty,
)
from forestay.cli.importing.flux_sources import Sources
from forestay.cli.importing.original import Loss, Original, Part, Unconvertible

KUSTOMIZATION = ("kustomize.toolkit.fluxcd.io", "Kustomization")
HELM_RELEASE = ("helm.toolkit.fluxcd.io", "HelmRelease")

_RETRIES = Loss("Forestay tries again by itself, with back-off")
_HEALTH = Loss("health follows kstatus, and a dependency must be Ready")
_RECREATE = Loss('annotate each object that may be recreated forestay.dev/replace: "true"')
_CHECKED = Loss("every render is checked")
_CRDS = Loss("a chart's crds/ are applied at every sync", is_risky=True)
_WAIT = Loss("syncPolicy.wait and .timeout hold for every step")
_LOSSES = {
    "ignoreMissingComponents": Loss("every component must exist; remove those that do not"),
    "disableHooks": Loss("a chart's hooks always run", is_risky=True),
    "preserveValues": Loss("only the declared values count", is_risky=True),
    "crds": _CRDS,
    "skipCRDs": _CRDS,
    "retryInterval": _RETRIES._replace(is_general=True),
    "upgrade.remediation.retries": Loss("the first failure is rolled back, and held until the next change"),
    "remediation": _RETRIES,
    "retries": _RETRIES,
    "remediateLastFailure": _RETRIES,
    "strategy": _RETRIES,
    "readyExpr": _HEALTH,
    "waitStrategy": _HEALTH,
    "force": _RECREATE,
    "replace": _RECREATE,
    "disableOpenAPIValidation": _CHECKED,
    "disableSchemaValidation": _CHECKED,
    "timeout": _WAIT,
    "disableWait": _WAIT,
    "disableWaitForJobs": _WAIT,
    "serverSideApply": Loss("objects are always applied on the server's side"),
    "test": Loss("test hooks are skipped"),
    "ignoreTestFailures": Loss("test hooks are skipped"),
    "cleanupOnFail": Loss("a rollback prunes what the failed revision added"),
    "rollback": Loss("a rollback applies the last good revision, as a sync would"),
    "uninstall": Loss("deleting the Application leaves everything running, unless deletionPolicy says so"),
    "deletionPolicy": Loss(
        "deleting the Application leaves everything running; set this once you have moved", is_general=True
    ),
    "persistentClient": Loss("it tunes Flux alone"),
    "chart.metadata": Loss("there is no HelmChart object to put it on"),
    "verify": flux_sources.LOSSES["verify"],
    "ignoreMissingValuesFiles": flux_sources.LOSSES["ignoreMissingValuesFiles"],
}


def convert_kustomization(original: Original, sources: Sources) -> Draft:
    spec = original.spec
    source = sources.folder(spec / "sourceRef", original.namespace, repository_path(spec.text("path")))
    source |= without_empty({"kustomize": flux_changes.of_kustomization(spec)})
    draft = _draft(original, source, sources)
    flux_changes.carry_variables(spec / "postBuild", original.namespace, draft)
    flux_changes.carry_decryption(spec / "decryption", original.namespace, draft)
    draft.policy |= {"prune": spec.flag("prune"), "wait": spec.flag("wait")}
    if (spec / "healthChecks").take(list) and not draft.policy["wait"]:
        draft.policy["wait"] = True
        (spec / "healthChecks").lose("syncPolicy.wait covers all of the Application's objects, and no others")
    spec.take_if("deletionPolicy", "Orphan")
    draft.notes += [*original.losses(_LOSSES), *sources.losses()]
    return draft


def convert_helm_release(original: Original, sources: Sources) -> Draft:
    spec = original.spec
    source = _chart_source(original, sources)
    draft = _draft(original, source, sources)
    target, latest = spec.text("targetNamespace"), original.status / "history" / 0
    composed = f"{target}-{original.given.name}" if target else original.given.name
    values_from = list(_values_from(spec))
    source["chart"] |= without_empty(
        {
            "release": spec.text("releaseName") or (latest / "name").peek(str) or composed,
            "valuesFrom": values_from,
            "inlineValues": (spec / "values").take(dict),
        }
    )
    source |= without_empty({"kustomize": flux_changes.of_helm_release(spec)})
    draft.needs += [(original.namespace, f"{each['kind']} {each['name']}") for each in values_from]
    if (storage := spec.text("storageNamespace") or original.namespace) != draft.destination:
        (spec / "storageNamespace").lose(
            f"Helm's record is in {storage}, and Forestay looks in {draft.destination}; "
            "copy the release's Secrets there, or the first sync runs the install hooks again",
            is_risky=True,
        )
    _release_policy(spec, draft)
    _drift(spec / "driftDetection", draft)
    draft.notes += [*original.losses(_LOSSES), *sources.losses()]
    return draft


def _draft(original: Original, source: Json, sources: Sources) -> Draft:
    spec, interval = original.spec, original.spec.text("interval")
    draft = Draft(
        original, source, spec.text("targetNamespace") or original.namespace, needs=[*sources.needs]
    )
    draft.policy = {
        "automated": True,
        "interval": sources.interval or interval,  # drift is watched for, so only fetching has a clock
        "timeout": spec.text("timeout"),
        "suspend": spec.flag("suspend"),
    }
    draft.sources = sources.used
    draft.spec["healthChecks"] = (spec / "healthCheckExprs").take(list)
    if account := spec.text("serviceAccountName"):
        draft.spec["serviceAccountName"] = account
        draft.needs.append((original.namespace, f"ServiceAccount {account}"))
    draft.depends_on = [
        (each.text("namespace") or original.namespace, each.required("name"))
        for each in spec.items("dependsOn")
    ]
    if (remote := spec / "kubeConfig").peek(dict):
        draft.cluster = as_name(remote.text("secretRef.name") or remote.required("configMapRef.name"))
        if not draft.cluster:
            raise Unconvertible(f"{remote} names no cluster")
        remote.lose(f"register that cluster as the Cluster {draft.cluster}, and grant it in a Policy")
    return draft


def _chart_source(original: Original, sources: Sources) -> Json:
    spec, status, namespace = original.spec, original.status, original.namespace
    running = (status / "history" / 0 / "chartVersion").peek(str) or (status / "lastAppliedRevision").peek(
        str
    )
    template = spec / "chart.spec"
    if (spec / "chartRef").peek(dict):
        found = sources.follow(spec / "chartRef", namespace, "OCIRepository", "HelmChart")
        if found.given.kind[1] == "OCIRepository":
            return _oci_chart(found, sources)
        template, namespace = found.spec, found.namespace
    found = sources.follow(template / "sourceRef", namespace, "HelmRepository", "GitRepository")
    template.text("interval")
    name, strategy = template.required("chart"), template.text("reconcileStrategy")
    if found.given.kind[1] == "HelmRepository":
        found.spec.text("type")
        chart = published_chart(found.spec.required("url"), name, found.given.name, sources.secret(found))
        for entry in template.items("valuesFiles"):
            if repository_path(entry.take(str) or "") != "values.yaml":
                entry.lose("it lies inside a published chart; copy its values to inlineValues", is_risky=True)
        return {"chart": chart | {"version": pinned(template / "version", running)}}
    template.text("version")  # which Flux ignores for a chart in Git
    if strategy != "Revision":
        (template / "reconcileStrategy").lose(
            "every change to the chart counts, with or without a new version"
        )
    path = repository_path(name)
    files = [repository_path(each.take(str) or "") for each in template.items("valuesFiles")]
    if files and repository_path(path, "values.yaml") not in files:
        (template / "valuesFiles").lose(
            "they add to the chart's values.yaml, and do not replace it", is_risky=True
        )
    return sources.repository(found) | {"chart": without_empty({"path": path, "values": files})}


def _oci_chart(found: Original, sources: Sources) -> Json:
    spec, ref = found.spec, found.spec / "ref"
    (spec / "layerSelector").take(dict)  # a chart has one layer of content
    url, _, name = spec.required("url").rstrip("/").rpartition("/")
    ref.text("tag")
    version = pinned(ref / ("semver" if ref.text("semver") else "tag"), flux_sources.fetched_tag(found))
    chart = published_chart(url, name, found.given.name, sources.secret(found))
    return {"chart": chart | without_empty({"version": version, "digest": ref.text("digest")})}


def _values_from(spec: Part) -> Iterator[Json]:
    for entry in spec.items("valuesFrom"):
        named = {"kind": entry.required("kind"), "name": entry.required("name")}
        named["targetPath"] = entry.text("targetPath")
        yield without_empty(named | {"key": entry.text("valuesKey"), "optional": entry.flag("optional")})


def _release_policy(spec: Part, draft: Draft) -> None:
    remediation = spec / "upgrade.remediation"
    last = (remediation / "remediateLastFailure").take(bool)
    remediation.take_if("strategy", "rollback")
    spec.take_if("install.createNamespace", True)
    for action in ("install", "upgrade"):
        spec.take_if(f"{action}.crds", "CreateReplace")
        spec.take_if(f"{action}.remediation.retries", 0)
    spec.take_if("install.crds", "Create")
    spec.take_if("install.strategy.name", "RetryOnFailure")
    spec.take_if("upgrade.strategy.name", "RetryOnFailure", "RemediateOnFailure")
    spec.take_if("test.enable", False)
    only_retries = (spec / "upgrade.strategy.name").peek(str) == "RetryOnFailure"
    draft.policy |= {
        "prune": True,  # as an upgrade by Helm does
        "wait": not spec.flag("upgrade.disableWait"),
        "rollbackOnFailure": not only_retries and bool(last or (remediation / "retries").peek(int)),
        "historyMax": (spec / "maxHistory").take(int),
    }
    if only_retries:
        remediation.take(dict)  # which Flux then ignores too
    if draft.policy["rollbackOnFailure"]:  # a rollback prunes what the failed revision added
        spec.take_if("upgrade.cleanupOnFail", True)
        if (spec / "rollback").peek(dict) == {"cleanupOnFail": True}:
            (spec / "rollback").take(dict)


def _drift(detection: Part, draft: Draft) -> None:
    if (mode := detection.text("mode")) != "enabled":
        draft.spec["driftDetection"] = "manifest"
    if mode == "warn":
        (detection / "mode").lose("drift is not looked for; driftDetection: live would also repair it")
    rules = draft.spec["ignoreDifferences"] = []
    for rule in detection.items("ignore"):
        target, paths = rule / "target", (rule / "paths").take(list) or []
        named = without_empty({field: target.text(field) for field in ("group", "kind", "name")})
        target.text("version")
        is_plain = all(text.replace("-", "").replace(".", "").isalnum() for text in named.values())
        if "kind" in named and is_plain and paths and "" not in paths:
            rules.append(named | {"jsonPointers": paths})
        else:
            rule.lose("a rule names one kind, without patterns, and fields of it", is_risky=True)
