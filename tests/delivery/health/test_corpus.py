"""Real objects of many operators, with the health that Argo CD's contributors expect of each.

The corpus has no CRDs, so an object without a status is judged as it is while its operator is waited for.
"""

import json
from collections import Counter
from fnmatch import fnmatchcase

import pytest

from forestay.delivery.health.known_kinds import Known
from forestay.delivery.health.rules import health_of

WIDELY_USED = (
    *("cert-manager.io/*", "certmanager.k8s.io/*", "kafka.strimzi.io/*", "external-secrets.io/*"),
    *("bitnami.com/*", "gateway.networking.k8s.io/*", "postgresql.cnpg.io/*", "keda.sh/*"),
    *("*.crossplane.io/*", "*.upbound.io/*", "*cluster.x-k8s.io/*", "flagger.app/*"),
    *(
        "monitoring.coreos.com/*",
        "argoproj.io/* Rollout",
        "argoproj.io/* Analysis*",
        "argoproj.io/* Experiment",
    ),
)


@pytest.fixture
def cases(corpus):
    lines = (corpus / "health/objects.jsonl").read_text().splitlines()
    return [(case["expected"], case["object"]) for case in map(json.loads, lines)]


def tally(cases, knowledge=None):
    """For each class of object: how many are called Healthy, and how many there are."""
    healthy, total = Counter(), Counter()
    for expected, body in cases:
        is_widely_used = any(
            fnmatchcase(f"{body['apiVersion']} {body['kind']}", each) for each in WIDELY_USED
        )
        name = "Degraded, widely used" if expected == "Degraded" and is_widely_used else expected
        total[name] += 1
        healthy[name] += health_of(body, knowledge).state == "Healthy"
    print(*(f"{name}: {healthy[name]} of {total[name]} are Healthy" for name in sorted(total)), sep="\n")
    return {name: healthy[name] / total[name] for name in total}


def test_broken_objects_are_not_healthy_and_sound_ones_are(cases):
    share = tally(cases)
    assert share["Degraded, widely used"] == 0
    assert share["Degraded"] <= 1 / 4
    assert share["Progressing"] <= 1 / 3
    assert share["Healthy"] >= 0.96


def test_the_conventions_alone_do_nearly_as_well(cases):
    share = tally(cases, Known())
    assert share["Degraded, widely used"] <= 0.05
    assert share["Degraded"] <= 1 / 4
    assert share["Progressing"] <= 1 / 3
    assert share["Healthy"] >= 0.93


def test_nothing_that_is_suspended_is_degraded(cases):
    assert "Degraded" not in {health_of(body).state for expected, body in cases if expected == "Suspended"}
