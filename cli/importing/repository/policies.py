"""The Policies: a grant for each namespace that needs one, AppProjects, and Flux's `verify`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from forestay.admission.policy.grants import Claim, check_claim
from forestay.admission.policy.rules import Rules
from forestay.api.allow import Allow
from forestay.api.model import Json
from forestay.api.names import API_VERSION
from forestay.api.policy import POLICY
from forestay.api.source import Source
from forestay.cli.check.validity import as_stored
from forestay.cli.client.input_files import Given
from forestay.cli.importing import argo, flux
from forestay.cli.importing.draft import as_name, without_empty
from forestay.cli.importing.original import Original, Unconvertible
from forestay.cli.importing.repository.entry import Entry
from forestay.cli.importing.repository.known import Known
from forestay.cli.importing.repository.roots import FLUX_HOME
from forestay.kube.objects import dig

_CARRIED = {"description", "sourceRepos", "destinations", "clusterResourceWhitelist"}


def _policy(name: str, namespaces: Sequence[str], spec: Json) -> Json:
    spec = {"namespaces": sorted(set(namespaces))} | spec
    body = {"apiVersion": API_VERSION, "kind": POLICY.name, "metadata": {"name": name}, "spec": spec}
    try:
        as_stored(POLICY, body, "")
    except ValueError as error:
        raise Unconvertible(f"its Policy would be refused: {error}") from None
    return body


def needed_by(body: Json) -> Json:
    """The grant that an Application or a Sync asks of its namespace."""
    namespace, spec = body["metadata"]["namespace"], body["spec"]
    destination = spec.get("destination", {})
    claim = Claim(
        namespace,
        destination.get("namespace", namespace),
        Allow.model_validate(spec.get("allow", {})),
        observes=tuple(each["namespace"] for each in spec.get("dependsOn", ()) if "namespace" in each),
        labels_destination="namespaceMetadata" in destination,
    )
    verdict = check_claim(claim, Rules())
    grant = {"allow": without_empty(verdict.grant.to_json()) if verdict.grant else {}, **verdict.grant_lists}
    return without_empty(grant | {"clusters": [destination["cluster"]] if "cluster" in destination else []})


def grants(entries: Sequence[Entry], known: Known) -> Iterator[Json]:
    """Each namespace gets what its Applications and Syncs ask for, unless Flux kept it from that."""
    needed: dict[str, Json] = defaultdict(dict)
    for entry in entries:
        assert entry.result
        namespace, grant = entry.result["metadata"]["namespace"], needed_by(entry.result)
        is_confined = known.confines_tenants or "serviceAccountName" in entry.result["spec"]
        is_tenant = entry.given.kind in (flux.KUSTOMIZATION, flux.HELM_RELEASE) and namespace != FLUX_HOME
        if is_tenant and is_confined and (withheld := grant.pop("allow", None)):
            entry.steps.append(
                f"Flux held it to a ServiceAccount's rights, and a grant reaches all of {namespace}, so none "
                f"is written; it needs grant.allow: {json.dumps(withheld)}"
            )
        needed[namespace] = united(needed[namespace], grant)
    for namespace, grant in sorted(needed.items()):
        if grant:
            yield _policy(f"grants-{namespace}", [namespace], {"grant": grant})


def united(first: Json, second: Json) -> Json:
    both = dict(first)
    for key, value in second.items():
        if isinstance(value, dict):
            both[key] = united(first.get(key, {}), value)
        else:
            both[key] = sorted({*first.get(key, ()), *value}) if isinstance(value, list) else value
    return both


def carry_verification(entry: Entry, known: Known) -> Iterator[Json]:
    """A source's `verify` becomes a rule for the Application's namespace, if its keys are known."""
    assert entry.draft and entry.place
    for source in entry.draft.sources:
        verify, url = dig(source.given.body, "spec", "verify"), dig(source.given.body, "spec", "url")
        texts = known.texts("Secret", source.namespace, str(dig(verify, "secretRef", "name"))) or {}
        keys = [text for name, text in sorted(texts.items()) if "PRIVATE" not in text]
        is_same = dig(verify, "provider") in (None, "cosign") and dig(verify, "mode") in (
            None,
            "head",
            "HEAD",
        )
        if keys and is_same:
            name = as_name(f"signed-{entry.place[0]}-{source.namespace}-{source.given.name}")
            try:
                yield _policy(name, [entry.place[0]], {"signatures": [{"sources": [url], "keys": keys}]})
            except Unconvertible:
                continue  # its note stays, and says what to do
            entry.draft.notes = [each for each in entry.draft.notes if each.field != f"{source}: spec.verify"]


def claim_project(entry: Entry, known: Known) -> None:
    """The field is carried over if its AppProject is, or is the default one, which limits nothing."""
    name = entry.spec.get("project")
    if entry.draft and (name == "default" or any(each.name == name for each in known.of_kind(argo.PROJECT))):
        entry.draft.notes = [each for each in entry.draft.notes if each.field != "spec.project"]


def of_projects(entries: Sequence[Entry], known: Known) -> list[Entry]:
    members = [each for each in entries if each.given.kind == argo.APPLICATION and each.result]
    projects = list({each.name: Entry(each) for each in known.of_kind(argo.PROJECT)}.values())
    for project in projects:
        try:
            _convert(project, members)
        except Unconvertible as error:
            project.refusal = str(error)
    return projects


def _convert(project: Entry, everyone: Sequence[Entry]) -> None:
    name = project.given.name
    members = [each for each in everyone if each.spec.get("project") == name]
    homes = {each.place[0] for each in members if each.place}
    if not homes:
        project.note("spec", "none of its Applications is imported, so a Policy would select no namespace")
        return
    repositories, namespaces, kinds = _limits(project.given)
    for key in sorted(key for key in project.spec.keys() - _CARRIED if project.spec[key]):
        project.note(f"spec.{key}", "a Policy has no counterpart, so this is not enforced")
    patterns = {"sourceRepos": repositories, "destinations": namespaces, "clusterResourceWhitelist": kinds}
    excluding = [key for key, each in patterns.items() if any(text.startswith("!") for text in each)]
    for key in excluding:
        project.note(f"spec.{key}", "a Policy cannot exclude, so it has only what is used today")
        patterns[key].clear()
    if any(each.strip("*.") == "" for each in [*namespaces, *kinds]):
        project.note(
            "spec", "a grant of everything would reach whoever may write there, so only today's needs are"
        )
    allow = _grantable(project.given, namespaces, kinds)
    if not homes <= {each.namespace for each in members}:
        if "clusterResources" in allow or not set(allow.get("namespaces", ())) <= homes:
            advice = (
                "its grant would reach the destinations' administrators, so only today's needs are granted"
            )
            project.note("spec", advice)
        allow = {}
    policy: Json = {"grant": {"allow": allow}} if allow else {}
    if "*" not in repositories:
        neighbours = [each for each in everyone if each.place and each.place[0] in homes]
        if len(neighbours) > len(members):
            project.note(
                "spec.sourceRepos", "it shares a namespace with another project, whose sources pass too"
            )
        policy["sources"] = sorted(
            {*_as_patterns(repositories), *(u for each in neighbours for u in _urls(each))}
        )
    project.result = _policy(as_name(f"project-{name}"), sorted(homes), policy)


def _grantable(project: Given, namespaces: list[str], kinds: list[str]) -> Json:
    """A grant can name neither one object of a kind, nor a namespace of just one other cluster."""
    spec = Original(project, "argocd").spec
    here = [
        namespace
        for namespace, each in zip(namespaces, spec.items("destinations"), strict=False)
        if (each.text("server") or each.text("name")).rstrip("/") in (*argo.LOCAL, "*")
    ]
    unnamed = [
        kind
        for kind, each in zip(kinds, spec.items("clusterResourceWhitelist"), strict=False)
        if each.text("name") in ("", "*")
    ]
    return without_empty(
        {
            "namespaces": sorted({each for each in here if each.strip("*")}),
            "clusterResources": sorted({each for each in unnamed if each.strip("*.")}),
        }
    )


def _as_patterns(repositories: list[str]) -> Iterator[str]:
    """Argo CD names a chart repository, and a Policy each URL under it."""
    for url in (each.rstrip("/") for each in repositories):
        url = url if "://" in url or "@" in url else f"oci://{url}"
        yield from [url] if url.endswith(("**", ".git")) else [url, f"{url}/**"]


def _urls(entry: Entry) -> list[str]:
    """What it fetches today. Unlike a project, a Policy also judges remote bases and dependencies."""
    assert entry.result
    source = entry.result["spec"]["source"]
    charts = [f"{each['url']}/**" for each in dig(source, "chart", "repositories") or ()]
    own = [] if entry.open_range else Source.model_validate(source).urls()
    return [
        *own,
        *charts,
        *entry.fetched,
        *([entry.parent.listed] if entry.parent and entry.parent.listed else ()),
    ]


def _limits(project: Given) -> tuple[list[str], list[str], list[str]]:
    """Its patterns for repositories, namespaces and cluster-scoped kinds."""
    spec = Original(project, "argocd").spec
    kinds = spec.items("clusterResourceWhitelist")
    return (
        [each.peek(str) or "" for each in spec.items("sourceRepos")],
        [each.text("namespace") for each in spec.items("destinations")],
        [f"{each.required('kind')}.{each.text('group')}".removesuffix(".") for each in kinds],
    )


def note_excess(member: Entry, known: Known) -> None:
    """Argo CD refuses what a project does not permit, so it must not start to run unasked now."""
    assert member.result and member.draft
    project = member.spec.get("project")
    if not (found := [each for each in known.of_kind(argo.PROJECT) if each.name == project]):
        return
    repositories, namespaces, kinds = _limits(found[-1])
    allow = member.result["spec"].get("allow", {})
    sources = member.spec.get("sources") or [member.spec.get("source")]
    used = [
        *((_bare(dig(each, "repoURL") or ""), [_bare(e) for e in repositories]) for each in sources),
        *((each, namespaces) for each in (member.draft.destination, *allow.get("namespaces", ()))),
        *(
            (each, [*kinds, *(e.removesuffix(".*") for e in kinds)])
            for each in allow.get("clusterResources", ())
        ),
    ]
    for name, patterns in used:
        is_denied = any(fnmatchcase(name, each[1:]) for each in patterns if each.startswith("!"))
        if is_denied or not any(each.startswith("!") or fnmatchcase(name, each) for each in patterns):
            advice = f"{project} does not permit {name}, and the Policies do; remove it there, or accept it"
            member.note("spec.project", advice, is_risky=True)


def _bare(url: str) -> str:
    return url.lower().rstrip("/").removesuffix(".git")
