import json
import subprocess
import sys
from importlib import metadata

import pytest

from forestay.install.image.build import CONFIG
from tests.support.sops import AGE_KEY, RECIPIENT

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]

IMAGE = "localhost/forestay:dev"
# As the kind driver does on a Mac.
BUILD = """
import pathlib, sys
from forestay.dev.kind.engine import find_engine
from forestay.dev.kind.images import build_containerfile
folder = pathlib.Path(sys.argv[1])
image = build_containerfile(find_engine(), folder, print)
image.write_archive(folder / "image.tar", "localhost/exported:1")
"""


@pytest.fixture(scope="module")
def archive(podman, tmp_path_factory):
    folder = tmp_path_factory.mktemp("containerfile")
    result = podman.session(sys.executable, "-c", BUILD, folder, online=True, capture_output=True)
    assert result.returncode == 0, result.stderr[-5000:]
    return folder / "image.tar"


@pytest.fixture
def run(podman, archive):
    """As the chart runs it."""

    def run(*arguments, program=None, image=IMAGE):
        options = ["--rm", "--read-only", "--tmpfs=/tmp", "--cap-drop=ALL", "--network=none"]
        options += [f"--entrypoint={program}"] if program else []
        return podman("run", *options, image, *arguments)

    return run


def test_it_runs_forestay_as_forestay_image_does(podman, run):
    assert metadata.version("forestay") in run("--version")
    assert "--role" in run("serve", "--help")
    [image] = json.loads(podman("image", "inspect", IMAGE))
    assert set(image["Config"]["Env"]) == set(CONFIG["Env"])
    assert run("-c", "echo $UID", program="sh") == "65532\n"


def test_every_module_of_the_server_finds_its_libraries(run):
    script = """
import importlib, pkgutil, ssl, forestay.server.wiring
for part in "admission api apiserver controllers delivery kube server storage".split():
    package = importlib.import_module(f"forestay.{part}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
print(ssl.create_default_context().cert_store_stats()["x509_ca"])
"""
    assert int(run("-c", script, program="python")) > 100


def test_git_helm_kustomize_and_ssh_work(run):
    script = """
set -e; cd /tmp
git init -q a && git -C a -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first
git clone -q file:///tmp/a b && git -C b log --format=%s
helm create chart >/dev/null && helm template chart
echo 'configMapGenerator: [{name: settings}]' >kustomization.yaml && kustomize build .
ssh -G git.example.com
ssh-keygen -q -t ed25519 -N '' -f key && ssh-keygen -Y sign -n git -f key key.pub
ssh-keygen -Y check-novalidate -n git -s key.pub.sig <key.pub
gpgv --version
"""
    output = run("-c", script, program="sh")
    for expected in ("first\n", "kind: Deployment", "kind: ConfigMap", "user forestay", "Good", "GnuPG"):
        assert expected in output


def test_sops_decrypts_as_a_render_runs_it(run):
    script = f"""
import asyncio, subprocess
from forestay.api.limits import Limits
from forestay.delivery.render.memory_folders import MemoryFolder
from forestay.delivery.sources.programs import run_offline
rest = ["--input-type=yaml", "--output-type=yaml"]
encrypt = ["sops", "encrypt", "--age={RECIPIENT}", "--filename-override=a.yaml"]
sealed = subprocess.run(encrypt, input=b"a: plain", capture_output=True, check=True).stdout
options = dict(stdin=sealed, settings=dict(SOPS_AGE_KEY="{AGE_KEY}"))
outcome = asyncio.run(run_offline(["sops", "decrypt", *rest], MemoryFolder().path, Limits(), **options))
print(outcome.output.decode(), outcome.errors)
"""
    assert "a: plain" in run("-c", script, program="python")


def test_what_kind_is_given_runs_too(podman, run, archive, tools):
    subprocess.run([tools / "crane", "validate", "--tarball", archive], check=True)
    podman("load", f"--input={archive}")
    assert metadata.version("forestay") in run("--version", image="localhost/exported:1")
