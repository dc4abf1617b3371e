"""Variables, patches and encrypted files, from a commit to the cluster."""

import base64
import json

import pytest

from tests.support.applications import MERGE_PATCH, config_map, secret
from tests.support.rendering import chart_files
from tests.support.sops import AGE_KEY, ONLY_DATA, OTHER_KEY, encrypt
from tests.support.waiting import eventually

__all__ = ["encrypt"]

pytestmark = pytest.mark.long


def test_secrets_are_followed_and_never_shown(cluster, apps, repository, namespace, encrypt):
    def commit(password):
        sealed = {"db.yaml": secret("db", password=password), "copy.yaml": config_map("copy", text=password)}
        files = {name: encrypt(body, ONLY_DATA) for name, body in sealed.items()}
        return repository.commit(files | {"a.yaml": config_map("settings", token="${TOKEN}")})

    def store(name, **data):
        cluster.apply(secret(name, {"namespace": namespace}, **data))

    first, second = commit("hunter2-first"), commit("hunter2-second")
    store("keys", **{"age.agekey": OTHER_KEY})
    store("variables", TOKEN="hunter2-token")
    source = {
        "revision": first,
        "decryption": {"secretRef": {"name": "keys"}},
        "variablesFrom": [{"kind": "Secret", "name": "variables"}],
        "kustomize": {"patches": [{"target": {"kind": "Job"}, "patch": "- {op: remove, path: /spec}"}]},
    }
    app = apps.create(source=source, automated=True, interval="1h")
    assert "db.yaml" in app.reports("DecryptionFailed")
    assert apps.live("configmaps", "settings") is None

    store("keys", **{"age.agekey": AGE_KEY})
    assert "no object matches kind: Job" in app.synced(first)["warnings"][0]
    assert base64.b64decode(apps.live("secrets", "db")["data"]["password"]) == b"hunter2-first"
    store("variables", TOKEN="hunter2-rotated")
    eventually(lambda: apps.live("configmaps", "settings")["data"] == {"token": "hunter2-rotated"})

    preview = app.call("diff", revision=second).json
    assert "copy" in json.dumps(preview["releases"])
    assert "hunter2" not in json.dumps([preview, app.status, app.history(), app.events(), app.read("diff")])


def test_each_cluster_adds_its_own_variables(cluster, syncs, apps, clusters, policies, repository, namespace):
    policies.write("-fleet", grant={"clusters": [f"{namespace}-{each}" for each in "ab"]})
    a, b = (clusters.join(server, {"fleet": namespace}) for server in "ab")

    def colours(joined):
        found = (
            joined.remote.find(f"/api/v1/namespaces/{namespace}/configmaps/{n}") for n in ("fleet", "one")
        )
        return [each and each["data"]["colour"] for each in found]

    repository.commit({"a.yaml": config_map("${NAME}", colour="${COLOUR}")})
    syncs.create(
        source={"variables": {"NAME": "fleet", "COLOUR": "grey"}},
        clusterSelector={"matchLabels": {"fleet": namespace}},
        policy={"interval": "1h"},
    )
    source = {"variables": {"NAME": "one", "COLOUR": "grey"}}
    apps.create(source=source, spec={"destination": {"cluster": a.name}}, automated=True, interval="1h")
    eventually(lambda: (colours(a), colours(b)) == (["grey", "grey"], ["grey", None]))
    change = {"spec": {"variables": {"COLOUR": "red"}}}
    assert cluster.request("PATCH", a.path, change, headers=MERGE_PATCH).status == 200
    eventually(lambda: (colours(a), colours(b)) == (["red", "red"], ["grey", None]))


def test_a_pin_binds_a_chart_that_a_kustomization_lists(apps, policies, repository):
    policies.write(pins=[{"chart": "web", "version": "1.0.0"}])
    listing = {"kustomization.yaml": {"helmCharts": [{"name": "web"}]}}
    repository.commit(chart_files("charts/web", version="2.0.0") | listing)
    app = apps.create(automated=True)
    assert "breaks a pin" in app.reports("NotAllowed")
    allowed = repository.commit(chart_files("charts/web", version="1.0.0"))
    app.refresh()
    app.synced(allowed)


def test_an_app_set_follows_a_config_map(cluster, syncs, apps, repository, namespace):
    def store(folder):
        body = config_map("settings", FOLDER=folder)
        cluster.apply(body | {"metadata": {"name": "settings", "namespace": namespace}})

    source = {"repoURL": repository.url, "path": "${FOLDER}"}
    entry = {"name": "web", "source": source, "syncPolicy": {"automated": True}}
    files = {f"{name}/a.yaml": config_map(name) for name in ("first", "second")}
    repository.commit(files | {"applications.yaml": {"applications": [entry]}})
    store("first")
    listed = [{"kind": "ConfigMap", "name": "settings"}]
    syncs.create(sourceFormat="appSet", source={"variablesFrom": listed}, policy={"interval": "1h"})
    eventually(lambda: apps.live("configmaps", "first"))
    store("second")
    eventually(lambda: apps.live("configmaps", "second"))
