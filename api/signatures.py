"""A Policy's `signatures`, and what Forestay stores of the signatures that it has looked at.

What is stored says who signed, and never that something passed. So today's keys can judge it again.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from forestay.api.errors import FieldError
from forestay.api.images import image_pattern
from forestay.api.keys.cosign import CosignKey
from forestay.api.keys.reading import read_keys
from forestay.api.model import Json, Model
from forestay.api.scalars import checked_by
from forestay.api.urls import url_pattern

SourcePattern = Annotated[str, Field(max_length=2048), checked_by(url_pattern)]
ImagePattern = Annotated[str, Field(max_length=1024), checked_by(image_pattern)]


class SignatureRule(Model):
    """Who must have signed some sources or images. Each rule that matches must be met."""

    sources: Annotated[list[SourcePattern], Field(min_length=1)] | None = None
    """Patterns for the URLs of Git repositories, OCI artifacts and charts."""
    images: Annotated[list[ImagePattern], Field(min_length=1)] | None = None
    """Patterns for the names of images, in place of `sources`."""
    keys: list[Annotated[str, Field(max_length=262144), checked_by(read_keys)]] = Field(min_length=1)
    """Public keys as text, one of which must have signed: SSH or OpenPGP for Git, and else cosign's."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        sources, images, keys = (fields.get(name) for name in ("sources", "images", "keys"))
        if sources is None and images is None:
            yield FieldError("sources", "Required value: set sources or images", "FieldValueRequired")
        elif sources is not None and images is not None:
            yield FieldError("images", "Forbidden: set either sources or images", "FieldValueForbidden")
        for index, text in enumerate(keys if images is not None and isinstance(keys, list) else ()):
            with suppress(ValueError):  # the field's own check reports it
                if isinstance(text, str) and not all(isinstance(key, CosignKey) for key in read_keys(text)):
                    message = "Invalid value: must be a cosign key, since SSH and OpenPGP keys sign only Git"
                    yield FieldError(f"keys[{index}]", message)


class Signer(Model):
    """A key of a Policy that signed something."""

    subject: str
    """The source's URL, or the image."""
    key: str
    """The key's fingerprint."""
    name: str | None = None
    """The key's comment, principal or user ID."""


class Examined(Model):
    signers: list[Signer] = Field(default_factory=list)
    cause: str | None = None
    """What was found in place of a signature that counts, as in `it has no signature`."""


class Origin(Examined):
    """A commit, artifact, chart or file that went into a render."""

    url: str
    revision: str = ""
    named_by: list[str] = Field(default_factory=list)
    """The URLs that led to it, the nearest first. Empty if the spec names it, or a hash fixes it."""


class ImageCheck(Examined):
    """What a registry said of an image."""

    image: str
    """The full name, with the tag or the digest. It has both only if the tag was seen with that digest."""
    digest: str = ""
    """Empty if the registry did not tell it."""
    failure: str | None = None
    """The reason, as conditions name it, if the registry gave no answer. `cause` then has the message."""
    is_fixed: bool = False
    """The render put the digest in its manifests."""
    is_open: bool = False
    """It did not pass when it was rendered, so each check of the source looks again."""


class ImageQuestion(Model):
    """A webhook asks the controllers to examine an image."""

    namespace: str
    image: str
    pull_secrets: list[str] = Field(default_factory=list)
    service_account: str = ""


class ImageRecord(Model):
    """What is known of one tag or digest in one namespace."""

    namespace: str
    image: str
    checked_at: float
    checks: list[ImageCheck]
    """The last answer, then the digests that the tag had before."""
