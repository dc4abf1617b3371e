"""These tests build images and run them with a real Podman. They take minutes: see `make test-containers`."""

import os

import pytest

from tests.containers.podman import private_podman
from tests.containers.stand_ins import base_images
from tests.support.prerequisites import skip_as_unobtainable


@pytest.fixture(scope="session", autouse=True)
def _as_root():
    if os.geteuid() != 0:
        skip_as_unobtainable("root, which the tests' own Podman needs")


@pytest.fixture(scope="module")
def podman():
    with private_podman(more_images=[base_images()]) as podman:
        yield podman
