"""Arrange a repository that is given as a mapping from files to objects, with no Git and no cluster."""

import asyncio
import tempfile
from pathlib import Path

import pytest

from forestay.api.content import Manifest, Release
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.source import Source
from forestay.delivery.failures import Failure
from forestay.delivery.model.layout import Layout, Surroundings
from forestay.delivery.render.job import Job
from forestay.delivery.render.order import Order
from forestay.delivery.render.steps.pipeline import with_steps
from forestay.delivery.render.turns import Turns

BY_NAMESPACE = "configmanagement.gke.io/namespace-selector"
BY_CLUSTER = "configmanagement.gke.io/cluster-selector"
BY_CLUSTER_NAME = "configsync.gke.io/cluster-name-selector"
UNMANAGED = {"configmanagement.gke.io/managed": "disabled"}

_RBAC = "rbac.authorization.k8s.io/v1"
_SERVED = {
    "Namespace": ("v1", False),
    "ConfigMap": ("v1", True),
    "ResourceQuota": ("v1", True),
    "Role": (_RBAC, True),
    "RoleBinding": (_RBAC, True),
    "ClusterRole": (_RBAC, False),
    "ClusterRoleBinding": (_RBAC, False),
    "CustomResourceDefinition": ("apiextensions.k8s.io/v1", False),
}
_VERSIONS = {kind: version for kind, (version, _) in _SERVED.items()} | {
    "Cluster": "clusterregistry.k8s.io/v1alpha1",
    "RepoSync": "configsync.gke.io/v1beta1",
    "Thing": "example.com/v1",
}


def obj(kind, name, annotations=None, *, labels=None, namespace=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {
        "apiVersion": _VERSIONS.get(kind, "configmanagement.gke.io/v1"),
        "kind": kind,
        "metadata": {key: value for key, value in metadata.items() if value is not None},
        **fields,
    }


def namespace(name, annotations=None, **labels):
    return obj("Namespace", name, annotations, labels=labels or None)


def selector(kind, name, mode=None, **labels):
    return obj(kind, name, spec={"selector": {"matchLabels": labels}} | ({"mode": mode} if mode else {}))


def definition(scope, annotations=None):
    spec = {"group": "example.com", "names": {"kind": "Thing"}, "scope": scope}
    return obj("CustomResourceDefinition", "things.example.com", annotations, spec=spec)


REPO = obj("Repo", "repo", spec={"version": "1.0.0"})


def surroundings(live=None, **options):
    async def is_namespaced(api_version, kind):
        return _SERVED.get(kind, (None, None))[1]

    async def namespaces():
        assert live is not None, "only a dynamic selector may look at the cluster"
        return live

    return Surroundings(is_namespaced, namespaces, **options)


def release_of(files, name="sync", **fields):
    listed = {file: each if isinstance(each, list) else [each] for file, each in files.items() if each}
    objects = [
        Manifest(file=f"{file}:{line}", body=body)
        for file, bodies in listed.items()
        for line, body in enumerate(bodies, 1)
    ]
    return Release(name=name, objects=objects, **fields)


async def arranged(releases, live=None, limits=None, seconds_used=0, **layout):
    async def render():
        return releases

    context = {"layout": Layout(**{"is_root": True} | layout), "surroundings": surroundings(live)}
    order = Order(Source.model_construct(), "sync", "default", "default", None, None, None, **context)
    job = Job(order, None, limits or Limits(), asyncio.Semaphore(), None, Turns(), _seconds=seconds_used)
    with tempfile.TemporaryDirectory() as empty:
        job.checkout = Path(empty)
        return await with_steps(job, render)


async def arrange(files, **options):
    [release] = await arranged([release_of(files)], **options)
    return release


def placed(release):
    return {
        "/".join(
            filter(None, (body["kind"], body["metadata"].get("namespace"), body["metadata"]["name"]))
        ): body
        for body in (each.body for each in release.objects)
    }


async def refusal(files, reason=Reason.INVALID_MANIFEST, **options):
    with pytest.raises(Failure) as caught:
        await arrange(files, **options)
    assert caught.value.reason == reason, caught.value
    return caught.value.message
