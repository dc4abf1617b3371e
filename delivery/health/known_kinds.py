"""What the conventions cannot tell about particular custom kinds. All such knowledge is in `_KNOWN`."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, NamedTuple

from forestay.api.model import Json
from forestay.delivery.health.verdict import Health, failed, failing, progressing, resting
from forestay.kube.objects import dig

Test = Callable[[Json], bool]


class Known(NamedTuple):
    reports: Literal["always", "not always", "unknown"] = "unknown"
    """Whether a working operator gives each object a status."""
    needs: str = ""
    """A condition that appears late. The object is not healthy without it."""
    signs: tuple[tuple[Test, Health], ...] = ()
    """Pairs of a test and the health that it implies. The first match overrides the conventions."""


def _is(path: str, *values: object) -> Test:
    return lambda body: dig(body, *path.split(".")) in values


def _any_gloo_state(number: int) -> Test:
    def test(body: Json) -> bool:
        by_namespace = dig(body, "status", "statuses")
        reports = by_namespace.values() if isinstance(by_namespace, dict) else [body.get("status")]
        return any(dig(each, "state") == number for each in reports)

    return test


def _is_short(count: str, wanted: str) -> Test:
    def test(body: Json) -> bool:
        has, needs = dig(body, "status", count) or 0, dig(body, "status", wanted)
        return isinstance(has, int) and isinstance(needs, int) and has < needs

    return test


def _is_in_timed_pause(rollout: Json) -> bool:
    strategy, index = dig(rollout, "spec", "strategy"), dig(rollout, "status", "currentStepIndex")
    steps = dig(strategy, "canary", "steps")
    is_at_step = isinstance(steps, list) and isinstance(index, int) and 0 <= index < len(steps)
    is_timed_step = is_at_step and dig(steps[index], "pause", "duration")
    is_timed = is_timed_step or dig(strategy, "blueGreen", "autoPromotionSeconds")
    return bool(is_timed and _has_paused_itself(rollout))


def _has_paused_itself(rollout: Json) -> bool:
    return bool(dig(rollout, "status", "pauseConditions"))


_QUIET = Known("not always")
_REPORTS = Known("always")
_NEEDS_READY = Known("always", needs="Ready")

# Each key is a pattern for the group, and then patterns for its kinds. The first entry that fits is used.
_KNOWN: dict[str, Known] = {
    "argoproj.io Rollout": Known(
        "always",
        signs=(
            (_is("status.abort", True), failed("its update was aborted")),
            (_is("status.phase", "Degraded"), failed("its update failed")),
            (_is_in_timed_pause, progressing("it is in a timed pause of its update")),
            (_has_paused_itself, resting("its update waits to be promoted")),
        ),
    ),
    # These run to an end, so Running is not yet a result.
    "argoproj.io AnalysisRun Experiment Workflow": Known(
        "always",
        signs=(
            (_is("status.phase", "Running", "", None), progressing("it has not completed")),
            (_is("status.phase", "Failed", "Error"), failed("its run has failed")),
        ),
    ),
    "argoproj.io *Template AppProject": _QUIET,
    "flagger.app Canary": Known(
        "always",
        signs=((_is("status.phase", "Waiting", "WaitingPromotion"), resting("its update waits at a gate")),),
    ),
    "cert-manager.io *": _NEEDS_READY,
    "external-secrets.io ExternalSecret PushSecret": _NEEDS_READY,
    "bitnami.com SealedSecret": _REPORTS,
    # The first status of a Kafka comes only when its brokers run, which takes minutes.
    "kafka.strimzi.io Kafka KafkaBridge KafkaConnect KafkaMirrorMaker2 KafkaTopic KafkaUser": _REPORTS,
    "postgresql.cnpg.io Cluster": _NEEDS_READY,
    "keda.sh ScaledJob ScaledObject": _NEEDS_READY,
    "karpenter.sh NodeClaim NodePool": _NEEDS_READY,
    "gateway.networking.k8s.io Gateway GatewayClass GRPCRoute HTTPRoute": _REPORTS,
    "monitoring.coreos.com Alertmanager Prometheus PrometheusAgent ThanosRuler": _REPORTS,
    "monitoring.coreos.com *": _QUIET,
    "*.crossplane.io Composition *Config": _QUIET,
    "*.upbound.io *ProviderConfig": _QUIET,
    "*.upbound.io *": _NEEDS_READY,
    "cluster.x-k8s.io MachineHealthCheck": Known(
        signs=((_is_short("currentHealthy", "expectedMachines"), failing("some machines are unhealthy")),)
    ),
    "*cluster.x-k8s.io *Template": _QUIET,
    # A HelmRepository of type oci is only an address, and nothing reconciles it.
    "source.toolkit.fluxcd.io HelmRepository": _QUIET,
    "networking.istio.io *": _QUIET,
    "security.istio.io *": _QUIET,
    "telemetry.istio.io *": _QUIET,
    # Older versions write the state as a number.
    "*.solo.io *": Known(
        signs=(
            (_any_gloo_state(2), failing("it was rejected")),
            (_any_gloo_state(3), failing("it was accepted with a warning")),
            (_any_gloo_state(0), progressing("it is pending")),
        )
    ),
}


@lru_cache(maxsize=1024)
def known(group: str, kind: str) -> Known:
    for key, knowledge in _KNOWN.items():
        group_pattern, *kind_patterns = key.split()
        if fnmatchcase(group, group_pattern) and any(fnmatchcase(kind, each) for each in kind_patterns):
            return knowledge
    return Known()
