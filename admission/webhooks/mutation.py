"""Give a Pod's images their pinned versions, digests and mirrors."""

import re
from collections.abc import Iterator

from forestay.admission.policy.fields import Fields
from forestay.admission.policy.known_images import KnownImages
from forestay.admission.policy.restrictions import Located
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.signed_images import with_verified_digest
from forestay.api.model import Json

_PATH_MARKS = re.compile(r"[.\[\]]+")


def new_images(pod: Json, old_pod: Json) -> list[Located]:
    """An image that an update leaves alone stays, since a change would restart it."""
    if pod.get("kind") != "Pod":
        return []
    unchanged = {(owner, image) for owner, _, image in _images(old_pod)}
    return [(field, image) for owner, field, image in _images(pod) if (owner, image) not in unchanged]


def image_patch(images: list[Located], rules: Rules, known: KnownImages) -> tuple[list[Json], list[str]]:
    """A JSON patch, and warnings."""
    patch, warnings = [], []
    for field, image in images:
        rewritten, warning = with_verified_digest(rules.rewrite(image), rules, known)
        if rewritten != image:
            patch.append({"op": "replace", "path": "/" + _PATH_MARKS.sub("/", field), "value": rewritten})
        if warning:
            warnings.append(warning)
    return patch, warnings


def _images(pod: Json) -> Iterator[tuple[str, str, str]]:
    """Each image with its field, and with what names its container or volume wherever that moves."""
    fields = Fields(pod)
    for container in fields.containers():
        for field, image in container.find("image", str):
            yield f"container {container.text('name')}", field, image
    for volume in fields.under("spec.volumes[]"):
        for field, image in volume.find("image.reference", str):
            yield f"volume {volume.text('name')}", field, image
