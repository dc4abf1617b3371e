"""Each module here gets a cluster of its own, with Forestay installed in it as in production."""

import os

import pytest

from forestay.dev.choices import DriverName, Shape
from forestay.install.errors import InstallError
from tests.faults.installed import Installed
from tests.faults.load import Load
from tests.support.prerequisites import skip_as_unobtainable
from tests.support.versions import KUBERNETES


@pytest.fixture(scope="module")
def nodes():
    return 1


@pytest.fixture(scope="module")
def bare(own_clusters, driver, nodes, tmp_path_factory):
    """With the images loaded, and nothing installed."""
    with own_clusters(tmp_path_factory.mktemp("in-cluster")) as local:
        try:
            local.up_without_forestay(driver, in_cluster=True, shape=Shape(nodes, KUBERNETES))
        except InstallError as error:
            if driver is DriverName.AUTO and os.geteuid() != 0:
                skip_as_unobtainable(f"pods, since the node driver needs root: {error}")
            if driver is DriverName.CONTROL_PLANE:
                pytest.skip(f"needs pods: {error}")
            raise
        cluster = Installed(local)
        with cluster.on_first_node():
            cluster.start_bench()
        yield cluster


@pytest.fixture(scope="module")
def installed(bare):
    result = bare.command("install", "--values", bare.values_file(), "--timeout=120", check=False)
    assert result.returncode == 0, f"{result.stderr}\n{bare.describe()}"
    return bare


@pytest.fixture(scope="module")
def load(installed):
    load = Load(installed, "shop")
    with installed.on_first_node():
        load.deploy()
    return load


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (cluster := (item.funcargs or {}).get("bare")):
        report.sections.append(("Forestay's pods", cluster.describe()))
    return report
