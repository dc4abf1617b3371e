"""Who may take over an object without `adopt`, once the unit that marked it no longer claims it.

A unit that lives on gives an object away by dropping it, to whoever declares it. One that is deleted gives
nothing away, so its objects pass only to a unit with the same source. A mark alone proves little, since
anyone who can write the object can write one.
"""

from forestay.api.legacy import origin_of, with_declarer
from forestay.delivery.model.same_source import is_same_source
from forestay.delivery.model.unit import Unit, split_mark
from forestay.delivery.ownership.neighbour import Neighbour
from forestay.kube.objects import ObjectRef


def is_handed_over(marker: Neighbour | None, ref: ObjectRef) -> bool:
    return marker is not None and ref in marker.owns and not (marker.unit and marker.unit.deleting)


def may_inherit(
    heir: Unit, mark: str, marker: Neighbour | None, origin: str | None, declarer: Unit | None = None
) -> bool:
    """`marker` is the unit that has `mark` now, and `origin` what was noted for the object.

    `declarer` is the Sync that declares the heir.
    """
    is_namesake = split_mark(mark)[0] == split_mark(heir.mark)[0]  # its Cluster may have been renamed
    if is_namesake and heir.platform:  # a module's source is the administrator's, and nobody can set `adopt`
        return True
    if origin is None and not is_namesake and marker and marker.unit:
        origin = with_declarer(origin_of(marker.unit.spec.source), marker.unit.declared_by)
    if origin is None:
        # After the loss of the store, or of a ledger's last write, the name is all there is to go by.
        return is_namesake
    return is_same_source(origin, origin_of(heir.spec.source), heir, declarer)
