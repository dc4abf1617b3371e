"""Turn originals into Applications: convert each, then give each a namespace and a name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from forestay.api.application import APPLICATION
from forestay.api.model import Json
from forestay.api.names import API_VERSION
from forestay.cli.check.validity import as_stored
from forestay.cli.client.input_files import Given
from forestay.cli.importing import argo, flux
from forestay.cli.importing.draft import Draft, without_empty
from forestay.cli.importing.flux_sources import SourceKey, Sources
from forestay.cli.importing.original import Loss, Note, Original, Unconvertible

KINDS = (argo.APPLICATION, flux.KUSTOMIZATION, flux.HELM_RELEASE)

# By these the old tool would take the new object for one of its own, and prune it.
_TOOLS_OWN = ("argocd.argoproj.io/", ".toolkit.fluxcd.io/", "app.kubernetes.io/instance", "/managed-by")
_BOOKKEEPING = (
    "kubectl.kubernetes.io/",
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/refresh",
    "reconcile.fluxcd.io/",
)

Place = tuple[str, str]
"""A namespace and a name."""


@dataclass(frozen=True)
class Options:
    namespace: str
    """For originals that name none."""
    into: str | None = None
    manual: bool = False


@dataclass
class Imported:
    original: Original
    application: Json | None = None
    notes: list[Note] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    """What the user must do before it works."""
    refusal: str = ""


def convert(objects: Sequence[Given], sources: Mapping[SourceKey, Given], options: Options) -> list[Imported]:
    results = [Imported(Original(each, options.namespace)) for each in objects]
    drafts: list[tuple[Imported, Draft]] = []
    places: dict[tuple[tuple[str, str], str, str], Place] = {}
    for result in results:
        original = result.original
        key = original.given.kind, original.namespace, original.given.name
        try:
            if key in places:
                raise Unconvertible("it is given twice; import one of them at a time")
            draft = draft_of(original, Sources(sources))
        except Unconvertible as error:
            result.refusal = str(error)
            continue
        places[key] = free_place(draft, options.into, set(places.values()), original.given.name)
        drafts.append((result, draft))
    for result, draft in drafts:
        kind = draft.original.given.kind
        among = {key[1:]: place for key, place in places.items() if key[0] == kind}
        try:
            needed = [among.get(each, each) for each in draft.depends_on]
            place = among[draft.original.namespace, draft.original.given.name]
            finish(result, draft, place, needed, manual=options.manual)
            result.steps += _steps(draft, place[0], among)
        except Unconvertible as error:
            result.refusal = str(error)
    return results


def draft_of(original: Original, sources: Sources) -> Draft:
    original.metadata.required("name")
    original.metadata.text("namespace")
    if "sops" in original.given.body:
        advice = "move the encrypted values to a Secret, and name that in valuesFrom"
        raise Unconvertible(f"it is encrypted with SOPS, and an Application cannot be; {advice}")
    match original.given.kind:
        case argo.APPLICATION:
            return argo.convert(original)
        case flux.KUSTOMIZATION:
            return flux.convert_kustomization(original, sources)
        case flux.HELM_RELEASE:
            return flux.convert_helm_release(original, sources)
    raise Unconvertible("import the Applications that it has generated, from the cluster")


def free_place(draft: Draft, into: str | None, taken: set[Place], name: str) -> Place:
    """In its destination it needs no grant. It stays where it is if it reads objects there."""
    original = draft.original
    stays = draft.cluster or any(namespace == original.namespace for namespace, _ in draft.needs)
    namespace = into or (original.namespace if stays else draft.destination)
    names = [name, *(f"{name}-{number}" for number in range(2, len(taken) + 3))]
    return namespace, next(each for each in names if (namespace, each) not in taken)


def finish(result: Imported, draft: Draft, place: Place, needed: Sequence[Place], *, manual: bool) -> None:
    """`needed` are the Applications that it depends on. Raises Unconvertible."""
    original, (namespace, name) = draft.original, place
    result.notes = [*draft.notes, *_lost_annotations(original)]
    is_risky = any(note.loss.is_risky for note in result.notes)
    policy = draft.policy | {"adopt": True}
    if policy["automated"] and (is_risky or manual):
        policy["automated"] = False
        if is_risky:
            result.steps.append("automated is left off, as it may not render what runs; read its diff first")
    is_away = draft.cluster or draft.destination != namespace
    destination: Json = {"namespace": draft.destination} if is_away else {}
    destination |= {"cluster": draft.cluster, "namespaceMetadata": draft.namespace_metadata}
    spec = draft.spec | {
        "source": draft.source,
        "destination": without_empty(destination),
        "dependsOn": [
            {"name": other} | ({"namespace": there} if there != namespace else {}) for there, other in needed
        ],
        "syncPolicy": without_empty(policy),
    }
    labels = (original.metadata / "labels").peek(dict) or {}
    labels = {key: value for key, value in labels.items() if not any(part in key for part in _TOOLS_OWN)}
    application = {
        "apiVersion": API_VERSION,
        "kind": "Application",
        "metadata": without_empty({"name": name, "namespace": namespace, "labels": labels}),
        "spec": without_empty(spec),
    }
    try:
        as_stored(APPLICATION, application, namespace)
    except ValueError as error:
        raise Unconvertible(f"the result would be refused: {error}") from None
    result.application = application
    for there, what in dict.fromkeys(draft.needs):
        if there != namespace:
            result.steps.append(f"copy the {what} from the namespace {there} to {namespace}")
    if draft.policy.get("suspend"):
        result.steps.append("it is suspended, as the original is; remove syncPolicy.suspend")


def _lost_annotations(original: Original) -> Iterator[Note]:
    for key in (original.metadata / "annotations").peek(dict) or ():
        if not key.startswith(_BOOKKEEPING):
            yield Note(f"metadata.annotations[{key}]", Loss("annotations are not copied"))


def _steps(draft: Draft, namespace: str, places: Mapping[Place, Place]) -> Iterator[str]:
    if draft.destination != namespace or draft.namespace_metadata:
        yield f"a Policy that selects {namespace} must have {draft.destination} in grant.allow.namespaces"
    observed = {places.get(each, each)[0] for each in draft.depends_on} - {namespace}
    for there in sorted(observed):
        yield f"a Policy that selects {namespace} must have {there} in grant.observe"
    for there, name in draft.depends_on:
        if (there, name) not in places:
            yield f"{there}/{name} is not in this import; see that dependsOn names the Application for it"
