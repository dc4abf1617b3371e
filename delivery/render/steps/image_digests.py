"""Fix a render's images to their digests, and find out who signed them. The Policies judge that later."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from forestay.admission.policy.image_fields import ImageField, image_fields, images_in_parts, with_value
from forestay.admission.policy.rules import Rules
from forestay.api.content import Manifest, Release, Unarranged
from forestay.api.model import Json
from forestay.api.signatures import ImageCheck
from forestay.delivery.render.image_checks import ImageChecker, ImageUse
from forestay.delivery.render.job import Job
from forestay.delivery.render.steps.step import RenderStep
from forestay.kube.objects import ObjectRef, dig
from forestay.kube.pacing import for_each, sized
from forestay.kube.pod_specs import pod_specs


class _Found(NamedTuple):
    field: ImageField
    use: ImageUse


class FixImages(RenderStep):
    async def apply(self, job: Job, releases: list[Release]) -> list[Release]:
        order = job.order
        if not order.images:
            return releases
        manifests = [each for release in releases for each in (*release.objects, *release.hooks)]
        namespaces = {_namespace(each.body, order.namespace) for each in manifests}
        rules = await order.images.rules_for({order.scope, *namespaces}, [each.body for each in manifests])
        if not any(each.examines_images for each in rules.values()):
            return releases
        find = partial(_images_of, job, rules)
        found = await sized(len(manifests), lambda: {id(each): [*find(each.body)] for each in manifests})
        own = {_ref(each.body, order.namespace): each.body for each in manifests}
        checker = ImageChecker(job.fetcher.sources, order.endpoints, order.images, rules, order.scope, own)
        uses = list(dict.fromkeys(each.use for listed in found.values() for each in listed))
        checks = dict(zip(uses, await for_each(uses, checker.check), strict=True))
        return [await asyncio.to_thread(_fixed, release, found, checks) for release in releases]


def _namespace(body: Json, destination: str) -> str:
    return str(body["metadata"].get("namespace") or destination)


def _ref(body: Json, destination: str) -> ObjectRef:
    return ObjectRef.of(body)._replace(namespace=_namespace(body, destination))


def _images_of(job: Job, rules: Mapping[str, Rules], body: Json) -> Iterator[_Found]:
    assert job.order.images
    namespace = _namespace(body, job.order.namespace)
    references = (*rules[namespace].references, *rules[job.order.scope].references)
    spec = next((spec for _, spec in pod_specs(body)), body.get("spec"))
    listed = dig(spec, "imagePullSecrets")
    secrets = [str(dig(each, "name") or each) for each in listed] if isinstance(listed, list) else []
    if (added := job.order.images.registry_auth) and namespace == job.order.namespace:
        secrets.append(added)
    use = ImageUse("", namespace, tuple(secrets), str(dig(spec, "serviceAccountName") or ""))
    for field in image_fields(body, references):
        yield _Found(field, use._replace(written=field.written))
    for field in images_in_parts(body, references):
        yield _Found(field, use._replace(written=field.written, can_be_fixed=False))


def _fixed(
    release: Release,
    found: Mapping[int, list[_Found]],
    checks: Mapping[ImageUse, tuple[str, list[ImageCheck]]],
) -> Release:
    used: dict[str, ImageCheck] = {}

    def fix(manifest: Manifest) -> Manifest:
        body = manifest.body
        for field, use in found[id(manifest)]:
            image, made = checks[use]
            used.update((each.model_dump_json(), each) for each in made)
            if image != field.written:
                body = with_value(body, field.place, image)
        return manifest if body is manifest.body else Manifest(file=manifest.file, body=body)

    objects, hooks = [*map(fix, release.objects)], [*map(fix, release.hooks)]
    changes: dict[str, object] = {"images": [*used.values()] or None}
    if (objects, hooks) != (release.objects, release.hooks):
        # The next render starts from the chart's own output, since Helm would generate new passwords.
        original = release.unarranged or Unarranged(objects=release.objects, hooks=release.hooks)
        changes |= {"objects": objects, "hooks": hooks, "unarranged": original if release.inputs else None}
    return release.model_copy(update=changes)
