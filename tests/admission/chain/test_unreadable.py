"""What Forestay cannot read from the cluster never lets a write pass."""

import asyncio
import socket

import pytest
import yaml

from forestay.admission.chain.bindings import Binder, Misconfigured
from forestay.admission.chain.chain import Chain
from forestay.admission.chain.configuration import Binding, Policy
from forestay.admission.chain.matching import Criteria
from forestay.admission.chain.namespaces import Namespaces
from forestay.admission.request import Request, User
from forestay.api.application import APPLICATION
from forestay.api.errors import StatusError
from forestay.api.limits import Limits
from forestay.kube.client import Cluster
from tests.support.waiting import eventually_async


async def test_writes_get_503_while_the_configuration_cannot_be_read(connection, namespace, caplog):
    request = Request("DELETE", APPLICATION, namespace, "shop", User("someone"), None, {"metadata": {}})
    blind, seeing = Chain(connection.acting_as("no-rights"), Limits()), Chain(connection, Limits())
    tasks = [asyncio.create_task(chain.run()) for chain in (blind, seeing)]
    try:
        await eventually_async(lambda: seeing.ready and "validatingwebhookconfigurations" in caplog.text)
        await seeing.validate(request)
        for attempt in (blind.mutate(request, None), blind.validate(request)):
            with pytest.raises(StatusError) as refusal:
                await attempt
            assert refusal.value.code == 503
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def bind_to_a_config_map(cluster, namespace, failure_policy):
    everything = Criteria.of_match_resources({})
    spec = {"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "failurePolicy": failure_policy}
    binding = Binding("b", {"paramRef": {"name": "limits", "parameterNotFoundAction": "Allow"}}, everything)
    request = Request("CREATE", APPLICATION, namespace, "shop", User("someone"), {"metadata": {}})
    return await Binder(cluster, Namespaces(cluster)).bind(
        [(Policy("p", spec, everything), [binding])], request
    )


async def test_a_parameter_that_forestay_may_not_read_is_not_a_missing_one(connection, namespace):
    assert await bind_to_a_config_map(connection, namespace, "Fail") == []
    [bound] = await bind_to_a_config_map(connection.acting_as("no-rights"), namespace, "Fail")
    assert isinstance(bound, Misconfigured)
    assert "Forestay cannot read the ConfigMap parameters of b" in bound.message


@pytest.mark.parametrize("failure_policy", ["Fail", "Ignore"])
async def test_a_cluster_that_does_not_answer_gives_503(kubernetes, tmp_path, failure_policy):
    config = yaml.safe_load(kubernetes.kubeconfig.read_text())
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{deaf.getsockname()[1]}"
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        cluster = await Cluster.connect(tmp_path / "kubeconfig")
        with pytest.raises(StatusError) as refusal:
            await bind_to_a_config_map(cluster, "default", failure_policy)
        await cluster.close()
    assert refusal.value.code == 503
