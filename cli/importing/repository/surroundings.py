"""What steers an original from outside its file: its state in the cluster, its AppProject and argocd-cm."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from forestay.api.model import Json
from forestay.cli.importing import argo
from forestay.cli.importing.draft import without_empty
from forestay.cli.importing.repository.entry import Entry
from forestay.cli.importing.repository.known import Known
from forestay.kube.objects import dig

_CUSTOM = "resource.customizations"
_BINDING = ("syncWindows", "signatureKeys", "sourceIntegrity", "destinationServiceAccounts")


def note_surroundings(entry: Entry, known: Known) -> None:
    if live := known.in_cluster(entry.given):
        _note_changes_by_hand(entry, live.body.get("spec"))
    if entry.given.kind != argo.APPLICATION:
        return
    _note_settings(entry, known.texts("ConfigMap", entry.namespace, "argocd-cm") or {})
    name = entry.spec.get("project")
    for project in (each for each in known.of_kind(argo.PROJECT) if each.name == name):
        for field in _limits_on(entry, Entry(project).spec):
            entry.note("spec.project", f"{name} limits it by {field}, and no Policy does", is_risky=True)


def _note_changes_by_hand(entry: Entry, live: Any) -> None:
    if dig(live, "suspend") and not entry.spec.get("suspend"):
        advice = "it is suspended in the cluster, so what runs may be older than the repository"
        entry.note("spec.suspend", advice, is_risky=True)
    if entry.given.kind != argo.APPLICATION:
        return
    if _is_automated(entry.spec) and not _is_automated(live):
        entry.note("spec.syncPolicy.automated", "it is switched off in the cluster", is_risky=True)
    for field in ("source", "destination", *(() if entry.part else ("sources",))):
        if (_set_in(dig(live, field)) or None) != (_set_in(entry.spec.get(field)) or None):
            advice = "the cluster has another, as after argocd app set; this is the repository's"
            entry.note(f"spec.{field}", advice, is_risky=True)


def _is_automated(spec: Any) -> bool:
    automated = dig(spec, "syncPolicy", "automated")
    return automated is not None and dig(automated, "enabled") is not False


def _set_in(value: Any) -> Any:
    """Argo CD drops empty fields when it writes an Application back."""
    if isinstance(value, list):
        return [_set_in(each) for each in value]
    return (
        without_empty({k: _set_in(each) for k, each in value.items()}) if isinstance(value, dict) else value
    )


def _note_settings(entry: Entry, settings: dict[str, str]) -> None:
    kinds = {f"{group}_{kind}".removeprefix("_") for group, kind, *_ in entry.refs}
    for key in sorted(settings):
        purpose, _, target = key.removeprefix(f"{_CUSTOM}.").partition(".")
        if key == _CUSTOM and any(kind.replace("_", "/") in settings[key] for kind in kinds):
            entry.note(
                f"argocd-cm: {key}", "write these as ignoreDifferences and healthChecks", is_risky=True
            )
        elif target != "all" and target not in kinds:
            continue
        elif purpose == "ignoreDifferences":
            entry.note(f"argocd-cm: {key}", "add these fields to ignoreDifferences", is_risky=True)
        elif purpose == "health":
            entry.note(f"argocd-cm: {key}", "Forestay runs no Lua; write it in healthChecks")


def _limits_on(entry: Entry, project: Json) -> Iterator[str]:
    """The fields of its AppProject that hold it back today."""
    yield from (field for field in _BINDING if project.get(field))
    for group, kind, namespace, _ in entry.refs:
        scope = "namespace" if namespace else "cluster"
        if _lists(project.get(field := f"{scope}ResourceBlacklist"), group, kind):
            yield field
        permitted = project.get("namespaceResourceWhitelist")
        if namespace and permitted and not _lists(permitted, group, kind):
            yield "namespaceResourceWhitelist"


def _lists(patterns: Any, group: str, kind: str) -> bool:
    return isinstance(patterns, list) and any(
        fnmatchcase(group, str(dig(each, "group") or "")) and fnmatchcase(kind, str(dig(each, "kind")))
        for each in patterns
    )
