"""The parts of a source that change what its files render to."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from forestay.api.errors import FieldError
from forestay.api.model import Json, Model
from forestay.api.scalars import NamespaceName, ObjectName, checked_by

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def _check_names(variables: dict[str, str]) -> dict[str, str]:
    for name in variables:
        if not VARIABLE_NAME.fullmatch(name):
            raise ValueError(f"{name[:60]!r} must be letters, digits and '_', and not start with a digit")
    return variables


def _check_relative(path: str) -> None:
    if not path or path.startswith("/") or re.search(r"[:\x00-\x1f]", path):
        raise ValueError("must be a relative path in the repository")


VariableMap = Annotated[dict[str, str], AfterValidator(_check_names)]
RelativePath = Annotated[str, checked_by(_check_relative)]
Text = Annotated[str, Field(min_length=1)]
Glob = Annotated[str, Field(min_length=1, max_length=4000)]


class VariablesFrom(Model):
    """An object in the Application's namespace, each of whose keys is a variable."""

    kind: Literal["Secret", "ConfigMap"]
    """What holds the variables. Values from a Secret are masked wherever they land."""
    name: ObjectName
    """The object's name."""
    optional: bool = False
    """Go on without it if the object is missing."""


class PatchTarget(Model):
    """The objects that a patch changes. Each field that is set must match."""

    group: str | None = None
    """A regular expression for the API group."""
    version: str | None = None
    """A regular expression for the API version."""
    kind: str | None = None
    """A regular expression for the kind."""
    name: str | None = None
    """A regular expression for the name."""
    namespace: str | None = None
    """A regular expression for the namespace."""
    label_selector: str | None = None
    """A selector such as `app=web,tier!=cache`."""
    annotation_selector: str | None = None
    """The same, for annotations."""


class PatchOptions(Model):
    """What a strategic merge patch may change beyond the content."""

    allow_name_change: bool | None = None
    """Give the object the patch's name."""
    allow_kind_change: bool | None = None
    """Give the object the patch's kind."""


class Patch(Model):
    """A strategic merge patch, or a JSON patch."""

    patch: Text | None = None
    """The patch, in YAML or JSON."""
    path: RelativePath | None = None
    """A file that holds it, in place of `patch`. It is found like a component."""
    target: PatchTarget | None = None
    """What it changes. Default: the object that the patch names. A JSON patch needs it."""
    options: PatchOptions | None = None
    """Whether it may change a name or kind."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        if (fields.get("patch") is None) == (fields.get("path") is None):
            yield FieldError("patch", "Invalid value: set either patch or path")


class ImageChange(Model):
    """Another name, tag or digest for an image."""

    name: Text
    """The image as the manifests name it, without a tag."""
    new_name: str | None = None
    """Its new registry and path."""
    new_tag: str | None = None
    """Its new tag."""
    digest: str | None = None
    """Its new digest."""


class ReplicaCount(Model):
    """The number of replicas of one workload."""

    name: Text
    """The workload's name."""
    count: Annotated[int, Field(ge=0)]
    """How many."""


class Labels(Model):
    """Labels for every object."""

    pairs: dict[str, str]
    """The labels."""
    include_selectors: bool | None = None
    """Add them to selectors and pod templates too."""
    include_templates: bool | None = None
    """Add them to pod templates too."""


class Kustomize(Model):
    """Changes in Kustomize's own forms, to a kustomization, a plain folder or charts."""

    patches: list[Patch] = Field(default_factory=list)
    """Applied after the kustomization's own. One whose target matches nothing is a warning."""
    images: list[ImageChange] = Field(default_factory=list)
    """Merged by name into the kustomization's own."""
    components: list[RelativePath] = Field(default_factory=list)
    """Folders of components, from `path`. For charts, from the repository's root."""
    replicas: list[ReplicaCount] = Field(default_factory=list)
    """Merged by name into the kustomization's own."""
    name_prefix: str | None = None
    """Put before every name, in place of the kustomization's own prefix."""
    name_suffix: str | None = None
    """Put after every name, in place of the kustomization's own suffix."""
    namespace: NamespaceName | None = None
    """Moves every namespaced object there, as Flux's `targetNamespace` does."""
    labels: list[Labels] = Field(default_factory=list)
    """Labels for every object."""
    annotations: dict[str, str] = Field(default_factory=dict)
    """Annotations for every object and pod template, as `commonAnnotations` adds them."""


class Directory(Model):
    """Which files of a plain folder are read. In a pattern, `*` matches `/` too, and `{a,b}` either."""

    recurse: bool = True
    """Read subfolders too."""
    include: Glob | None = None
    """Read only the files whose path from `path` matches."""
    exclude: Glob | None = None
    """Leave out the files whose path from `path` matches."""
