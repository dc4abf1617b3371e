"""What a render produces. Revisions store it, so a field may be added but never changed or removed."""

from pydantic import Field

from forestay.api.model import Json, Model
from forestay.api.signatures import ImageCheck, Origin


class Manifest(Model):
    file: str
    """Where the object came from, for messages: a path from the repository's root, perhaps with a line."""
    body: Json


class ChartVersion(Model):
    name: str
    version: str


class FoundObject(Model):
    group: str
    kind: str
    namespace: str
    """Empty for a cluster-scoped object."""
    name: str


class Selection(Model):
    """What a dynamic NamespaceSelector found."""

    selector: Json
    namespaces: list[str]


class Unarranged(Model):
    objects: list[Manifest]
    hooks: list[Manifest]


class Release(Model):
    name: str
    wave: int = 0
    objects: list[Manifest]
    """Everything but hooks, a chart's `crds/` included, exactly as rendered."""
    hooks: list[Manifest] = Field(default_factory=list)
    """Helm hooks, without those that only run as tests."""
    charts: list[ChartVersion] = Field(default_factory=list)
    """The release's chart, then those that it includes. Empty for plain files and Kustomize."""
    kube_version: str | None = None
    """The versions of Kubernetes that the release's own chart asks for."""
    is_upgrade: bool = False
    """What the chart was told when it was rendered."""
    revision: int | None = None
    """The `.Release.Revision` that it was told, if the chart uses that."""
    helm_revision: int = 0
    """The release's last revision under Helm, from which that number counts on."""
    inputs: str = ""
    """A digest of a chart's files and values. While it stays the same, the chart is not rendered again."""
    scales: str | None = None
    """The `inputs` of a rejected release, if this one differs from it only in scale and generated values."""
    urls: list[str] = Field(default_factory=list)
    """Everything that was fetched for it, so that today's Policies can judge a stored render."""
    looked_up: list[FoundObject] = Field(default_factory=list)
    """What a chart's `lookup` calls found, each item of a list included, for `allow` to judge."""
    secret_strings: list[str] = Field(default_factory=list, repr=False)
    """Strings that came from Secrets, through `valuesFrom` or `lookup`. Mask them wherever they land."""
    unmanaged: list[FoundObject] = Field(default_factory=list)
    """What a Sync declares with its management disabled: never written, and never deleted."""
    selections: list[Selection] = Field(default_factory=list)
    """The render stands only for as long as these find the same namespaces."""
    has_for_each: bool | None = None
    """An app set of which some Applications come from a listing, or depend on variables."""
    listed_clusters: list[str] | None = None
    """The Clusters that its `forEach` selected."""
    unarranged: Unarranged | None = None
    """A chart's own output, if a Sync's selectors, a patch or any other step changed it."""
    image_registry: str | None = None
    """Where its images were moved to, if any were."""
    changes: str | None = None
    """A digest of the `source.kustomize` that changed a chart's output, without its `replicas`."""
    warnings: list[str] = Field(default_factory=list)
    """What the render has to report, such as a patch that matches nothing."""
    listed_charts: "list[Release]" = Field(default_factory=list)
    """The output of a kustomization's `helmCharts`, so that the same inputs are not rendered again."""
    origins: list[Origin] | None = None
    """What it was made from, with who signed each. None if no Policy had `signatures` for sources then."""
    images: list[ImageCheck] | None = None
    """The images that `signatures` or `resolveDigests` applied to."""

    @property
    def all_charts(self) -> list[ChartVersion]:
        """What a Policy's pins bind: those under a kustomization's `helmCharts` too."""
        return [chart for release in (self, *self.listed_charts) for chart in release.charts]

    def as_rendered(self) -> "Release":
        """As Helm gave it, to pass through the steps again. A new render would change its random values."""
        if not (original := self.unarranged):
            return self.model_copy(update={"images": None}) if self.images else self
        restored = {"objects": original.objects, "hooks": original.hooks}
        undone: Json = {
            "unarranged": None,
            "image_registry": None,
            "changes": None,
            "warnings": [],
            "images": None,
        }
        return self.model_copy(update=restored | undone)
