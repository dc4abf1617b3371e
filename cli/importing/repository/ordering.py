"""Flux's `dependsOn`, for Applications that no longer lie inside each other."""

from collections.abc import Iterator, Sequence

from forestay.cli.importing import flux
from forestay.cli.importing.repository.entry import Entry
from forestay.kube.objects import dig


class Dependencies:
    """A child waits for what its Kustomization waits for, but not for that Kustomization's own objects.

    Those may become healthy only through the child, as a claim does that the chart's pod binds.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._by_key = {each.key: each for each in reversed(entries)}

    def of(self, entry: Entry) -> list[Entry]:
        return [each for each in dict.fromkeys(self._awaited(entry, entry, set())) if each is not entry]

    def _awaited(self, entry: Entry, asker: Entry, seen: set[Entry]) -> Iterator[Entry]:
        if entry.parent and entry.parent.given.kind == flux.KUSTOMIZATION:
            yield from self._awaited(entry.parent, asker, seen)
        for namespace, name in entry.draft.depends_on if entry.draft else ():
            if needed := self._by_key.get((entry.key[0], namespace, name)):
                yield from self._standing_for(needed, asker, seen)
            else:
                asker.note("dependsOn", f"{namespace}/{name} is not in the repository; add it", is_risky=True)

    def _standing_for(self, needed: Entry, asker: Entry, seen: set[Entry]) -> Iterator[Entry]:
        """The Applications that must be Ready where Flux waited for `needed`."""
        if needed in seen:
            return
        seen.add(needed)
        if needed.refusal:
            asker.note("dependsOn", f"{needed} is refused, so nothing waits for it", is_risky=True)
        elif not needed.is_delivered:
            yield from self._awaited(needed, asker, seen)
        else:
            if needed.given.kind == flux.KUSTOMIZATION and not needed.spec.get("wait"):
                asker.note(
                    "dependsOn", f"Flux waits until {needed} is applied, and Forestay until it is healthy"
                )
            yield needed
        checked = {(dig(each, "kind"), dig(each, "name")) for each in needed.spec.get("healthChecks") or ()}
        for child in needed.children:
            if needed.spec.get("wait") or (child.key[0], child.key[2]) in checked:
                yield from self._standing_for(child, asker, seen)
