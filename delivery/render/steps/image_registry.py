"""Move a render's images to `source.imageRegistry`."""

from collections.abc import Iterator
from itertools import combinations

from forestay.admission.policy.image_fields import image_fields, with_value
from forestay.api.content import Manifest, Release, Unarranged
from forestay.api.images import Image, parse_image
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled, listed
from forestay.delivery.render.job import Job
from forestay.delivery.render.steps.step import RenderStep


class MoveImages(RenderStep):
    async def apply(self, job: Job, releases: list[Release]) -> list[Release]:
        if not (registry := job.order.source.image_registry):
            return releases
        return await job.run_in_turn(move_images, releases, registry.rstrip("/"))


def move_images(releases: list[Release], registry: str, limits: Limits) -> list[Release]:
    move = _Move(registry)
    moved = [move.release(each) for each in releases]
    if problems := [*move.unreadable, *move.collisions()]:
        raise Stalled(Reason.INVALID_MANIFEST, listed(list(dict.fromkeys(problems))))
    return moved


class _Move:
    def __init__(self, registry: str) -> None:
        self.unreadable: list[str] = []
        self._registry = registry
        self._users: dict[Image, str] = {}
        """The first object that uses each image."""

    def release(self, release: Release) -> Release:
        objects, hooks = [*map(self._manifest, release.objects)], [*map(self._manifest, release.hooks)]
        if (objects, hooks) == (release.objects, release.hooks):
            return release
        # The next render starts from the chart's own output, since Helm would generate new passwords.
        original = release.unarranged or Unarranged(objects=release.objects, hooks=release.hooks)
        changes = {"objects": objects, "hooks": hooks, "image_registry": self._registry}
        return release.model_copy(update=changes | {"unarranged": original if release.inputs else None})

    def collisions(self) -> Iterator[str]:
        """A registry holds one image under a name and tag. Only a digest tells two of them apart."""
        by_target: dict[str, dict[tuple[str, bool], Image]] = {}
        for image in self._users:
            if tag := image.tag or ("" if image.digest else "latest"):
                sharing = by_target.setdefault(f"{self._name_of(image)}:{tag}", {})
                sharing.setdefault((image.name, bool(image.digest)), image)
        for target, sharing in by_target.items():
            pairs = combinations(sharing.values(), 2)
            clashes = ((a, b) for a, b in pairs if a.name != b.name and not (a.digest and b.digest))
            if clash := next(clashes, None):
                both = " and ".join(f"{image} ({self._users[image]})" for image in clash)
                yield (
                    f"imageRegistry would turn both {both} into {target}; "
                    "use the same image for both, or give each a digest or a tag of its own"
                )

    def _manifest(self, manifest: Manifest) -> Manifest:
        body = manifest.body
        user = f"{body['kind']} {body['metadata']['name']}"
        for field in image_fields(manifest.body):
            try:
                image = parse_image(field.written)
            except ValueError as error:
                problem = f"imageRegistry cannot move the image {field.written[:200]!r}: it {error}"
                self.unreadable.append(f"{manifest.file}: {user}: {field.path}: {problem}")
                continue
            self._users.setdefault(image, user)
            body = with_value(body, field.place, self._name_of(image) + image.version)
        return Manifest(file=manifest.file, body=body)

    def _name_of(self, image: Image) -> str:
        return f"{self._registry}/{image.name.rpartition('/')[2]}"
