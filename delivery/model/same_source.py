"""The one rule for whether something that was left behind came from a unit's own source.

Whoever writes a namespace Sync's repository chooses its Applications' sources, values and patches. Naming
someone else's chart must not get them what that chart left, so such an Application inherits only from the
Sync's own repository and from its other Applications.
"""

from forestay.api.legacy import origin_of, with_declarer
from forestay.delivery.model.unit import Unit


def is_same_source(noted: str, own: str, heir: Unit, declarer: Unit | None) -> bool:
    """`noted` came from `with_declarer`, and `own` is what that would be given for the heir."""
    is_bounded = declarer is not None and declarer.scope == "namespace"
    if declarer and is_bounded and origin_of(declarer.spec.source) != origin_of(heir.spec.source):
        return noted == with_declarer(own, heir.declared_by)
    return noted.partition(":")[0] == own
