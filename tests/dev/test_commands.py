"""`forestay dev`, run as a user runs it."""

import os
import signal
import subprocess
import sys

import pytest

from forestay.dev.choices import DriverName
from forestay.dev.directory import Directory
from forestay.dev.kind.driver import cluster_name
from forestay.dev.kind.engine import find_engine
from forestay.dev.processes import family
from tests.support.cluster import ClusterHandle
from tests.support.waiting import eventually

DEV = [sys.executable, "-c", "from forestay.cli.commands.dev import app; app()"]


def dev(*arguments, status=0):
    result = subprocess.run([*DEV, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def processes(local):
    """By daemon, its process and everything that it has started."""
    daemons, state = local.site.daemons, local.directory.state
    leaders = {record.name: daemons.process(record.name) for record in state.glob("daemons/*")}
    return {name: (leader, family(leader, state)) for name, leader in leaders.items() if leader}


def leaders(local):
    return {name: leader for name, (leader, _) in processes(local).items()}


def survivors(recorded):
    return [member for _, members in recorded.values() for member in members if member.is_running]


def crash(local):
    driver = local.site.settings.driver
    if driver is DriverName.KIND:
        find_engine().run("kill", f"{cluster_name(local.directory.state)}-control-plane")
        local.site.daemons.kill("service-proxy")
    else:
        local.site.daemons.stop("node" if driver is DriverName.NODE else "kubernetes-etcd", signal.SIGKILL)


def containers(local):
    name = f"--filter=name={cluster_name(local.directory.state)}"
    return find_engine().run("ps", "--all", "--quiet", name).split()


def node_cgroups():
    return {folder for folder, _, _ in os.walk("/sys/fs/cgroup") if "forestay-dev-" in folder}


def test_a_folder_with_other_files_is_left_untouched(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "kubeconfig").write_text("production")
    assert "holds other files" in dev("up", "--dir", tmp_path, status=1)
    assert "There is no cluster" in dev("down", "--dir", tmp_path)
    assert "is not a folder" in dev("up", "--dir", tmp_path / "kubeconfig", status=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kubeconfig", "state"]
    assert (tmp_path / "kubeconfig").read_text() == "production"


def test_without_a_cluster_nothing_is_created(tmp_path):
    assert "forestay dev up" in dev("image", "web:1", "good", "--dir", tmp_path / "none", status=1)
    assert "There is no cluster" in dev("down", "--dir", tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_damaged_settings_are_named_and_down_clears_them(tmp_path):
    directory = Directory(tmp_path)
    directory.claim()
    directory.state.mkdir()
    (directory.state / "settings.json").write_text("{")
    assert "settings.json is damaged" in dev("up", "--dir", tmp_path, status=1)
    dev("down", "--dir", tmp_path)
    assert not directory.state.exists()


@pytest.mark.long
def test_kubernetes_comes_back_with_its_data_and_goes_without_a_trace(own_clusters, driver, tmp_path):
    path = tmp_path / ("a long name, with spaces " + "x" * 100)
    cgroups_before = node_cgroups()
    with own_clusters(path) as local:
        local.up_without_forestay(driver)
        cluster = ClusterHandle(local)
        assert {link.name for link in (path / "bin").iterdir()} == {"kubectl", "helm", "kustomize", "flux"}
        kubectl = [path / "bin/kubectl", f"--kubeconfig={path}/kubeconfig", f"--cache-dir={tmp_path}"]
        subprocess.run([*kubectl, "create", "namespace", "kept"], env={}, check=True)
        image = dev("image", "web:1", "good", "--dir", path, status=0 if cluster.runs_pods else 1)
        assert ("localhost:5000/web:1" if cluster.runs_pods else "runs no pods") in image

        first = leaders(local)
        other = DriverName.CONTROL_PLANE if cluster.runs_pods else DriverName.NODE
        assert "run `forestay dev down` first" in dev("up", "--dir", path, "--driver", other, status=1)
        subprocess.run([*kubectl, "config", "set-context", "--current", "--namespace=kept"], check=True)
        local.up_without_forestay()
        assert leaders(local) == first
        assert "namespace: kept" in (path / "kubeconfig").read_text()

        crash(local)
        local.up_without_forestay()
        assert leaders(local).keys() == first.keys()
        assert cluster.get("/api/v1/namespaces/kept")["status"]["phase"] == "Active"

        (path / "notes.txt").write_text("mine")
        running = processes(local)
        dev("down", "--dir", path)
        assert survivors(running) == []
        assert node_cgroups() <= cgroups_before
        assert {entry.name for entry in path.iterdir()} == {".forestay-dev", "bin", "logs", "notes.txt"}


def test_an_interrupted_up_leaves_nothing_running(own_clusters, driver, tmp_path):
    with own_clusters(tmp_path) as local:
        command = [*DEV, "up", "--dir", tmp_path, "--driver", driver]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as up:
            is_kind = "with kind" in next(line for line in up.stderr if "] Starting " in line)
            eventually(lambda: containers(local) if is_kind else local.site.daemons.process("kube-apiserver"))
            running = processes(local)
            up.send_signal(signal.SIGTERM)
            up.communicate()
        assert up.returncode != 0
        assert survivors(running) == []
        assert not (is_kind and containers(local))
        assert not local.directory.state.exists()
