from importlib.resources import files
from pathlib import Path

import pytest
import yaml

from forestay.api.policy import POLICY, Grant
from forestay.cli.check.validity import as_stored
from tests.admission.policy.builders import policy


def stored(file):
    return as_stored(POLICY, yaml.safe_load(file.read_text()), "")["spec"]


@pytest.fixture
def earlier():
    return stored(Path(__file__).with_name("admin_policy_of_first_release.yaml"))


def test_the_policy_of_the_first_release_grants_what_the_shipped_one_does(earlier):
    def grants(spec):
        grant = policy("forestay-admin", **spec).spec.grant.model_dump()
        assert grant.keys() == Grant.model_fields.keys()
        fields = grant.pop("allow") | grant
        return {name: each if isinstance(each, bool) else set(each) for name, each in fields.items()}

    shipped = grants(stored(files("forestay.manifests") / "admin-policy.yaml"))
    assert all(shipped.values())
    assert grants(earlier) == grants(earlier | {"images": ["redis"]}) == shipped
    assert policy("forestay-admin", **earlier).endpoints


def test_an_edited_grant_or_another_policy_gains_nothing(earlier):
    assert not policy("other", **earlier).spec.grant.observe
    earlier["grant"]["allow"]["hostPaths"] = ["/var/log"]
    assert not policy("forestay-admin", **earlier).spec.grant.observe
