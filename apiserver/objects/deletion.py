"""What a delete does to an object before it is removed."""

from collections.abc import Sequence
from dataclasses import dataclass

from forestay.api.model import Json, Kind, timestamp
from forestay.apiserver.objects.failures import cannot_fulfil
from forestay.apiserver.objects.metadata import FOREGROUND, ORPHAN

PROPAGATION_FINALIZERS = {"Foreground": [FOREGROUND], "Background": [], "Orphan": [ORPHAN]}


@dataclass(frozen=True)
class Deletion:
    propagation: str | None = None
    """Foreground, Background or Orphan. None leaves the choice to the finalizers that are there."""
    uid: str | None = None
    resource_version: str | None = None

    def check_preconditions(self, kind: Kind, metadata: Json) -> None:
        for label, wanted, actual, cause in (
            ("UID", self.uid, metadata["uid"], "deleted and then recreated"),
            ("ResourceVersion", self.resource_version, metadata["resourceVersion"], "modified"),
        ):
            if wanted is not None and wanted != actual:
                raise cannot_fulfil(
                    kind.name,
                    metadata["name"],
                    f"the {label} in the precondition ({wanted}) does not match the {label} in record "
                    f"({actual}). The object might have been {cause}",
                )

    def mark(self, metadata: Json, required: Sequence[str] = ()) -> Json | None:
        """The metadata with which the object waits for its finalizers, or None if it can go at once."""
        finalizers = metadata.get("finalizers", [])
        if "deletionTimestamp" not in metadata:
            finalizers = [*finalizers, *(name for name in required if name not in finalizers)]
        if self.propagation is not None:
            wanted = [name for name in finalizers if name not in (ORPHAN, FOREGROUND)]
            wanted += PROPAGATION_FINALIZERS[self.propagation]
            finalizers = finalizers if set(wanted) == set(finalizers) else wanted
        if not finalizers:
            return None
        marked = metadata | {"finalizers": finalizers, "deletionGracePeriodSeconds": 0}
        if "deletionTimestamp" not in metadata:
            marked |= {"deletionTimestamp": timestamp(), "generation": metadata["generation"] + 1}
        return marked
