"""What becomes of one image that is about to be delivered: whether it is examined, and gets its digest."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from forestay.admission.policy.endpoints import Endpoints
from forestay.admission.policy.known_images import KnownImages, merged
from forestay.admission.policy.restrictions import broken_rules
from forestay.admission.policy.rules import ImageDemands, Rules
from forestay.admission.policy.signed_images import is_met
from forestay.api.images import Image, parse_image
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.api.signatures import ImageCheck
from forestay.delivery.failures import Retryable
from forestay.delivery.sources.fetcher import Sources
from forestay.delivery.sources.oci.images import ImageExaminer, Read, read_pull_secrets
from forestay.kube.objects import ObjectRef


@dataclass(frozen=True)
class ImageOrder:
    rules_for: Callable[[Collection[str], Iterable[Json]], Awaitable[Mapping[str, Rules]]]
    """The rules of these namespaces, by which a render of these objects will be judged."""
    read: Read
    """Reads pull Secrets and ServiceAccounts where the objects go. It finds none that are not granted."""
    registry_auth: str | None = None
    earlier: Sequence[ImageCheck] = ()
    """Those of the last render. Their signatures still count while a registry is down."""
    repeats: Literal["waiting", "running", "held"] | None = None
    """Set if the last render was of the same revision, whose digests then stand. It says how that fared."""
    share: Callable[[str, ImageCheck], Awaitable[None]] | None = None
    """Tells the webhooks of a digest in a namespace. A dry run comes before the render's pull Secret."""


class ImageUse(NamedTuple):
    written: str
    namespace: str
    pull_secrets: tuple[str, ...]
    service_account: str
    can_be_fixed: bool = True


@dataclass
class ImageChecker:
    sources: Sources
    endpoints: Endpoints
    order: ImageOrder
    rules: Mapping[str, Rules]
    home: str
    own: Mapping[ObjectRef, Json] = field(default_factory=dict)
    """The render's objects. Its pull Secret may be among them, and not yet in the cluster."""
    _answers: dict[Image, ImageCheck] = field(default_factory=dict)
    _turns: dict[Image, asyncio.Lock] = field(default_factory=dict)

    async def check(self, use: ImageUse) -> tuple[str, list[ImageCheck]]:
        """The image to write in its place, and what the registry said."""
        there, home = self.rules[use.namespace], self.rules[self.home]
        unmirrored, pulled = there.rewrite(use.written, mirror=False), there.rewrite(use.written)
        views = [(there, pulled), (home, unmirrored)]
        demands = [each for rules, name in views if (each := rules.image_demands(name))]
        resolves = there.resolves_digests or home.resolves_digests
        broken = {rule for rules, name in views for rule in broken_rules(name, rules)}
        if not (demands or resolves) or broken - ({"requirePinned"} if resolves else set()):
            return use.written, []
        try:
            image = parse_image(pulled)
        except ValueError:  # the cluster will refuse it
            return use.written, []
        if image.digest:
            asked = [image._replace(tag="")] if any(each.rules for each in demands) else []
            asked += [image._replace(digest="")] if any(each.needs_its_tag for each in demands) else []
            checks = [await self._examine(each, use) for each in asked]
            return use.written, [
                await self._concluded(each, demands if parse_image(each.image).digest else [], use)
                for each in checks
            ]

        settled = self._settled(image)
        check = await self._examine(Image(image.name, "", settled.digest) if settled else image, use)
        if settled:
            check = check.model_copy(update={"image": settled.image, "digest": settled.digest})
        elif resolves and check.failure:
            message = f"resolveDigests needs the digest of {use.written}, but {check.cause}"
            raise Retryable(Reason(check.failure), message)
        check = await self._concluded(check, demands, use)
        # Where the webhook gives Pods the digest, a new rule need not restart what runs.
        by_webhook = not there.exempt and (local := there.image_demands(pulled)) and local.is_enforced
        is_passed = all(is_met(each, check, only_enforced=True) for each in demands)
        for_signature = is_passed and any(each.is_enforced for each in demands)
        is_wanted = resolves or (for_signature and not (by_webhook and self.order.repeats == "running"))
        # Other manifests would be new content, which would get past the hold.
        if use.can_be_fixed and check.digest and (settled or (is_wanted and self.order.repeats != "held")):
            return f"{unmirrored}@{check.digest}", [check.model_copy(update={"is_fixed": True})]
        return use.written, [check]

    async def _concluded(self, check: ImageCheck, demands: list[ImageDemands], use: ImageUse) -> ImageCheck:
        if check.failure or not all(is_met(each, check) for each in demands):
            return check.model_copy(update={"is_open": True})
        there, image = self.rules[use.namespace], parse_image(check.image)._replace(digest=check.digest)
        if self.order.share and not there.exempt and there.image_demands(str(image)):
            shared = ImageCheck(image=str(image), digest=check.digest, signers=check.signers)
            await self.order.share(use.namespace, shared)
        return check

    def _settled(self, image: Image) -> ImageCheck | None:
        """The digest that this revision has given the tag. One that was refused is looked up again."""
        bound_by = self.rules.values()
        for check in self.order.earlier if self.order.repeats else ():
            if check.is_fixed and parse_image(check.image) == image:
                demands = filter(None, (rules.image_demands(check.image) for rules in bound_by))
                is_passed = all(is_met(each, check, only_enforced=True) for each in demands)
                is_needed = any(rules.resolves_digests or rules.signs_images for rules in bound_by)
                if self.order.repeats == "held" or (
                    is_needed and (is_passed or self.order.repeats == "running")
                ):
                    return check
        return None

    async def _examine(self, image: Image, use: ImageUse) -> ImageCheck:
        """One answer serves the whole render, so that all who use a tag get the same digest."""
        bound_by = list(dict.fromkeys([self.rules[use.namespace], *self.rules.values()]))
        before = KnownImages(self.order.earlier)
        demands = [each for rules in bound_by if (each := rules.image_demands(str(image)))]
        for check in before.checks_of(image, ()) if image.digest else ():
            if all(is_met(each, check) for each in demands):
                return ImageCheck(image=str(image), digest=image.digest, signers=check.signers)
        async with self._turns.setdefault(image, asyncio.Lock()):
            if (
                image not in self._answers
                or self._answers[image].failure == Reason.AUTHENTICATION_FAILED.value
            ):
                secrets = await read_pull_secrets(
                    self._read, use.namespace, use.pull_secrets, use.service_account
                )
                examiner = ImageExaminer(self.sources, self.endpoints, use.namespace, secrets)
                check = await examiner.examine(image, *bound_by)
                known = before.checks_of(image._replace(digest=check.digest), ()) if check.digest else []
                self._answers[image] = merged(check, known[0]) if known else check
        return self._answers[image]

    async def _read(self, namespace: str, kind: str, name: str) -> Json | None:
        return self.own.get(ObjectRef("", kind, namespace, name)) or await self.order.read(
            namespace, kind, name
        )
