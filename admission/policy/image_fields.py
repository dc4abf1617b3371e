"""Find the fields of a manifest that name container images."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from forestay.admission.policy.custom_fields import Place, Role, custom_fields, path_of, values_in
from forestay.api.images import Image, parse_image
from forestay.api.model import Json
from forestay.api.references import KindReferences
from forestay.kube.pod_specs import CONTAINER_LISTS, pod_kind

_FILLED_IN_LATER = ("", "auto")
"""Placeholders that a webhook replaces. Istio's injector looks for exactly `auto`."""


class ImageField(NamedTuple):
    place: Place
    written: str

    @property
    def path(self) -> str:
        return path_of(self.place)


def image_fields(body: Json, references: Sequence[KindReferences] = ()) -> Iterator[ImageField]:
    """Every image of a rendered object. `references` are those of the Policies, as `Rules` has them.

    In a built-in workload, and at a path that is known to hold an image, that includes what cannot be read.
    Nothing says what a custom resource's other fields mean, so there only what reads as an image counts.
    Outside a pod spec it also needs a tag or digest, which tells it from a machine image or a picture.
    """
    if pod_kind(body):
        for place, text, _ in values_in(body):
            if _is_filled_in(text) and _is_in_pod_spec(place) and "metadata" not in place:
                yield ImageField(place, text)
    for place, text, _, role, is_declared in custom_fields(body, references):
        if _is_filled_in(text) and (role is Role.IMAGE if is_declared else _is_usual_image(place, text)):
            yield ImageField(place, text)


def images_in_parts(body: Json, references: Sequence[KindReferences] = ()) -> Iterator[ImageField]:
    """The images that a custom resource gives as a name with a `tag` beside it. No one field holds them."""
    for place, name, holder, _, is_declared in custom_fields(body, references):
        if is_declared or not isinstance(name, str):
            continue
        is_part = place[-1] in ("repository", "name") and len(place) > 1 and _is_named_for_an_image(place[-2])
        registry, tag, digest = (holder.get(key) for key in ("registry", "tag", "digest"))
        if (is_part or _is_named_for_an_image(place[-1])) and (tag or digest):
            whole = f"{f'{registry}/' if registry else ''}{name}{f':{tag}' if tag else ''}"
            if (image := _read(name)) and not image.version:
                yield ImageField(place, f"{whole}@{digest}" if digest else whole)


def with_value(value: Any, place: Place, new: str) -> Any:
    """A copy with one field replaced. Other manifests may share parts of the original."""
    if not place:
        return new
    copy = value.copy()
    copy[place[0]] = with_value(value[place[0]], place[1:], new)
    return copy


def _is_filled_in(value: Any) -> bool:
    return isinstance(value, str) and value.strip() not in _FILLED_IN_LATER


def _is_usual_image(place: Place, text: str) -> bool:
    if _is_in_pod_spec(place):
        return _read(text) is not None
    return _is_named_for_an_image(place[-1]) and bool((image := _read(text)) and image.version)


def _is_in_pod_spec(place: Place) -> bool:
    match place:
        case (*_, containers, int(), "image"):
            return containers in CONTAINER_LISTS
        case (*_, "volumes", int(), "image", "reference"):
            return True
    return False


def _is_named_for_an_image(key: str | int) -> bool:
    return key in ("image", "imageName") or str(key).endswith("Image")


def _read(text: str) -> Image | None:
    with suppress(ValueError):
        return parse_image(text)
    return None
