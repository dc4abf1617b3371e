import pytest

from forestay.api.sync import SyncSpec
from forestay.api.validation import field_errors

SOURCE = {"repoURL": "https://git.example.com/shop/config.git"}


def refused(**spec):
    return [problem.field for problem in field_errors(SyncSpec, {"source": SOURCE, **spec})]


def terms(**spec):
    return SyncSpec.model_validate({"source": SOURCE, **spec}).as_application()


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"sourceFormat": "hierarchy"}, "sourceFormat"),
        ({"namespaceStrategy": "explicit"}, "namespaceStrategy"),
        ({"scope": "root", "allow": {"secrets": ["a"]}}, "allow"),
        ({"sourceFormat": "appSet", "source": SOURCE | {"releaseFile": "a.yaml"}}, "source.releaseFile"),
        ({"sourceFormat": "appSet", "clusterSelector": {}}, "clusterSelector"),
        ({"sourceFormat": "appSet", "source": SOURCE | {"imageRegistry": "a.test"}}, "source.imageRegistry"),
        ({"source": SOURCE | {"imageRegistry": "no-registry/hub"}}, "source.imageRegistry"),
        ({"preventDrift": True, "clusterSelector": {}}, "preventDrift"),
        (
            {"scope": "root", "sourceFormat": "appSet", "syncPolicy": {"pruneVolumes": True}},
            "syncPolicy.pruneVolumes",
        ),
        (
            {"scope": "root", "sourceFormat": "appSet", "syncPolicy": {"prune": True, "pruneCRDs": True}},
            "syncPolicy.pruneCRDs",
        ),
        ({"sourceFormat": "appSet", "syncPolicy": {"pruneFirst": True}}, "syncPolicy.pruneFirst"),
        ({"sourceFormat": "appSet", "scope": "root", "namespaceStrategy": "explicit"}, "namespaceStrategy"),
        ({"syncPolicy": {"prune": False, "pruneFirst": True}}, "syncPolicy.pruneFirst"),
        ({"syncPolicy": {"retryPeriod": "0s"}}, "syncPolicy.retryPeriod"),
        ({"syncPolicy": {"fullSyncPeriod": "soon"}}, "syncPolicy.fullSyncPeriod"),
        ({"syncPolicy": []}, "syncPolicy"),
    ],
)
def test_what_cannot_work_is_refused(spec, field):
    assert refused(**spec) == [field]


def test_defaults_that_the_api_fills_in_are_no_conflict():
    assert refused(scope="root", allow={"rbac": False}, syncPolicy={"pruneNamespaces": True}) == []
    assert refused(namespaceStrategy="implicit") == []


def test_a_sync_is_automated_and_prunes_unless_it_is_an_app_set():
    policy = terms().sync_policy
    assert (policy.automated, policy.prune, policy.interval) == (True, True, "15s")
    assert not terms(sourceFormat="appSet").sync_policy.prune
    assert terms(sourceFormat="appSet", syncPolicy={"prune": True}).sync_policy.prune
    assert terms(syncPolicy={"pruneCRDs": True}).sync_policy.prune_crds
