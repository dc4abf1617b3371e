"""Forestay replaces its own pods, under load."""

from dataclasses import replace

import pytest

from forestay.install.image.build import cached_base, forestay_image
from forestay.install.progress import APPS
from tests.controllers.platform.watching import Watched
from tests.faults.installed import WORKLOADS

pytestmark = pytest.mark.long

SERVERS = ("setup", "api", "controllers")
# It works in every other role, so the update gets past the first Deployment.
BROKEN_API = """
import runpy, sys
sys.exit("broken") if "--role=api" in sys.argv else runpy.run_module("forestay.cli", run_name="__main__")
"""


@pytest.fixture
def release(installed, tmp_path):
    """Loads the image with another configuration, and gives its tag."""
    image = forestay_image(cached_base(print), tmp_path)

    def load(**config):
        changed = replace(image, config=image.config | config)
        return installed.local.host.load_image("forestay", changed).rpartition(":")[2]

    return load


@pytest.fixture
def own(installed):
    platform = Watched(installed, "forestay-system", "forestay")
    yield platform
    platform.delete()
    platform.await_removal()


def pin(platform, version):
    spec = {"modules": {"forestay": version}, "allowDowngrade": True, "stability": {"windowSeconds": 3}}
    platform.cluster.apply(platform.body(**spec))


def tags(installed):
    pods = [pod for component in SERVERS for pod in installed.pods(component)]
    running = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    return {pod["spec"]["containers"][0]["image"].rpartition(":")[2] for pod in running}


def set_deadline(installed, seconds):
    patch = {"spec": {"progressDeadlineSeconds": seconds}}
    assert installed.request("PATCH", f"{APPS}/{WORKLOADS['api']}", patch).status == 200


def test_a_broken_image_is_undone_while_the_api_answers(installed, load, own, release):
    before, serving = tags(installed), {pod["metadata"]["uid"] for pod in installed.pods("api")}
    broken = release(Entrypoint=["python", "-Pc", BROKEN_API])
    set_deadline(installed, 15)
    with load.running(), load.flawless():
        pin(own, broken)
        attempt = own.ended(1, "Degraded", timeout=240)["lastAttempt"]
    set_deadline(installed, 300)
    assert "missed its progress deadline" in attempt["message"]
    assert [each["result"] for each in attempt["components"]] == ["Restored"] * 3
    assert tags(installed) == before
    assert serving <= {pod["metadata"]["uid"] for pod in installed.pods("api")}


def test_a_good_image_replaces_every_pod_and_fails_no_request(installed, load, own, release):
    newer = release(Labels={"release": "next"})
    with load.running(), load.flawless():
        pin(own, newer)
        own.ended(1, "Succeeded", timeout=400)
    assert tags(installed) == {newer}
