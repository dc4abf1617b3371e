"""The source of an Argo CD Application."""

import copy
import re

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.urls import is_oci
from forestay.cli.importing.draft import pinned, published_chart, repository_path, without_empty
from forestay.cli.importing.original import Original, Part, Unconvertible
from forestay.delivery.render.parameters import Parameter, steps_of, value_of
from forestay.delivery.render.steps.argo_overrides import image_change
from forestay.kube.yaml_reader import YamlError, read_settings

_VARIABLE = re.compile(r"\$[\w{$]")


def convert_source(original: Original) -> Json:
    spec = original.spec
    if (spec / "sourceHydrator").peek(dict):
        raise Unconvertible(
            "spec.sourceHydrator has no counterpart; give it the hydrated branch as spec.source"
        )
    if listed := spec.items("sources"):
        (spec / "source").take(dict)  # Argo CD ignores it too
    sources = listed or [spec / "source"]
    rendered = [each for each in sources if len(sources) == 1 or not only_lends_files(each)]
    if len(rendered) != 1:
        raise Unconvertible("spec.sources: an Application has one source; split it, or use a release file")
    [main] = rendered
    if (main / "plugin").peek(dict) is not None:
        raise Unconvertible(f"{main / 'plugin'}: Forestay runs no plugins; commit the plugin's output")
    index, status = sources.index(main), original.status
    kind = (status / "sourceTypes" / index if listed else status / "sourceType").peek(str)
    running = (status / "sync.revisions" / index if listed else status / "sync.revision").peek(str)
    main.text("name")
    url, is_chart = main.required("repoURL"), kind == "Helm" or (main / "helm").peek(dict) is not None
    if name := main.text("chart"):
        chart = published_chart(url if "://" in url else f"oci://{url}", name, "charts")
        return _with_values(
            original, main, sources, {}, chart | {"version": pinned(main / "targetRevision", running)}
        )
    path = repository_path(main.text("path"))
    if is_chart and is_oci(url) and path == ".":
        return _with_values(
            original, main, sources, {}, {"ref": url, "version": pinned(main / "targetRevision", running)}
        )
    if is_chart:
        return _with_values(original, main, sources, _repository(main), {"path": path})
    if kind == "Kustomize" or (main / "kustomize").peek(dict) is not None:
        changes = _changes(main / "kustomize")
        return _repository(main) | without_empty({"path": path, "kustomize": changes})
    return _repository(main) | without_empty(
        {"path": path, "directory": _directory(main / "directory", kind)}
    )


def _directory(directory: Part, kind: str | None) -> Json:
    """Forestay refuses these options for a kustomization, so they are set only for what is surely plain."""
    if kind != "Directory" and directory.peek(dict) is None:
        advice = (
            "Forestay reads subfolders too; set source.directory.recurse: false, or import with --checkout"
        )
        (directory / "recurse").lose(advice)
        return {}
    filters = without_empty({key: directory.text(key) for key in ("include", "exclude")})
    return {"recurse": directory.flag("recurse")} | filters


def _changes(kustomize: Part) -> Json:
    kustomize.take_if("version", "")
    changes: Json = {key: kustomize.text(key) for key in ("namePrefix", "nameSuffix", "namespace")}
    changes |= {key: (kustomize / key).take(list) for key in ("patches", "components")}
    changes["annotations"] = (kustomize / "commonAnnotations").take(dict)
    try:
        changes["images"] = [image_change(each.take(str)) for each in kustomize.items("images")]
    except ValueError as error:
        raise Unconvertible(str(error)) from None
    changes["replicas"] = [_replicas(each.take(dict) or {}) for each in kustomize.items("replicas")]
    reach = {
        "includeSelectors": not kustomize.flag("labelWithoutSelector"),
        "includeTemplates": kustomize.flag("labelIncludeTemplates"),
    }
    if pairs := (kustomize / "commonLabels").take(dict):
        changes["labels"] = [{"pairs": pairs} | without_empty(reach)]
    for key in ("forceCommonLabels", "forceCommonAnnotations"):  # these always win in Forestay
        kustomize.flag(key)
    return without_empty(changes)


def _replicas(entry: Json) -> Json:
    count = entry.get("count")
    return entry | {"count": int(count)} if isinstance(count, str) and count.isdecimal() else entry


def only_lends_files(source: Part) -> bool:
    return bool((source / "ref").peek(str)) and not (
        (source / "path").peek(str) or (source / "chart").peek(str)
    )


def _repository(source: Part) -> Json:
    revision = source.text("targetRevision")
    if re.search(r"[*^~<>=|\s]|\.[xX]$", revision):
        raise Unconvertible(
            f"{source / 'targetRevision'} is a range; write the branch, tag or commit that runs"
        )
    return without_empty(
        {"repoURL": source.required("repoURL"), "revision": "" if revision == "HEAD" else revision}
    )


def _with_values(original: Original, main: Part, sources: list[Part], repository: Json, chart: Json) -> Json:
    helm, files = main / "helm", []
    lenders = {f"${ref}": each for each in sources if (ref := (each / "ref").peek(str))}
    for entry in helm.items("valueFiles"):
        file = entry.take(str) or ""
        first, _, rest = file.partition("/")
        lender = lenders.get(first)
        if "://" in file or "*" in file or "$" in (rest if lender else file):
            entry.lose("a values file is one plain path in the repository; put it there", is_risky=True)
        elif lender and repository in ({}, _repository(lender)):
            for field in ("ref", "name"):
                lender.text(field)
            repository = _repository(lender)
            files.append(repository_path(rest))
        elif lender:
            entry.lose("an Application reads one repository, at one revision; move it there", is_risky=True)
        elif "path" in chart:
            files.append(repository_path(chart["path"], file))
        elif repository_path(file) != "values.yaml":
            entry.lose("it lies inside a published chart; copy its values to inlineValues", is_risky=True)
    helm.take_if("skipTests", True)
    helm.take_if("version", "v3")
    release = helm.text("releaseName") or original.given.name
    values = _inline_values(helm, has_files=bool(files))
    return repository | {
        "chart": without_empty(chart | {"release": release, "values": files, "inlineValues": values})
    }


def _inline_values(helm: Part, *, has_files: bool) -> Json:
    text, values = helm.text("values"), copy.deepcopy((helm / "valuesObject").take(dict))
    if values is None:  # with both, Argo CD reads only the object
        try:
            values = read_settings(text.encode(), Limits()) or {}
        except YamlError as error:
            raise Unconvertible(f"{helm / 'values'}, line {error.line}: {error.problem}") from None
    if not isinstance(values, dict):
        raise Unconvertible(f"{helm / 'values'} must hold a mapping")
    # Helm applies --set-string after --set.
    for parameter in sorted(helm.items("parameters"), key=lambda each: each.flag("forceString")):
        try:
            steps = steps_of(parameter.required("name"))
        except ValueError as error:
            raise Unconvertible(f"{parameter / 'name'} {error}") from None
        if _VARIABLE.search(value := parameter.text("value")):
            parameter.lose("Forestay fills in no variables; put the value in inlineValues", is_risky=True)
        elif has_files and any(isinstance(step, int) for step in steps):
            parameter.lose("it sets one item of a list; put the whole list in inlineValues", is_risky=True)
        else:
            Parameter(steps, value_of(value, parameter.flag("forceString"))).set_in(values)
    return values
