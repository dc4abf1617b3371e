"""Seeded runs of mixed requests, each compared with the twin, and then the events that they caused.

Set FORESTAY_TWIN_SEEDS for a longer search.
"""

import os
import random
from collections import Counter

import pytest

from tests.apiserver.twin.differences import breaks_model, refuses_own_null
from tests.apiserver.twin.drawing import FREE_FORM, METADATA, STATUS, draw
from tests.apiserver.twin.pair import APPLY_PATCH, JSON_PATCH, MERGE_PATCH

STEPS = 120
SEEDS = int(os.environ.get("FORESTAY_TWIN_SEEDS", "1"))
SPECS = {
    "Application": {
        "source!": {
            "repoURL!": ("https://git.example.com/a.git",) * 3 + ("https://git.example.com/b.git",),
            "revision": ("main", "next", "main", None),
            "chart": {"path!": "chart", "values": ["a.yaml", "b.yaml"], "inlineValues": FREE_FORM},
        },
        "allow": {"secrets": ["a", "b"], "rbac": (True, False)},
        "syncPolicy": {"automated": (True, False, None), "historyMax": (0, 5, 10, 10, -1)},
    },
    "Policy": {
        "namespaceSelector!": {"matchLabels!": {"nowhere!": "true", "team": ("a", "b")}},
        "action": ("enforce", "warn", "warn", "other"),
        "requirePinned": ("tag", "digest"),
        "images": ["registry.example.com/a", "registry.example.com/b"],
        "pins": [{"chart!": name, "version!": ("1.0.0", "2.0.0")} for name in ("a", "b")],
        "grant": {"allow": {"privileged": (True, False), "networks": ["a", "b"]}},
    },
}
FINALIZERS = ["example.com/a", "example.com/b"]


