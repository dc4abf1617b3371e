"""Cluster DNS and volumes, across two nodes."""

import os

import pytest

from forestay.dev.choices import DriverName, Shape
from forestay.dev.cluster import LocalCluster
from forestay.dev.node.provisioner import refusal
from forestay.install.errors import InstallError
from tests.support.cluster import ClusterHandle
from tests.support.prerequisites import skip_as_unobtainable
from tests.support.versions import KUBERNETES
from tests.support.waiting import eventually

SECOND = "forestay-dev-2"


def claim(name, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}} | spec
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def pod(name, image, node, claim_name=None):
    container = {"name": "web", "image": image}
    spec = {"containers": [container], "nodeSelector": {"kubernetes.io/hostname": node}}
    if claim_name:
        container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]
        spec["securityContext"] = {"fsGroup": 65534}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": spec,
    }


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"volumeMode": "Block"}, "cannot be Block"),
        ({"accessModes": ["ReadWriteOnce", "ReadOnlyMany"]}, "cannot be ReadOnlyMany"),
        ({"dataSource": {"kind": "PersistentVolumeClaim", "name": "other"}}, "cannot have a dataSource"),
        ({"selector": {"matchLabels": {"a": "b"}}}, "cannot have a selector"),
    ],
)
def test_a_claim_that_a_folder_cannot_satisfy_is_refused(spec, expected):
    assert expected in refusal(claim("data", **spec))


@pytest.mark.parametrize(
    ("driver_name", "shape", "expected"),
    [
        (DriverName.AUTO, Shape(nodes=0), "--nodes must be from 1 to 9, not 0"),
        (DriverName.AUTO, Shape(nodes=10), "--nodes must be from 1 to 9, not 10"),
        (
            DriverName.AUTO,
            Shape(kubernetes="1.29"),
            "must be one of 1.30, 1.31, 1.32, 1.33, 1.34, not '1.29'",
        ),
        (DriverName.CONTROL_PLANE, Shape(nodes=2), "--nodes 2 needs the node or kind driver"),
    ],
)
def test_a_shape_that_cannot_be_had_is_refused(tmp_path, driver_name, shape, expected):
    local = LocalCluster(tmp_path)
    with pytest.raises(InstallError, match=expected):
        local.up(driver_name, shape=shape)
    assert not local.directory.state.exists()


@pytest.mark.long
def test_a_pod_finds_a_service_by_name_and_a_volume_outlasts_its_node(own_clusters, driver, tmp_path):
    if os.geteuid() != 0 or driver not in (DriverName.AUTO, DriverName.NODE):
        skip_as_unobtainable("several nodes, which need the node driver and root")
    with own_clusters(tmp_path / "with, a space") as local:
        local.up_without_forestay(driver, shape=Shape(2, KUBERNETES))
        cluster = ClusterHandle(local)
        image = cluster.image("web:1")
        cluster.apply(
            claim("data"),
            claim("shared", accessModes=["ReadWriteMany"]),
            pod("server", image, SECOND, "data"),
            pod("waiting", image, SECOND, "shared"),
            pod("client", image, "forestay-dev"),
        )
        cluster.kubectl("expose", "pod", "server", "--port=80", "--target-port=8080")

        def inside(name, script):
            return eventually(lambda: cluster.kubectl("exec", name, "--", "sh", "-c", script).stdout)

        fetch = "timeout 2 wget -qO- http://server/"
        assert inside("client", fetch) == "web:1\n"
        assert "NXDOMAIN" in inside("client", "nslookup -type=a outside.invalid 2>&1; true")
        assert inside("server", "echo kept | tee /data/note") == "kept\n"
        eventually(lambda: "cannot be ReadWriteMany" in cluster.kubectl("describe", "pvc", "shared").stdout)

        with pytest.raises(InstallError, match="was made with --nodes 2"):
            local.up_without_forestay(shape=Shape(nodes=3))
        local.driver.cut_power(SECOND)
        assert cluster.kubectl("exec", "client", "--", "sh", "-c", fetch, check=False).returncode != 0
        local.up_without_forestay()
        assert inside("server", "cat /data/note") == "kept\n"
        assert inside("client", fetch) == "web:1\n"

        [note] = local.directory.state.glob("node-2/var/lib/forestay-volumes/*/note")
        cluster.kubectl("delete", "pod/server", "pvc/data")
        eventually(lambda: not cluster.get("/api/v1/persistentvolumes")["items"])
        assert not note.parent.exists()
