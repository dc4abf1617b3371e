"""A namespace Sync's `allow` is the ceiling for the Applications that it declares.

Whoever writes the Sync's repository writes those Applications, and must get no further through them
than the Sync itself could.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from forestay.admission.policy.grants import Claim, entry_name
from forestay.admission.policy.needs import Need, use_of
from forestay.admission.policy.verdict import Verdict
from forestay.api.allow import Allow
from forestay.api.application import ApplicationSpec
from forestay.api.model import Json
from forestay.api.sync_policy import CONSENTS
from forestay.api.validation import field_errors
from forestay.kube.objects import ObjectRef


def read_spec(body: Json) -> ApplicationSpec | list[str]:
    """As the API would store it, or what is wrong with it."""
    spec = _without_nulls(body.get("spec") or {})
    try:
        return ApplicationSpec.model_validate(spec, by_name=False)
    except ValidationError:
        problems = field_errors(ApplicationSpec, spec)
        return [f"{f'spec.{each.field}'.rstrip('.')}: {each.message}" for each in problems]


def asked_by(spec: ApplicationSpec, home: str, claim: Claim) -> Iterator[Need]:
    """What the Sync's `allow` must hold for an Application in the namespace `home`."""
    destination = spec.destination.namespace or home
    if destination not in (home, claim.destination):
        yield Need("namespaces", destination, "spec.destination.namespace")
    if spec.destination.namespace_metadata and not (
        destination == claim.destination and claim.labels_destination
    ):
        yield Need("namespaces", destination, "spec.destination.namespaceMetadata", passed_on=True)
    for entry in Allow.model_fields:
        field, held = f"spec.allow.{entry_name(entry)}", getattr(spec.allow, entry)
        if held is True:
            yield Need(entry, "", field, passed_on=True)
        elif held:
            for index, value in enumerate(held):
                if (entry, value) != ("namespaces", claim.destination):
                    yield Need(entry, value, f"{field}[{index}]", passed_on=True)
    account = spec.service_account_name
    if account and (home, account) != (claim.namespace, claim.account):
        # Not free even if the render owns it: a binding made elsewhere may be waiting for the name.
        yield Need("service_accounts", account, "spec.serviceAccountName", passed_on=True)
    for kind, name in sorted(spec.source.references()):
        if kind == "ServiceAccount":  # a cloud, too, trusts an account by its name
            yield Need("service_accounts", name, "spec.source", passed_on=True)
        else:
            yield use_of(ObjectRef("", kind, home, name), "spec.source")
    if spec.registry_auth:
        yield use_of(ObjectRef("", "Secret", destination, spec.registry_auth), "spec.registryAuth")


def beyond_any_allow(spec: ApplicationSpec, claim: Claim) -> Iterator[str]:
    """What else would give the Application more than its Sync has."""
    if claim.account and not spec.service_account_name:
        yield (
            f"spec.serviceAccountName: the Sync writes as the ServiceAccount {claim.account}, so this may "
            "not write as the deployer; name that account, or one in the Sync's spec.allow.serviceAccounts"
        )
    if spec.sync_policy.adopt and not claim.adopts:
        yield (
            "spec.syncPolicy.adopt: it could take over objects that the Sync may not reach; "
            "set spec.syncPolicy.adopt on the Sync too"
        )
    if spec.destination.cluster:
        yield (
            "spec.destination.cluster: a namespace Sync reaches no other cluster through its Applications; "
            "give the Sync a clusterSelector, or declare this Application in a root Sync"
        )


def check_consents(who: str, spec: ApplicationSpec, claim: Claim) -> Verdict:
    """An Application may delete volumes, Namespaces and CRDs only if its Sync may."""
    lacking = [name for name in CONSENTS if name in spec.sync_policy.consents - claim.consents]
    denials = (
        f"{who}: spec.syncPolicy.{name}: true is more than the Sync allows; set it on the Sync too"
        for name in lacking
    )
    return Verdict(tuple(denials), consents=tuple(lacking))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value
