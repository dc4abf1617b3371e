"""The shipped Policy `forestay-admin` grants everything, also what a later release has made a grant.

It is created once and never rewritten. So it is read this way instead, which also holds from the first
moment of an upgrade, after a restore, and where another tool applies the earlier file.
"""

from forestay.api.allow import GrantedAllow
from forestay.api.names import ADMIN_NAMESPACE
from forestay.api.policy import Grant, PolicySpec
from forestay.api.sync import everything

_AS_FIRST_SHIPPED = Grant(
    clusters=["*"],
    root=True,
    allow=GrantedAllow(
        namespaces=["*", "kube-system", ADMIN_NAMESPACE],
        cluster_resources=["*"],
        host_paths=["/"],
        networks=["*"],
        privileged=True,
    ),
)
_EVERYTHING = Grant(
    clusters=["*"],
    root=True,
    observe=["*", "kube-system"],
    endpoints=["https://**", "ssh://**", "oci://**"],
    allow=GrantedAllow.model_construct(
        **{entry: getattr(everything(), entry) for entry in GrantedAllow.model_fields}
    ),
)


def as_meant(name: str, spec: PolicySpec) -> PolicySpec:
    """A grant that someone has edited means only what it says."""
    is_untouched = name == ADMIN_NAMESPACE and spec.grant.model_dump() == _AS_FIRST_SHIPPED.model_dump()
    return spec.model_copy(update={"grant": _EVERYTHING}) if is_untouched else spec
