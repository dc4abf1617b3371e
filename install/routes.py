"""The objects that send kube-apiserver to Forestay."""

from forestay.api.model import Json
from forestay.api.names import SERVICE, SYSTEM_NAMESPACE

API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"
WEBHOOK_CONFIGURATIONS = tuple(
    f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"
    for kind in ("validating", "mutating")
)


def calls_forestay(webhook: Json) -> bool:
    service = webhook["clientConfig"].get("service", {})
    return (service.get("namespace"), service.get("name")) == (SYSTEM_NAMESPACE, SERVICE)
