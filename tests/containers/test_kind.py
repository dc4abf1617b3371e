"""The demo and the tests of the local cluster under the real kind, with a node image that is built here."""

import sys

import pytest

from tests.containers.stand_ins import podman_for_kind

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800), pytest.mark.usefixtures("own_clusters", "tools")]

# Between them: the tunnel in both directions, the test images, the keys and a pull that fails.
SHARED = (
    "tests/dev/test_kubernetes.py",
    "tests/dev/test_forestay.py",
    "tests/apiserver/test_access.py",
    "tests/controllers/platform/test_core_client.py",
    "tests/controllers/application/test_podinfo.py::test_the_chart",
)
NODES = """
set -e
forestay=$(dirname "$0")/forestay
$forestay dev up --driver kind --nodes 2 --dir "$1"
export KUBECONFIG=$1/kubeconfig PATH=$1/bin:$PATH
image=$($forestay dev image web:1 good --dir "$1")
for node in $(kubectl get nodes --output 'jsonpath={.items[*].metadata.name}'); do
    spec='{"spec": {"nodeSelector": {"kubernetes.io/hostname": "'$node'"}}}'
    kubectl run "$node" --image "$image" --overrides "$spec"
done
kubectl wait pods --all --for condition=Ready --timeout 90s
$forestay dev down --dir "$1"
echo "left: [$(podman ps --all --quiet)$(podman volume ls --quiet)]"
"""


@pytest.fixture
def succeeds(pytestconfig):
    def succeeds(*command):
        __tracebackhide__ = True
        result = podman.session(*command, capture_output=True, cwd=pytestconfig.rootpath)
        assert result.returncode == 0, result.stdout[-20_000:] + result.stderr[-5_000:]
        return result.stdout

    with podman_for_kind() as podman:
        yield succeeds


@pytest.fixture
def tests_pass(succeeds, tmp_path):
    def tests_pass(*selection):
        options = (f"--basetemp={tmp_path}/inner", "--tb=short", "-m", "cluster")
        succeeds("env", "FORESTAY_TEST_DRIVER=kind", sys.executable, "-m", "pytest", *options, *selection)

    return tests_pass


def test_the_demo_tells_its_whole_story(succeeds, tmp_path):
    output = succeeds(sys.executable, "-m", "examples.demo", "--driver=kind", f"--dir={tmp_path}/demo")
    for expected in ("kind and podman", "a real pod serves", "the result is Failed", "Every claim held"):
        assert expected in output


def test_tests_of_the_shared_cluster_pass(tests_pass):
    tests_pass(*SHARED)


def test_it_comes_back_after_a_crash_and_goes_without_a_trace(tests_pass):
    tests_pass("tests/dev/test_commands.py")


def test_each_of_two_nodes_runs_a_test_image(succeeds, tmp_path):
    output = succeeds("sh", "-c", NODES, sys.executable, tmp_path / "cluster")
    assert output.count("condition met") == 2
    assert "left: []" in output
