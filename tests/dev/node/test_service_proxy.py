import pytest

from forestay.dev.node.service_proxy import is_inside


@pytest.mark.parametrize("host", ["10.96.3.4", "10.244.0.7"])
def test_it_leads_to_services_and_pods(host):
    assert is_inside(host)


@pytest.mark.parametrize("host", ["127.0.0.1", "10.244.0.1", "192.0.2.1", "localhost", "::1", ""])
def test_it_leads_nowhere_else(host):
    assert not is_inside(host)
