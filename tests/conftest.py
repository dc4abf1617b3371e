"""Fixtures for every test. One cluster serves the whole run; tests with a cluster of their own go first."""

import os
import re
import secrets
import signal
from pathlib import Path

import hypothesis
import pytest

from forestay.api.names import API_VERSION
from forestay.dev.choices import DriverName, Shape
from forestay.dev.cluster import LocalCluster
from forestay.install.tools import install_tools
from tests.support import prerequisites
from tests.support.cluster import ClusterHandle
from tests.support.prerequisites import skip_as_unobtainable
from tests.support.repository import Repository
from tests.support.sharing import Sharing
from tests.support.source_servers import provide_openssh
from tests.support.versions import KUBERNETES
from tests.support.waiting import eventually
from tests.support.watchdog import guarded_cluster

hypothesis.settings.register_profile(
    "forestay", derandomize=True, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("forestay")

_SHARING = Sharing()
_SHARED = pytest.StashKey[ClusterHandle]()
_LOG_OFFSETS = pytest.StashKey[dict]()
_LOG_BYTES = 20_000


def pytest_configure(config):
    config.pluginmanager.register(_SHARING)
    config.pluginmanager.register(prerequisites)
    for number in (signal.SIGTERM, signal.SIGHUP):  # unwind the fixtures, as Ctrl-C does
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    item.stash[_LOG_OFFSETS] = {log: log.stat().st_size for log in _forestay_logs(item)}
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    # A lone surrogate in a captured log cannot be sent to the first process, and would end the run.
    report.sections = [(name, text.encode(errors="replace").decode()) for name, text in report.sections]
    if report.failed:
        for log in _forestay_logs(item):
            if added := log.read_bytes()[item.stash.get(_LOG_OFFSETS, {}).get(log, 0) :]:
                report.sections.append((str(log), added[-_LOG_BYTES:].decode(errors="replace")))
    return report


def _forestay_logs(item):
    handle = item.config.stash.get(_SHARED, None)
    if handle is None or "cluster" not in item.fixturenames:
        return []
    logs = handle.site.directory.logs
    return [*logs.glob("forestay.log"), *logs.glob("forestay-replica-*.log")]


@pytest.fixture(scope="session")
def tools():
    """The folder that holds etcd, kube-apiserver, kubectl, helm, kustomize, crane and flux."""
    return install_tools()


@pytest.fixture(scope="session")
def corpus(pytestconfig):
    """Real charts and manifests, read in place."""
    path = Path(os.environ.get("FORESTAY_CORPUS") or pytestconfig.rootpath.parent / "shared/corpus")
    if not path.is_dir():
        skip_as_unobtainable(f"the corpus of real charts and manifests, in {path} or FORESTAY_CORPUS")
    return path.resolve()


@pytest.fixture
def repository(tmp_path_factory):
    return Repository(tmp_path_factory.mktemp("git") / "repository")


@pytest.fixture(scope="session")
def driver():
    return DriverName(os.environ.get("FORESTAY_TEST_DRIVER") or DriverName.AUTO)


@pytest.fixture(scope="session")
def kubernetes(driver, pytestconfig):
    """The shared cluster, for tests that do not need Forestay. It may be running there all the same."""
    provide_openssh()
    local = LocalCluster(_SHARING.folder, print)
    # With no default StorageClass, a claim stays as a test made it.
    local.up_without_forestay(driver, shape=Shape(kubernetes=KUBERNETES, addons=False))
    handle = pytestconfig.stash[_SHARED] = ClusterHandle(local, lambda: _SHARING.is_alone)
    return handle


@pytest.fixture(scope="session")
def cluster(kubernetes):
    """The shared cluster, with Forestay answering."""
    with kubernetes.site.directory.locked():
        kubernetes.start_forestay()
    return kubernetes


@pytest.fixture(autouse=True)
def _forestay_restored(request):
    handle = request.getfixturevalue("cluster") if "cluster" in request.fixturenames else None
    yield
    if handle:
        handle.restore()


@pytest.fixture(scope="session")
def pods(kubernetes):
    if not kubernetes.runs_pods:
        if os.geteuid() != 0:
            skip_as_unobtainable("pods, since the node driver needs root, and kind Docker or Podman")
        pytest.skip("needs pods, which the control-plane driver does not run; set FORESTAY_TEST_DRIVER=node")
    return kubernetes


@pytest.fixture
def namespace(kubernetes, request):
    """The name of a new namespace. What runs in it is stopped after the test, and not waited for."""
    words = re.sub("[^a-z0-9]+", "-", request.node.name.lower().removeprefix("test_"))
    name = f"t-{words[:24].strip('-')}-{secrets.token_hex(3)}"
    path = f"/api/v1/namespaces/{name}"
    kubernetes.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    eventually(lambda: kubernetes.get(f"{path}/serviceaccounts/default"))  # pods are refused without it
    yield name
    # Deleting a namespace takes Kubernetes hundreds of requests, so one in which nothing runs is left.
    kinds = ("syncs", "platforms", "applications")
    for collection in (f"{path}/pods", *(f"/apis/{API_VERSION}/namespaces/{name}/{kind}" for kind in kinds)):
        answer = kubernetes.request("GET", collection, params={"limit": 1})
        if answer.status != 200 or answer.json["items"]:
            kubernetes.request("DELETE", path)
            break


@pytest.fixture(scope="module")
def own_clusters():
    """For tests that start clusters themselves. Two at once would starve a small machine."""
    is_started = LocalCluster(_SHARING.folder).directory.state.exists()
    assert not is_started, "the shared cluster is up: run these without -n, or with -m exclusive"
    return guarded_cluster
