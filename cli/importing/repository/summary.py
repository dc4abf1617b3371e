"""The table with which the import ends."""

from collections import Counter
from collections.abc import Mapping, Sequence

from forestay.api.model import Json
from forestay.cli.client.failures import Exit
from forestay.cli.client.options import Format
from forestay.cli.client.terminal import Part, Styled, say, show, table
from forestay.cli.importing.repository.entry import Entry, Verdict

_COLOURS = {
    Verdict.WHOLE: "green",
    Verdict.SAME_OBJECTS: "cyan",
    Verdict.NOT_NEEDED: "dim",
    Verdict.NOT_COMPARED: "yellow",
    Verdict.DIFFERS: "red",
    Verdict.REFUSED: "red",
}
_MOST_DIFFERENCES = 20
_FOR_ALL = (
    "For all: deleting an Application leaves its objects running, "
    "claims, Namespaces and CRDs are pruned only with consent, and retries follow Forestay's own rules."
)


def summarise(
    clusters: Mapping[str, Sequence[Entry]], unreached: Sequence[str], output: Format | None
) -> Exit:
    items = [_item(cluster, each) for cluster, entries in clusters.items() for each in entries]
    counts = Counter(each["result"] for each in items)
    if output:
        show({"items": items, "unreached": list(unreached)}, output)
    else:
        rows = [row for each in items for row in _rows(each)]
        table(["ORIGINAL", "BECOMES", "RESULT", "WHAT DIFFERS, AND WHAT TO DO"], rows)
        say("\n", ", ".join(f"{counts[each]} {each}" for each in Verdict if counts[each]), ". ", _FOR_ALL)
        if unreached:
            say("No tree leads to these, which --path can import: ", ", ".join(unreached))
    return Exit.NO if counts.keys() & {Verdict.REFUSED, Verdict.DIFFERS, Verdict.NOT_COMPARED} else Exit.OK


def _item(cluster: str, entry: Entry) -> Json:
    remarks = [entry.refusal] if entry.refusal else [*entry.differences, *entry.doubts]
    if not entry.refusal:
        remarks += [f"{note.field}: {note.loss.advice}" for note in entry.notes] + entry.steps
        remarks += ["automated is left off; read its diff first"] if entry.is_held_back else []
    becomes = ""
    if entry.result and not entry.refusal:
        name = "/".join(filter(None, map(entry.result["metadata"].get, ("namespace", "name"))))
        becomes = f"{entry.result['kind']} {name}"
    return {
        "cluster": cluster,
        "original": str(entry),
        "becomes": becomes,
        "result": entry.verdict.value,
        "equalObjects": entry.objects,
        "remarks": remarks,
    }


def _rows(item: Json) -> list[list[Part]]:
    remarks = item["remarks"]
    if (more := len(remarks) - _MOST_DIFFERENCES) > 0:
        remarks = [*remarks[:_MOST_DIFFERENCES], f"and {more} more, which -o yaml lists"]
    original = f"{item['cluster']}: {item['original']}".removeprefix(": ")
    start: list[Part] = [original, item["becomes"] or "-", Styled(item["result"], _COLOURS[item["result"]])]
    return [[*(["", "", ""] if index else start), each] for index, each in enumerate(remarks or [""])]
