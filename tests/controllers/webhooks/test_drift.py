from forestay.api.protection import ProtectedObject
from forestay.controllers.webhooks.configuration import Endpoint
from forestay.controllers.webhooks.drift import drift_webhooks


def protected(namespace, name="a", kind="Pod", **rest):
    identity = {"api_version": "v1", "kind": kind, "plural": f"{kind.lower()}s"}
    return ProtectedObject(uid=f"{name:>036}", namespace=namespace, name=name, **identity, **rest)


def webhooks(*objects):
    return drift_webhooks({"mark": objects}, "default", {"kube-system", "dns"}, Endpoint(443, b"ca"))


def namespaces(webhook):
    [expression] = webhook["namespaceSelector"]["matchExpressions"]
    return expression["operator"], expression["values"]


def test_exempt_namespaces_are_never_covered():
    exempt = protected("dns", fixed_replicas=True), protected("", "kube-system", "Namespace")
    assert webhooks(*exempt) == []
    [mixed] = webhooks(*exempt, protected("shop"), protected("", "made", "Namespace"))
    assert namespaces(mixed) == ("In", ["made", "shop"])
    [cluster_wide] = webhooks(*exempt, protected("", kind="Node"))
    assert namespaces(cluster_wide) == ("NotIn", ["dns", "kube-system"])


def test_a_list_that_would_not_fit_an_expression_is_left_out():
    _, few = webhooks(protected("shop", fixed_replicas=True))
    _, many = webhooks(*(protected("shop", str(number), fixed_replicas=True) for number in range(3000)))
    assert [each["name"] for each in few["matchConditions"]] == ["not-a-deployer", "protected"]
    assert [each["name"] for each in many["matchConditions"]] == ["not-a-deployer"]
