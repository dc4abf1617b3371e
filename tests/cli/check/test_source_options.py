"""Variables, patches and decryption are judged as the server would."""

import json

from tests.cli.check.test_check import application, names, policy
from tests.support.applications import config_map
from tests.support.rendering import chart_files
from tests.support.sops import AGE_KEY, encrypt, secret
from tests.support.syncs import own_kind

__all__ = ["encrypt"]


def test_keys_and_a_clusters_variables_come_from_the_files(checking, repository, encrypt):
    repository.commit({"a.yaml": config_map("${NAME}"), "db.yaml": encrypt(secret(password="hunter2"))})
    source = {"variables": {}, "decryption": {"secretRef": {"name": "keys"}}}
    source["kustomize"] = {"patches": [{"target": {"kind": "Job"}, "patch": "- {op: remove, path: /spec}"}]}
    subject = application(source, destination={"cluster": "edge"})
    keys = secret("keys", **{"age.agekey": AGE_KEY}) | {"metadata": {"name": "keys", "namespace": "shop"}}
    assert "the variable NAME is not set" in checking.answer(1, subject, keys)["message"]
    edge = own_kind("Cluster", "edge", secretRef={"name": "edge"}, variables={"NAME": "far"})
    assert checking.answer(2, subject, edge)["reason"] == "ReferenceNotFound"
    answer = checking.answer(0, subject, keys, edge)
    assert names(answer) == {"shop/far", "shop/db"}
    assert "no object matches kind: Job" in answer["warnings"][0]
    assert "hunter2" not in json.dumps(answer)


def test_a_pin_binds_a_chart_that_a_kustomization_lists(checking, repository):
    listing = {"kustomization.yaml": {"helmCharts": [{"name": "web"}]}}
    repository.commit(chart_files("charts/web", version="2.0.0") | listing)
    pinned = policy(pins=[{"chart": "web", "version": "1.0.0"}])
    checking.answer(0, application({}))
    assert "breaks a pin" in json.dumps(checking.answer(1, application({}), policy=pinned))
