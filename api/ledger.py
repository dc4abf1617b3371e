"""What delivery remembers about one unit, as records that controllers write and the API reads.

These are stored formats. A field may be added, with a default. One that changes needs a tested migration.
"""

from typing import Annotated

from pydantic import AfterValidator, AliasChoices, Field

from forestay.api.calls import HistoryEntry
from forestay.api.content import Release
from forestay.api.delivery_status import Hold, LastSync, LeftOut, OperationStatus, RequestAnswer
from forestay.api.events import EventType, StoredEvent
from forestay.api.model import Model
from forestay.api.namespace_metadata import NamespaceMetadata
from forestay.api.repository_names import common_name
from forestay.api.steps import StoredStep

LEDGER_RECORD = "ledger"
STATUS_RECORD = "status"
DIFF_RECORD = "diff"
RESOURCES_RECORD = "resources"
CONTENT_RECORDS = "content-"
PREVIEW_RECORDS = "preview-"
MANIFESTS_RECORDS = "manifests-"

AUTOMATION = "forestay"


class Content(Model):
    """All that is needed to apply a revision without its source."""

    namespace: str
    registry_auth: str | None = None
    namespace_metadata: NamespaceMetadata | None = None
    releases: list[Release]

    @property
    def secret_strings(self) -> list[str]:
        return [text for release in self.releases for text in release.secret_strings]


class RecordedManifests(Model):
    """A Platform's copy of what one of its children ran. It outlasts the child."""

    source_revision: str
    content: Content


class Assessed(Model):
    """The last render that worked."""

    source_revision: str
    inputs: str
    """A digest of the render's inputs other than the source's files."""
    content: str


class Entry(Model):
    """An inventory entry: an object that the unit owns, or is about to create or adopt."""

    api_version: str
    kind: str
    namespace: str
    name: str
    release: str
    hook: bool = False
    run_of: str | None = None
    """For a hook with `generateName`: the placeholder under which the render declares it."""
    uid: str = ""
    """Empty from the intent to create the object until the cluster's answer is stored."""
    digest: str = ""
    """The digest of the manifest that was last applied."""
    fingerprint: str = ""
    """A hash of the live object just after that apply, which shows whether it has changed since."""
    ignored: list[str] = Field(default_factory=list)
    """JSON pointers to the fields that the last apply left at their live values."""
    revision: int = 0
    """The number of the revision that last wrote it."""
    created_by: int = 0
    """The number of the revision that created it. Zero if it was there before it became ours."""
    proven: bool = False
    """The workload or custom resource has passed its stability check since it was last written."""
    completed: bool = False
    """The Job succeeded. Its TTL may have removed it since."""
    failure: str = ""
    """Why a Job failed, which must still be known once its TTL has removed it."""
    doomed: bool = False
    """A sync decided to delete it, and the delete is tried until the object is gone."""
    unlocks: list[str] | None = None
    """For a Secret or its owner: the claims that a workload used with the Secret, and left behind.

    It stays while one of them does. A name that ends in `*` stands for a StatefulSet's claims of any ordinal.
    """


class FailedHook(Model):
    """A delete hook that must not run again until the spec is edited."""

    generation: int
    message: str


class Setback(Model):
    """A step that failed. The operation goes on, and fails with this at its end."""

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
    """The hook step whose previous run has been cleared away, so that its object may be created."""
    force: bool = False
    failed_hook: FailedHook | None = None
    setback: Setback | None = None
    failure: Setback | None = None
    """Why the sync has failed. It ends with this once its SyncFail hooks have run."""
    down_since: dict[str, int] | None = None
    """The objects that were down when it began, each with the revision under which it went down.

    That number is 0 if the revision was good, since any part of it may then be the cause.
    """


class Revision(HistoryEntry):
    content: str
    namespace: str
    release_digests: dict[str, str]
    keep_secrets: bool = False
    undoes_after: int | None = None
    """For a rollback: the revisions after this number are the ones that it rejects."""
    left_out: list[LeftOut] | None = None
    """The objects that the cluster refused, and that the revision went on without."""
    untried: list[str] | None = None
    """For a revision that has been good: the objects whose last change had yet to run, as under a pause."""
    reason: str | None = None
    """If the revision failed, the reason, as conditions name it."""
    unfinished: Operation | None = None
    """The operation that failed, kept so that a retry does not repeat the hooks that had finished."""


class InstalledRelease(Model):
    digest: str
    revision: int
    namespace: str


class UpcomingUnit(Model):
    """An Application or Sync that a Sync's source declares, and that is not yet applied in that form."""

    kind: str
    namespace: str
    name: str
    repository: Annotated[str, AfterValidator(common_name)]
    """A stored one may be spelt as its URL was."""
    is_root: bool = False


class Declared(Model):
    """The objects that the source declares, stored as a difference from the inventory.

    `beyond` is declared but not in the inventory, and `dropped` the reverse. Each item is a group, kind,
    namespace and name.
    """

    is_known: bool = False
    beyond: list[tuple[str, str, str, str]] = Field(default_factory=list)
    dropped: list[tuple[str, str, str, str]] = Field(default_factory=list)
    upcoming: list[UpcomingUnit] | None = None
    is_held: bool | None = None


class Event(StoredEvent):
    """An event of a unit."""

    type: EventType
    revision: int | None = None
    """The number of the revision that it is about."""
    sync: LastSync | None = None
    """Set if it ends a sync, or a rollback that someone asked for."""


class Ledger(Model):
    salt: str
    """The key of the content digests, so that one shown in status gives no way to guess a Secret."""
    assessed: Assessed | None = None
    inventory: list[Entry] = Field(default_factory=list)
    declared: Declared | None = None
    """What the source declares, for units in other replicas to read. None until a source check has ended."""
    revisions: list[Revision] = Field(default_factory=list)
    """Oldest first. The last one is what the cluster should be running."""
    installed: dict[str, InstalledRelease] = Field(default_factory=dict)
    """The releases that have completed all their steps, by name."""
    operation: Operation | None = None
    held: Hold | None = None
    last_sync: LastSync | None = None
    answered: RequestAnswer | None = None
    events: list[Event] = Field(default_factory=list)
    """The latest events, oldest first."""
    secret_strings: list[str] = Field(default_factory=list, repr=False)
    """The strings to mask. Those of earlier renders are kept, since live objects may still hold them."""
    pruned_applications: list[str] = Field(default_factory=list)
    """The names of the Applications that an app set deleted most recently, oldest first."""
    labelled: list[str] | None = None
    """The namespaces that may have entries from the unit's `namespaceMetadata`."""
    cluster_labels: dict[str, dict[str, str]] | None = None
    """The last known labels of a Sync's Cluster, by its name, for ClusterSelectors if it is deleted."""

    @property
    def current(self) -> Revision | None:
        return self.revisions[-1] if self.revisions else None

    def installed_in(self, namespace: str) -> dict[str, InstalledRelease]:
        """The releases installed in this namespace. A release whose destination changes is a new install."""
        return {name: each for name, each in self.installed.items() if each.namespace == namespace}

    def revision(self, number: int) -> Revision | None:
        return next((revision for revision in self.revisions if revision.number == number), None)

    def last_good(self) -> Revision | None:
        return next((each for each in reversed(self.revisions) if each.status == "Good"), None)

    def previous_good(self) -> Revision | None:
        """The newest good revision with other content than the current one, that no rollback has skipped."""
        skipped: set[int] = set()
        for each in reversed(self.revisions):
            if each.number not in skipped:
                if each.status == "Good" and each.content != self.revisions[-1].content:
                    return each
                skipped.update(range((each.restores or each.number) + 1, each.number))
        return None
