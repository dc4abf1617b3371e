"""The `signatures` rule for images, on top of the other restrictions.

It only reads what is known. Those who can wait for a registry first ask `open_questions`.
"""

from collections.abc import Callable, Iterator, Sequence

from forestay.admission.policy.known_images import KnownImages
from forestay.admission.policy.restrictions import Breach, Workload, breaches, broken_rules
from forestay.admission.policy.rules import CompiledPolicy, ImageDemands, Rules
from forestay.admission.policy.verdict import quoted
from forestay.api.signatures import ImageCheck

_NOT_EXAMINED = "Forestay has no answer from its registry"


def all_breaches(
    workload: Workload,
    rules: Rules,
    known: KnownImages,
    pods_get: Callable[[str], str] = str,
    *,
    is_final: bool = False,
) -> list[Breach]:
    """`is_final` says that nothing will add a digest, so a tag could move after it was verified."""
    found = breaches(workload, rules, pods_get, known)
    for field, written in workload.images if rules.signs_images else ():
        if demands := rules.image_demands(final := pods_get(written)):
            for policy, problem in _problems(final, demands, rules, known, is_final):
                message = f"image {quoted(written)} needs a signature by a key of {policy}: {problem}"
                found.append(Breach(policy, "signatures", _subject(demands, rules, known), field, message))
    return found


def is_met(demands: ImageDemands, check: ImageCheck, *, only_enforced: bool = False) -> bool:
    return not any(
        required.problem(check) for policy, required in demands.rules if policy.enforced or not only_enforced
    )


def check_to_run(demands: ImageDemands, known: KnownImages) -> ImageCheck | None:
    """For a tag, the last digest that was signed. So moving it to an unsigned image changes no Pod."""
    checks = known.checks_of(demands.image, demands.names)
    if len(checks) < 2:
        return checks[0] if checks else None
    passing = (each for each in checks if each.signers and is_met(demands, each, only_enforced=True))
    once_signed = (each for each in checks if each.signers)
    return next(passing, None) or next(once_signed, checks[0]) if demands.is_enforced else checks[0]


def with_verified_digest(reference: str, rules: Rules, known: KnownImages) -> tuple[str, str | None]:
    """What a Pod must run for an image that has its pin and mirror, and a warning if its tag has moved on."""
    demands = rules.image_demands(reference)
    if not demands or demands.image.digest or not demands.is_enforced:
        return reference, None
    check = check_to_run(demands, known)
    if not check or not check.signers or broken_rules(reference, rules):
        return reference, None
    newest = next(each for each in known.checks_of(demands.image, demands.names) if each.digest)
    warning = f"{reference} has moved to an image without the required signature, so Pods run {check.digest}"
    return f"{reference}@{check.digest}", warning if newest.digest != check.digest else None


def open_questions(reference: str, rules: Rules, known: KnownImages) -> Iterator[tuple[str, bool]]:
    """The tags and digests on which an image's verdict depends, each with whether it passes as things are.

    An image that another rule refuses has none, so `images` bounds the registries that Forestay calls.
    """
    demands = rules.image_demands(reference)
    if demands is None or broken_rules(reference, rules):
        return
    image = demands.image
    if image.digest and demands.needs_its_tag and not known.was_tagged(image, demands.names):
        yield str(image._replace(digest="")), False
    if demands.rules:
        check = check_to_run(demands, known)
        passes = check is not None and is_met(demands, check)
        if not (image.digest and passes):
            yield str(image._replace(tag="" if image.digest else image.tag or "latest")), passes


def _problems(
    reference: str, demands: ImageDemands, rules: Rules, known: KnownImages, is_final: bool
) -> Sequence[tuple[CompiledPolicy, str]]:
    if broken_rules(reference, rules):
        return [(policy, "it is not verified while it breaks another rule") for policy, _ in demands.rules]
    check, problems = check_to_run(demands, known), []
    for policy, required in demands.rules:
        if problem := required.problem(check) if check else _NOT_EXAMINED:
            problems.append((policy, problem))
        elif check and is_final and policy.enforced and not demands.image.digest:
            problems.append((policy, f"its tag could move, so it must name the digest {check.digest}"))
    return problems


def _subject(demands: ImageDemands, rules: Rules, known: KnownImages) -> str:
    """A template and its Pod must have the same, so it includes the digest that the Pod gets."""
    image, check = demands.image, check_to_run(demands, known)
    if check and check.signers and not image.digest:
        image = image._replace(digest=check.digest)
    return rules.mirrors.originals(image.name)[0] + image.version
