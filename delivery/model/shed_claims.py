"""A StatefulSet with `whenScaled: Delete` deletes claims as it shrinks, which needs `pruneVolumes` too."""

from collections.abc import Iterable

from forestay.admission.policy.verdict import Verdict
from forestay.api.application import IgnoredDifference
from forestay.api.model import Json
from forestay.delivery.model.desired import AUTOSCALERS, STATEFUL_SET, Desired, scale_target
from forestay.kube.objects import ObjectRef, dig

_MOST_PODS = 10_000
_CONSENTS = ("prune", "pruneVolumes")
_ADVICE = "which needs spec.syncPolicy.pruneVolumes; whenScaled: Retain would keep the data"


def shed_claims(live: Json, predicted: Json) -> list[str]:
    """The names of the claims that Kubernetes would delete after this write, if they exist."""
    if not sheds(predicted):
        return []
    before, after = _ordinals(live), _ordinals(predicted)
    if not sheds(live):  # pods that are still on their way out would take their claims along
        before = range(before.start, before.start + max(len(before), dig(live, "status", "replicas") or 0))
    below = range(before.start, min(before.stop, after.start))
    above = range(max(before.start, after.stop), before.stop)
    name = live["metadata"]["name"]
    templates = [dig(each, "metadata", "name") for each in predicted["spec"]["volumeClaimTemplates"]]
    leaving = [*below[:_MOST_PODS], *above[:_MOST_PODS]]
    return [f"{template}-{name}-{number}" for number in leaving for template in templates]


def as_written(live: Json, declared: Json, rules: Iterable[IgnoredDifference]) -> Json:
    """As much of a prediction as `shed_claims` needs, for a caller that may make no dry run."""
    covering = (rule for rule in rules if rule.covers(*STATEFUL_SET, live["metadata"]["name"]))
    ignored = {pointer for rule in covering for pointer in rule.json_pointers}
    spec = {
        key: value
        for key, value in declared["spec"].items()
        if value is not None and ignored.isdisjoint(("/spec", f"/spec/{key}"))
    }
    return live | {"spec": live["spec"] | spec}


def without_consent(claims: list[str], prefix: str = "") -> Verdict:
    denial = f"{prefix}scaling it down would delete the claim {claims[0]}, {_ADVICE}"
    return Verdict((denial,), consents=_CONSENTS)


def with_autoscaler(who: str) -> Verdict:
    return Verdict((f"{who} would delete claims by scaling it down, {_ADVICE}",), consents=_CONSENTS)


def check_autoscaled(desired: Desired, has_consent: bool) -> Verdict:
    """An autoscaler in the render scales down with no write of ours to refuse, so it is judged beforehand."""
    if has_consent:
        return Verdict()
    # A hook counts too, since it may stay for good.
    refs = {scale_target(each.body) for each in desired.targets if each.ref.group_kind in AUTOSCALERS}
    scaled = (each for each in desired.targets if each.ref in refs)
    return sum((with_autoscaler(f"{each}: its autoscaler") for each in scaled if sheds(each.body)), Verdict())


def sheds(body: Json) -> bool:
    return (
        ObjectRef.of(body).group_kind == STATEFUL_SET
        and dig(body, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete"
        and bool(dig(body, "spec", "volumeClaimTemplates"))
    )


def _ordinals(body: Json) -> range:
    start = dig(body, "spec", "ordinals", "start") or 0
    return range(start, start + body["spec"].get("replicas", 1))
