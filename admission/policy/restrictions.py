"""The image, pin and host-path rules, which bind every workload whoever writes it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from forestay.admission.policy.custom_fields import custom_fields, embedded_pod, is_custom_resource
from forestay.admission.policy.fields import Fields
from forestay.admission.policy.image_fields import image_fields, images_in_parts
from forestay.admission.policy.known_images import NOTHING_KNOWN, KnownImages
from forestay.admission.policy.mirrors import Mirrors
from forestay.admission.policy.rules import MOST_REMEMBERED, CompiledPolicy, ImagePin, Rules
from forestay.admission.policy.verdict import listed, quoted
from forestay.api.images import Image, parse_image
from forestay.api.patterns import any_matches, clean_path, covers_path
from forestay.api.references import KindReferences
from forestay.kube.objects import dig

Located = tuple[str, str]
"""A field's path and its value."""


class Workload(NamedTuple):
    """All that these rules need to know of an object."""

    images: tuple[Located, ...] = ()
    host_paths: tuple[Located, ...] = ()

    @classmethod
    def of(cls, body: Fields, references: Sequence[KindReferences] = ()) -> Self:
        images: list[Located] = []
        host_paths: list[Located] = []
        for pod in body.pods():
            for container in pod.containers():
                images += container.find("image", str)
            for volume in pod.under("spec.volumes[]"):
                images += volume.find("image.reference", str)
                host_paths += volume.find("hostPath.path", str)
        if (dig(body.value, "apiVersion"), dig(body.value, "kind")) == ("v1", "PersistentVolume"):
            host_paths += body.find("spec.hostPath.path", str) + body.find("spec.local.path", str)
        if is_custom_resource(body.value):
            found = (*image_fields(body.value, references), *images_in_parts(body.value, references))
            images += [(each.path, each.written) for each in found]
            for pod, locate in filter(None, map(embedded_pod, custom_fields(body.value, references))):
                paths = pod.find("spec.volumes[].hostPath.path", str)
                host_paths += [(locate(field), path) for field, path in paths]
        return cls(tuple(image for image in images if image[1]), tuple(host_paths))


class Breach(NamedTuple):
    policy: CompiledPolicy
    rule: str
    subject: str
    """The image or path in a normal form, by which a breach is known again after an update."""
    field: str
    problem: str

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.policy.name, self.rule, self.subject

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


def breaches(
    workload: Workload, rules: Rules, pods_get: Callable[[str], str] = str, known: KnownImages = NOTHING_KNOWN
) -> list[Breach]:
    """Judge a workload. A template is judged as its Pods will be, with the images that `pods_get`."""
    if not rules.judging:
        return []
    found: list[Breach] = []
    for field, written in workload.images:
        found += _image_breaches(field, written, pods_get(written), rules, known)
    for field, path in workload.host_paths:
        found += _host_path_breaches(field, path, rules)
    return found


def broken_rules(reference: str, rules: Rules) -> frozenset[str]:
    """The enforced rules that an image breaks, whatever a registry may say of it."""
    if (broken := rules.broken_by_image.get(reference)) is None:
        if len(rules.broken_by_image) >= MOST_REMEMBERED:
            rules.broken_by_image.clear()
        judging = (policy for policy in rules.judging if policy.enforced and policy.judges_images)
        problems = (
            each for policy in judging for each in _image_problems(reference, policy, rules, lambda *_: True)
        )
        broken = rules.broken_by_image[reference] = frozenset(rule for rule, _, _ in problems)
    return broken


def split_by_age(now: Iterable[Breach], before: Iterable[Breach]) -> tuple[list[Breach], list[Breach]]:
    """The breaches that are new and those that were there. A second use of the same image is new."""
    left = Counter(breach.identity for breach in before)
    added: list[Breach] = []
    kept: list[Breach] = []
    for breach in now:
        (kept if left[breach.identity] > 0 else added).append(breach)
        left[breach.identity] -= 1
    return added, kept


def _host_path_breaches(field: str, path: str, rules: Rules) -> Iterator[Breach]:
    for policy in rules.judging:
        roots = policy.spec.host_paths
        if roots is not None and not covers_path(roots, path):
            problem = f"host path {quoted(path)} is outside the hostPaths of {policy}, {_permits(roots)}"
            yield Breach(policy, "hostPaths", clean_path(path), field, problem)


def _image_breaches(field: str, written: str, final: str, rules: Rules, known: KnownImages) -> list[Breach]:
    if final in rules.passing_images:
        return []
    found = [
        Breach(policy, rule, subject, field, f"image {quoted(written)} {problem}")
        for policy in rules.judging
        if policy.judges_images
        for rule, subject, problem in _image_problems(final, policy, rules, known.was_tagged)
    ]
    if not found:
        if len(rules.passing_images) >= MOST_REMEMBERED:
            rules.passing_images.clear()
        rules.passing_images.add(final)
    return found


def _image_problems(
    reference: str, policy: CompiledPolicy, rules: Rules, was_tagged: Callable[[Image, list[str]], bool]
) -> Iterator[tuple[str, str, str]]:
    try:
        image = parse_image(reference)
    except ValueError as error:
        yield "images", reference, f"cannot be judged by {policy}: it {error}"
        return
    mirrors = rules.mirrors if policy.enforced else Mirrors(rules.mirrors.pairs + policy.mirrors)
    originals = mirrors.originals(image.name)
    subject = originals[0] + image.version
    if policy.images is not None and not any(any_matches(policy.images, name) for name in originals):
        yield (
            "images",
            subject,
            f"({originals[0]}) is not in the images of {policy}, {_permits(policy.images)}",
        )
    if policy.spec.require_pinned == "tag" and not image.digest and image.tag in ("", "latest"):
        yield (
            "requirePinned",
            subject,
            f"needs a tag other than latest, or a digest: {policy} has requirePinned",
        )
    if policy.spec.require_pinned == "digest" and not image.digest:
        yield "requirePinned", subject, f"needs a digest (@sha256:...): {policy} has requirePinned"
    for pin in filter(None, map(policy.image_pins.get, mirrors.aliases(image.name))):
        # A digest that the pin's tag has had, as `resolveDigests` and `signatures` add it, is that version.
        names_no_digest = pin.versions.get(image.tag) == "" and not any(
            each.versions.get(image.tag) for each in rules.pins(image.name)
        )
        if names_no_digest and was_tagged(image, mirrors.aliases(image.name)):
            continue
        if advice := _pin_advice(image, pin, rules.pins(image.name)):
            yield "pins", subject, f"breaks a pin of {policy}: {advice}"


def _pin_advice(image: Image, pin: ImagePin, others: list[ImagePin]) -> str | None:
    """A runtime ignores the tag beside a digest, so only a digest that some pin names proves a version."""
    tags = [tag for tag in pin.versions if tag == image.tag or (image.digest and not image.tag)]
    if not tags:
        return "use version " + " or ".join(map(quoted, dict.fromkeys([pin.version, *pin.versions])))
    named = {
        digest
        for tag in tags
        for source in ([pin] if pin.versions[tag] else others)
        if (digest := source.versions.get(tag))
    }
    if image.digest in named or not (image.digest or pin.versions[image.tag]):
        return None
    if named:
        return f"use the digest {' or '.join(sorted(named))}"
    return "a digest overrides the tag, so leave it out or add it to the pin"


def _permits(patterns: list[str]) -> str:
    return f"which permits {listed(patterns)}" if patterns else "which permits none"
