"""Where equal objects would still be treated differently, which no comparison of renders shows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from forestay.api.content import Release
from forestay.api.hook_phases import ARGO_HOOK, HELM_HOOK
from forestay.api.model import Json
from forestay.cli.importing import argo, flux
from forestay.cli.importing.repository.comparison import is_test, pod_template_of
from forestay.cli.importing.repository.entry import Entry
from forestay.cli.importing.repository.known import Known
from forestay.kube.objects import annotation, dig

_LOOKS_UP = re.compile(rb"\{\{[^}]*\blookup\s")
_OLD_TOOLS = ("argo-cd", "flux2", "flux2-sync", "flux-instance", "flux-operator")
_HASHED = re.compile(r".+-[2456789bcdfghkmt]{10}")


def note_behaviour(entry: Entry, releases: list[Release], known: Known) -> None:
    assert entry.local and entry.theirs is not None
    bodies, chart = [each for each in entry.theirs if not is_test(each)], entry.local.source.get("chart")
    has_helm_hooks, has_argo_hooks = (
        any(annotation(e, key) for e in bodies) for key in (HELM_HOOK, ARGO_HOOK)
    )
    if chart and _looks_up(entry.local.tree / chart["path"]):
        entry.note("lookup", "the chart reads the cluster, which was not asked; run forestay check --live")
    if (has_helm_hooks or has_argo_hooks) and _retries(entry.spec):
        entry.note("retries", "a hook that fails is run again only by forestay sync")
    if entry.given.kind == argo.APPLICATION:
        if chart and has_helm_hooks and not has_argo_hooks:
            entry.note("hooks", "they follow Helm's rules, and the first sync runs those of an install")
        return
    if has_argo_hooks or (has_helm_hooks and not chart):
        entry.note("hooks", "Flux ignores these hook annotations, and Forestay follows them", is_risky=True)
    if any(key.startswith("argocd.argoproj.io/sync-") for each in bodies for key in _annotations(each)):
        entry.note("annotations", "Flux ignores Argo CD's waves and sync options, and Forestay follows them")
    if entry.given.kind == flux.HELM_RELEASE:
        _note_release(entry, bodies, releases[0], known)


def _retries(spec: Json) -> bool:
    strategies = [dig(spec, action, "strategy", "name") for action in ("install", "upgrade")]
    return bool(dig(spec, "syncPolicy", "retry")) or "RetryOnFailure" in strategies


def _annotations(body: Json) -> Json:
    return dig(body, "metadata", "annotations") or {}


def _looks_up(chart: Path) -> bool:
    files = (each for each in chart.glob("**/templates/**/*") if each.is_file())
    return any(_LOOKS_UP.search(each.read_bytes()) for each in files)


def _note_release(entry: Entry, bodies: list[Json], release: Release, known: Known) -> None:
    spec = entry.spec
    if (
        any("crds/" in each.file for each in release.objects)
        and dig(spec, "upgrade", "crds") != "CreateReplace"
    ):
        entry.note("crds/", "Flux only creates them, and Forestay applies them at every sync")
    by_commit = dig(spec, "chart", "spec", "reconcileStrategy") == "Revision"
    by_digest = known.tracks_digests and dig(spec, "chartRef", "kind") == "OCIRepository"
    if (by_commit or by_digest) and release.charts:
        showing = [each for each in bodies if release.charts[0].version in str(each)]
        restarts = any(release.charts[0].version in str(pod_template_of(each)) for each in showing)
        if showing:
            effect = (
                "pod templates show it, so those pods restart" if restarts else "labels that show it change"
            )
            advice = f"Flux adds a digest or commit to the chart's version, and Forestay does not; {effect}"
            entry.note("version", advice, is_risky=restarts)


def note_shared_objects(entries: Sequence[Entry]) -> None:
    """Flux lets two Kustomizations write one object, often a Namespace. Forestay gives it one owner."""
    writers = defaultdict(list)
    for entry in entries:
        for ref in entry.refs:
            writers[entry.draft and entry.draft.cluster, ref].append(entry)
    for (_, (_, kind, _, name)), sharing in sorted(writers.items(), key=lambda item: str(item[0])):
        for entry in sharing if len(sharing) > 1 else ():
            other = next(each for each in sharing if each is not entry)
            advice = f"{other} declares it too, and only one can own it; drop it from one with a patch"
            entry.note(f"{kind} {name}", advice, is_risky=True)


def note_source(entry: Entry, known: Known) -> None:
    assert entry.draft
    source = entry.draft.source
    url = source.get("repoURL", "")
    if url.startswith(("ssh://", "git@")) and "secretRef" not in source:
        entry.steps.append(f"create a Secret for {url}, and name it in secretRef")
    for namespace, what in entry.draft.needs:
        data = known.data("Secret", namespace, what.removeprefix("Secret ")) or {}
        if "caFile" in data and "ca.crt" not in data:
            entry.steps.append(f"add the caFile of the {what} to it as ca.crt")
        if "password" in data and data.keys() & {"bearerToken", "githubAppID"}:
            entry.steps.append(
                f"the {what} has a password and a token or App, and Forestay uses the password"
            )
    if str(dig(source, "chart", "ref")).rpartition("/")[2] in _OLD_TOOLS:
        entry.note("chart", "it installs the old tool, so leave it out if that is to go")
    # An Application is not built by Kustomize, so nothing renews a generated name in it.
    for holder in [*(dig(source, "chart", "valuesFrom") or ()), *source.get("variablesFrom", ())]:
        if _HASHED.fullmatch(holder["name"]):
            advice = "its name changes with its content; set disableNameSuffixHash, or use chart.values"
            entry.note(f"{holder['kind']} {holder['name']}", advice)
