"""Put objects that are rendered already through Kustomize: those of a plain folder, or of charts."""

import hashlib
from collections import Counter
from dataclasses import replace

import orjson

from forestay.api.content import Release, Unarranged
from forestay.api.hook_phases import HELM_HOOK, listed_in
from forestay.api.limits import Limits
from forestay.delivery.render.documents import Encoded
from forestay.delivery.render.kustomize.build import Builder
from forestay.delivery.render.kustomize.output import Built
from forestay.delivery.render.kustomize.recipe import Recipe
from forestay.delivery.render.variables.substitution import shielded


async def build_with(builder: Builder, recipe: Recipe, objects: list[Encoded]) -> list[Built]:
    """The given objects keep their order, and new ones follow.

    Kustomize refuses two objects of one name, which a chart may have as hooks of different events. So each
    repeat takes the place of the first in a build of its own.
    """
    built: list[Built] = []
    chosen: dict[bytes, int] = {}
    for turn, indices in enumerate(await builder.job.run(_turns, objects)):
        chosen |= indices
        given = {index: objects[index] for index in sorted(chosen.values())}
        wanted = set(indices.values())
        output = await builder.build(replace(recipe, given=given))
        built += [each for each in output if not turn or each.given in wanted]
    return sorted(built, key=lambda each: len(objects) if each.given is None else each.given)


def _turns(objects: list[Encoded], limits: Limits) -> list[dict[bytes, int]]:
    turns: list[dict[bytes, int]] = [{}]
    seen: Counter[bytes] = Counter()
    for index, (_, data) in enumerate(objects):
        body = orjson.loads(data)
        metadata = body["metadata"]
        name = orjson.dumps([body["apiVersion"], body["kind"], metadata.get("namespace"), metadata["name"]])
        if seen[name] == len(turns):
            turns.append({})
        turns[seen[name]][name] = index
        seen[name] += 1
    return turns


async def change_charts(builder: Builder, releases: list[Release]) -> list[Release]:
    """One build takes all releases, so that a patch need not fit each. New objects join the first."""
    job = builder.job
    job.secret_strings.update(text for release in releases for text in release.secret_strings)
    places = [
        (number, part, manifest)
        for number, release in enumerate(releases)
        for part in ("objects", "hooks")
        for manifest in getattr(release, part)
    ]
    protect = shielded if job.inputs.variables else bytes
    objects = [(manifest.file, protect(orjson.dumps(manifest.body))) for _, _, manifest in places]
    built = await build_with(builder, Recipe(".", "source.kustomize", job.order.source.kustomize), objects)
    job.forget_sizes()
    changes = job.order.source.kustomize
    assert changes
    digest = hashlib.sha256(changes.model_dump_json(exclude={"replicas"}).encode()).hexdigest()
    parts: list[dict[str, list[object]]] = [{"objects": [], "hooks": []} for _ in releases]
    for each, manifest in zip(built, await job.decode([each.encoded for each in built]), strict=True):
        number, part, before = (0, "objects", None) if each.given is None else places[each.given]
        events = listed_in(manifest.body, HELM_HOOK)
        if events != (listed_in(before.body, HELM_HOOK) if before else []):  # as if the chart had said so
            part = "hooks" if events else "objects"
        parts[number][part].append(manifest)
    return [
        release.model_copy(
            update={
                **changed,
                "unarranged": Unarranged(objects=release.objects, hooks=release.hooks),
                "changes": digest,
                "warnings": [] if number else builder.warnings,
            }
        )
        for number, (release, changed) in enumerate(zip(releases, parts, strict=True))
    ]
