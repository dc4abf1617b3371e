import pytest

from forestay.api.source import Source
from forestay.api.sync import SyncSpec
from forestay.api.validation import field_errors

GIT = {"repoURL": "https://git.example.com/web.git"}
CHART = {"chart": {"ref": "oci://registry.example.com/web", "version": "1.0.0"}}
KEYS = {"secretRef": {"name": "keys"}}


@pytest.mark.parametrize(
    ("source", "field"),
    [
        (GIT | {"variables": {"a-b": "1"}}, "variables"),
        (GIT | {"variablesFrom": [{"kind": "Pod", "name": "a"}]}, "variablesFrom[0].kind"),
        (GIT | {"kustomize": {"patches": [{}]}}, "kustomize.patches[0].patch"),
        (GIT | {"kustomize": {"components": ["https://example.com/a"]}}, "kustomize.components[0]"),
        (CHART | {"kustomize": {"components": ["a"]}}, "repoURL"),
        (CHART | {"directory": {}}, "directory"),
        (CHART | {"chartRepositories": [{"name": "a", "url": "oci://a.example/b"}]}, "chartRepositories"),
        (GIT | {"decryption": {}}, "decryption.secretRef"),
        (GIT | {"decryption": {"provider": "aws"}}, "decryption.serviceAccountName"),
        (GIT | {"decryption": KEYS | {"vaultAddress": "ssh://example.com/a"}}, "decryption.vaultAddress"),
    ],
)
def test_a_refusal_names_its_field(source, field):
    assert [each.field for each in field_errors(Source, source)] == [field]


def test_a_hierarchy_has_a_layout_of_its_own():
    spec = {"scope": "root", "sourceFormat": "hierarchy", "source": GIT | {"kustomize": {}}}
    assert [each.field for each in field_errors(SyncSpec, spec)] == ["source.kustomize"]


def test_an_app_set_takes_variables_but_no_secrets():
    listed = [{"kind": "ConfigMap", "name": "a"}, {"kind": "Secret", "name": "b"}]
    source = GIT | {"variables": {"A": "b"}, "variablesFrom": listed, "decryption": KEYS}
    refused = field_errors(SyncSpec, {"scope": "root", "sourceFormat": "appSet", "source": source})
    assert [each.field for each in refused] == ["source.decryption", "source.variablesFrom[1]"]


def test_keys_are_among_the_references():
    source = GIT | {"decryption": KEYS | {"provider": "aws", "serviceAccountName": "reader"}}
    assert field_errors(Source, source) == []
    assert Source.model_validate(source).references() == {("Secret", "keys"), ("ServiceAccount", "reader")}
