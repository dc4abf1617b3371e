"""The `signatures` rule for sources."""

from collections.abc import Iterable

from forestay.admission.policy.rules import CompiledPolicy, Rules
from forestay.admission.policy.signers import RequiredSigners
from forestay.admission.policy.verdict import Verdict, quoted
from forestay.api.content import Release
from forestay.api.signatures import Origin
from forestay.api.urls import normalise_url

_INHERITED = (
    ". That rule is for the source which names it; "
    "name it by a full commit hash or a digest, or copy it into that source"
)
_PREDATES_THE_RULE = "it was stored before the rule; to have it verified, sync that revision from its source"


def demands_on(origin: Origin, rules: Rules) -> list[tuple[CompiledPolicy, RequiredSigners]]:
    """What a signed source names without a hash can change under its signature, so it gets its rules."""
    demands = []
    for policy in rules.policies:
        for url in (origin.url, *origin.named_by):
            if matching := [each for each in policy.source_signers if each.covers_source(url)]:
                demands += [(policy, each) for each in matching]
                break
    return demands


def check_origin(origin: Origin, rules: Rules, *, spared: bool = False) -> Verdict:
    verdict = Verdict()
    for policy, required in demands_on(origin, rules):
        if not (problem := required.problem(origin)):
            continue
        what = f"source {quoted(_shown(origin.url))}" + (f" at {origin.revision}" if origin.revision else "")
        message = f"{what} needs a signature by a key of {policy}: {problem}"
        if not required.covers_source(origin.url):
            message += _INHERITED
        if not policy.enforced:
            verdict += Verdict(warnings=(f"{message} (the Policy only warns)",))
        elif spared:
            verdict += Verdict(warnings=(f"{message} (kept, since it was already there)",))
        else:
            verdict += Verdict((message,))
    return verdict


def check_origins(releases: Iterable[Release], rules: Rules, *, is_running: bool = False) -> Verdict:
    """Judge a stored render by today's keys. What ran before there was any rule may still be repaired."""
    verdict = Verdict()
    for release in releases if rules.signs_sources else ():
        origins = release.origins
        if origins is None:
            origins = [Origin(url=url, cause=_PREDATES_THE_RULE) for url in release.urls]
        for origin in origins:
            verdict += check_origin(origin, rules, spared=is_running and release.origins is None)
    return verdict


def _shown(url: str) -> str:
    try:
        return normalise_url(url)
    except ValueError:
        return "with a malformed URL"
