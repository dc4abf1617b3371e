"""What delivery remembers about one unit, as records that controllers write and the API reads.

These are stored formats. A field may be added, with a default. One that changes needs a tested migration.
"""

from pydantic import AliasChoices, Field

from forestay.api.calls import HistoryEntry
from forestay.api.content import Release
from forestay.api.delivery_status import Hold, LastSync, LeftOut, OperationStatus, RequestAnswer
from forestay.api.events import Event
from forestay.api.model import Model
from forestay.api.steps import StoredStep

LEDGER_RECORD = "ledger"
STATUS_RECORD = "status"
DIFF_RECORD = "diff"
RESOURCES_RECORD = "resources"
CONTENT_RECORDS = "content-"
PREVIEW_RECORDS = "preview-"

AUTOMATION = "forestay"


class Content(Model):
    """All that is needed to apply a revision without its source."""

    namespace: str
    registry_auth: str | None = None
    releases: list[Release]


class Assessed(Model):
    """The last render that worked."""

    source_revision: str
    inputs: str
    """A digest of what went into it besides the source's files."""
    content: str


class Entry(Model):
    """An object that we own, or are about to."""

    api_version: str
    kind: str
    namespace: str
    name: str
    release: str
    hook: bool = False
    uid: str = ""
    """Empty from the intent to create the object until the cluster's answer is stored."""
    digest: str = ""
    """Of the manifest that was last applied."""
    fingerprint: str = ""
    """Of the object as that left it."""
    ignored: list[str] = Field(default_factory=list)
    """The fields that were left to others then."""
    revision: int = 0
    """The number of the revision that last wrote it."""
    created_by: int = 0
    """The number of the revision that created it. Zero if it was there before it became ours."""
    proven: bool = False
    """A workload that passed the stability window since it was last written."""
    completed: bool = False
    """A Job that finished, and may since have been removed by its TTL."""
    failure: str = ""
    """Why a Job failed, which must still be known once its TTL has removed it."""
    doomed: bool = False
    """A sync decided to delete it, and the delete is tried until the object is gone."""


class FailedHook(Model):
    """A delete hook that must not run again until the spec is edited."""

    generation: int
    message: str


class Setback(Model):
    """A step of a rollback that failed. The rollback goes on, and fails with this at its end."""

    reason: str
    message: str


class Operation(OperationStatus):
    events: dict[str, str] = Field(default_factory=dict)
    """For each release whose hooks run: install, upgrade, rollback or delete."""
    steps_done: list[StoredStep] = Field(
        default_factory=list, validation_alias=AliasChoices("stepsDone", "done")
    )
    hook_started: StoredStep | None = Field(
        default=None, validation_alias=AliasChoices("hookStarted", "hook")
    )
    """The step whose hook has been cleared to start."""
    force: bool = False
    failed_hook: FailedHook | None = None
    setback: Setback | None = None


class Revision(HistoryEntry):
    content: str
    namespace: str
    release_digests: dict[str, str]
    keep_secrets: bool = False
    undoes_after: int | None = None
    """For a rollback: the revisions after this number are the ones that it rejects."""
    left_out: list[LeftOut] | None = None
    """What the cluster refused, and the revision went on without."""
    reason: str | None = None
    """The name of the failure."""
    unfinished: Operation | None = None
    """The attempt that failed, so that the next does not repeat the hooks that it got through."""


class InstalledRelease(Model):
    digest: str
    revision: int
    namespace: str


class UpcomingUnit(Model):
    """An Application or Sync that a Sync's source declares, and that it has not yet applied like that."""

    kind: str
    namespace: str
    name: str
    repository: str
    is_root: bool = False


class Declared(Model):
    """What the source declares, as its difference from the inventory: group, kind, namespace and name."""

    is_known: bool = False
    beyond: list[tuple[str, str, str, str]] = Field(default_factory=list)
    dropped: list[tuple[str, str, str, str]] = Field(default_factory=list)
    upcoming: list[UpcomingUnit] | None = None
    is_held: bool | None = None


class Ledger(Model):
    salt: str
    """Keys every digest, so that one shown in status gives no way to guess a Secret."""
    assessed: Assessed | None = None
    inventory: list[Entry] = Field(default_factory=list)
    declared: Declared | None = None
    """For units in other replicas. None until a check of the source has ended."""
    revisions: list[Revision] = Field(default_factory=list)
    """Oldest first. The last one is what the cluster should be running."""
    installed: dict[str, InstalledRelease] = Field(default_factory=dict)
    """The releases that have been through all their steps."""
    operation: Operation | None = None
    held: Hold | None = None
    last_sync: LastSync | None = None
    answered: RequestAnswer | None = None
    events: list[Event] = Field(default_factory=list)
    """The latest, oldest first."""
    secret_strings: list[str] = Field(default_factory=list, repr=False)
    """From every render so far, since live objects may still hold the old ones."""
    pruned_applications: list[str] = Field(default_factory=list)
    """The last that an app set deleted, oldest first."""
    cluster_labels: dict[str, dict[str, str]] | None = None
    """What a Sync's ClusterSelectors last knew of its Cluster, under that Cluster's name."""

    @property
    def current(self) -> Revision | None:
        return self.revisions[-1] if self.revisions else None

    def installed_in(self, namespace: str) -> dict[str, InstalledRelease]:
        """To a chart, another destination is a new install."""
        return {name: each for name, each in self.installed.items() if each.namespace == namespace}

    def revision(self, number: int) -> Revision | None:
        return next((revision for revision in self.revisions if revision.number == number), None)

    def last_good(self, other_than: str | None = None) -> Revision | None:
        """The newest good revision, leaving out those with the content `other_than`."""
        good = (each for each in reversed(self.revisions) if each.status == "Good")
        return next((revision for revision in good if revision.content != other_than), None)
