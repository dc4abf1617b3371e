"""What registries have said of images: for a render when it was made, or for the Pods of one namespace."""

from collections.abc import Iterable

from forestay.api.content import Release
from forestay.api.images import Image, parse_image
from forestay.api.signatures import ImageCheck


class KnownImages:
    def __init__(self, checks: Iterable[ImageCheck] = ()) -> None:
        """Of several checks of one tag, the newest must come first."""
        self._by_digest: dict[str, ImageCheck] = {}
        self._by_tag: dict[tuple[str, str], list[ImageCheck]] = {}
        self._tagged: set[Image] = set()
        for check in checks:
            image = parse_image(check.image)
            if not image.digest:
                self._by_tag.setdefault((image.name, image.tag or "latest"), []).append(check)
            if digest := image.digest or check.digest:
                self._tagged.add(image._replace(digest=digest))
                self._by_digest[digest] = merged(self._by_digest.get(digest, check), check)

    @classmethod
    def in_releases(cls, releases: Iterable[Release]) -> "KnownImages":
        return cls(check for release in releases for check in release.images or ())

    def checks_of(self, image: Image, names: Iterable[str]) -> list[ImageCheck]:
        """The newest first. `names` are those of the image in mirrors and out of them."""
        if image.digest:
            return [check] if (check := self._by_digest.get(image.digest)) else []
        return [check for name in names for check in self._by_tag.get((name, image.tag or "latest"), ())]

    def was_tagged(self, image: Image, names: Iterable[str]) -> bool:
        """Whether the image's tag has been seen to have the image's digest."""
        return bool(image.tag) and any(image._replace(name=name) in self._tagged for name in names)


NOTHING_KNOWN = KnownImages()


def merged(check: ImageCheck, other: ImageCheck) -> ImageCheck:
    """`check`, with the signers of another check of the same digest. A signature is never forgotten."""
    has = {signer.key for signer in check.signers}
    more = [signer for signer in other.signers if signer.key not in has]
    return check.model_copy(update={"signers": [*check.signers, *more]}) if more else check