class Run:
    def __init__(self, pair, cluster, seed):
        self.pair = pair
        self.rng = random.Random(seed)
        self.seen = {}
        self.codes = Counter()
        # Owners that exist, so that the garbage collector stays out of it.
        owners = [
            cluster.get(f"/api/v1/namespaces/{name}")["metadata"] for name in ("default", "kube-system")
        ]
        references = [
            {"apiVersion!": "v1", "kind!": "Namespace", "name!": owner["name"], "uid!": owner["uid"]}
            | {"blockOwnerDeletion": (True, False)}
            for owner in owners
        ]
        self.metadata = METADATA | {"finalizers": FINALIZERS, "ownerReferences": references}

    def step(self):
        steps = {self.apply: 7, self.create: 2, self.replace: 2, self.merge_patch: 2, self.json_patch: 1}
        steps |= {self.write_status: 3, self.delete: 2, self.release: 1, self.read: 1, self.list_pages: 1}
        [chosen] = self.rng.choices(list(steps), steps.values())
        chosen(self.rng.choice("abc"))

    def chance(self, probability):
        return self.rng.random() < probability

    def body(self, name):
        body = self.pair.object(name, **draw(self.rng, self.metadata))
        return body | draw(self.rng, {"spec!": SPECS[self.pair.kind.name], "status": STATUS})

    def live(self, name):
        return self.pair.twin.send("GET", self.pair.path(name), None, {}, {})["body"]

    def version(self, name):
        """Usually the current one."""
        return self.rng.choice(self.seen.get(name, ["1"])[-1 if self.chance(0.8) else -3 :])

    def write(self, name, method, path, body, media=None, **params):
        if method != "DELETE":
            params["fieldManager"] = self.rng.choice(["one", "two", "three"])
            if self.is_known_to_differ(name, method, path, body, media, params):
                return
        if self.chance(0.12):
            params["dryRun"] = "All"
        answer = self.pair.send(method, path, body, media=media, **params)
        self.codes[answer.get("code", 200)] += 1
        if version := answer["metadata"].get("resourceVersion"):
            self.seen.setdefault(name, []).append(version)

    def is_known_to_differ(self, name, method, path, body, media, params):
        trial = self.pair.twin.trial(method, path, body, params, media)
        if trial.get("code") == 422:
            return refuses_own_null(trial, self.live(name))
        return breaks_model(trial, self.pair.kind)

    def forcing(self):
        return {"force": "true"} if self.chance(0.6) else {}

    def create(self, name):
        self.write(name, "POST", self.pair.collection, self.body(name))

    def apply(self, name):
        body = self.body(name)
        if self.chance(0.1) and self.live(name)["kind"] != "Status":
            body["metadata"]["resourceVersion"] = self.version(name)
        self.write(name, "PATCH", self.pair.path(name), body, APPLY_PATCH, **self.forcing())

    def replace(self, name):
        body = self.body(name)
        body["metadata"]["resourceVersion"] = self.version(name)
        if self.chance(0.1):
            body["metadata"]["managedFields"] = [{}]
        self.write(name, "PUT", self.pair.path(name), body)

    def merge_patch(self, name):
        body = self.body(name)
        patch = {key: body[key] for key in ("metadata", "spec", "status") if key in body and self.chance(0.7)}
        if "metadata" in patch and self.chance(0.3):
            patch["metadata"] |= {"annotations": None, "resourceVersion": self.version(name)}
        self.write(name, "PATCH", self.pair.path(name), patch, MERGE_PATCH)

    def json_patch(self, name):
        operations = [
            {"op!": ("add", "replace", "test"), "path!": "/metadata/labels/tier", "value!": ("web", "db")},
            {"op!": "remove", "path!": ("/metadata/labels/team", "/metadata/finalizers/0")},
            {"op!": "copy", "from!": "/metadata/labels/run", "path!": "/metadata/labels/team"},
        ]
        self.write(name, "PATCH", self.pair.path(name), draw(self.rng, operations), JSON_PATCH)

    def write_status(self, name):
        path, live = self.pair.path(name, "status"), self.live(name)
        body = self.body(name) | {
            "metadata": {"name": self.pair.name(name)},
            "status": draw(self.rng, STATUS),
        }
        if self.chance(0.5) and "managedFields" in live["metadata"]:
            self.write(name, "PATCH", path, body, APPLY_PATCH, **self.forcing())
        elif self.chance(0.5) or live["kind"] == "Status":
            self.write(name, "PATCH", path, body, MERGE_PATCH)
        else:
            metadata = live["metadata"] | {"resourceVersion": self.version(name), "deletionTimestamp": None}
            self.write(name, "PUT", path, body | {"metadata": metadata})

    def delete(self, name):
        options = {"preconditions": {"resourceVersion": self.version(name)}} if self.chance(0.3) else None
        self.write(name, "DELETE", self.pair.path(name), options)

    def release(self, name):
        self.write(name, "PATCH", self.pair.path(name), {"metadata": {"finalizers": None}}, MERGE_PATCH)

    def read(self, name):
        self.pair.send("GET", self.pair.path(name))

    def list_pages(self, name):
        """A write between two pages shows on neither."""
        selector = self.pair.selector + self.rng.choice(["", "", ",tier=web", ",tier!=db", ",!team"])
        params = {"labelSelector": selector, "limit": self.rng.choice([1, 2])}
        token = self.pair.list(**params)["metadata"].get("continue")
        while token:
            self.apply(name)
            token = self.pair.list(**params, **{"continue": token})["metadata"].get("continue")


def compare_run(pair, cluster, seed):
    run = Run(pair, cluster, seed)
    start = pair.list()["metadata"]["resourceVersion"]
    for _ in range(STEPS):
        run.step()
    assert {200, 409, 422} <= run.codes.keys()

    pair.create("end", labels={"tier": "web"})

    def is_last(event):
        return event["object"]["metadata"]["name"] == pair.name("end")

    events = pair.events(is_last, resourceVersion=start)
    assert {"ADDED", "MODIFIED"} <= {event["type"] for event in events}
    pair.events(is_last, resourceVersion=start, labelSelector=f"{pair.selector},tier=web")


@pytest.mark.long
@pytest.mark.parametrize("seed", range(SEEDS))
def test_mixed_requests_through_the_aggregator(pair, twins, seed):
    compare_run(pair, twins, seed)


@pytest.mark.parametrize("seed", range(1000, 1000 + SEEDS))
def test_mixed_requests_to_two_replicas_in_turn(replicated_pair, twins, seed):
    compare_run(replicated_pair, twins, seed)
