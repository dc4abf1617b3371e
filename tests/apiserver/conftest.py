import pytest

from forestay.dev import server
from tests.apiserver.embedded import embedded_server
from tests.apiserver.samples import Apps


@pytest.fixture(scope="package")
def api(cluster):
    """The cluster with no controller running, so that only a test changes its objects."""
    site = cluster.site
    cluster.forestay.stop()
    server.start_replica(site, server.FORESTAY, site.settings.forestay_port, "api")
    server.wait_for_api(site)
    yield cluster
    cluster.forestay.stop()
    cluster.start_forestay()


@pytest.fixture
def apps(api, namespace):
    """Through kube-apiserver."""
    return Apps(api, namespace)


@pytest.fixture
def direct(api, namespace):
    """The same objects without kube-apiserver, which would tidy up or refuse some requests itself."""
    return Apps(api.forestay, namespace)


@pytest.fixture(scope="package")
def embedded(api):
    with embedded_server(api.site) as running:
        yield running
