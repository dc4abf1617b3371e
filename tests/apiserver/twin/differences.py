"""Every way in which Forestay may differ from a CRD, and why. All else is a fault.

Six show in the course of ordinary writes, so the harness allows for them:

- A CRD stores an apply that changes only the times in managedFields. See `Side`.
- A status write to a CRD takes ownership of metadata that it does not store (Kubernetes 1.34; later
  versions do as Forestay does). Generated status writes leave metadata alone, and are
  never an object's first apply.
- A CRD refuses an apply that drops the last part of a value that it still declares. See
  `refuses_own_null`.
- The dry run of an apply that would create echoes the body's resourceVersion on a CRD, and has none here.
  Generated applies give a version only for an object that exists.
- A model has rules that no schema can hold, such as those across fields. See `breaks_model`.
- Only unknown and repeated fields earn a warning. When a CRD refuses a body for its apiVersion, it also
  warns of fields that it knows.

One more counts as wording: when an apply removes the last finalizer, a CRD's answer still has the empty
metadata fields of the body, which every other answer leaves out.

The others are single requests, each of which names its entry here. Watches with initial events are not
compared, because the local cluster's etcd is too old for kube-apiserver to serve them, so it runs without
the feature WatchList.
"""

from typing import NamedTuple

from forestay.api.validation import field_errors


class Difference(NamedTuple):
    crd: int
    forestay: int


# Malformed input never gives a 500, which tells a client to try again.
MALFORMED_REQUEST = Difference(crd=500, forestay=400)
# Invalid values are 422 with their fields, in a patch too.
INVALID_PATCH = Difference(crd=500, forestay=422)
# One object cannot be sent as a list, so no entry of Accept is left. A CRD finds out too late to say so.
LIST_FORM_OF_ONE_OBJECT = Difference(crd=500, forestay=406)
LIST_FORM_OF_A_DELETE = Difference(crd=200, forestay=406)
# A dry run predicts the real create, which fails on both sides.
DRY_CREATE_WITH_VERSION = Difference(crd=201, forestay=400)
# A name that contradicts the URL is 400. Otherwise a grant for one name would create any other.
CREATE_UNDER_ANOTHER_NAME = Difference(crd=201, forestay=400)
# Both field selectors work on every kind.
NAMESPACE_SELECTOR_WITHOUT_NAMESPACES = Difference(crd=400, forestay=200)


def refuses_own_null(answer, live):
    """Whether a CRD refused an apply for a null that its own merge left in place of a map or a list."""
    causes = answer.get("details", {}).get("causes", []) if answer.get("code") == 422 else []
    return any('"null"' in cause["message"] and _has_parts(live, cause["field"]) for cause in causes)


def _has_parts(value, field):
    for name in field.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return isinstance(value, dict | list) and bool(value)


def breaks_model(answer, kind):
    return answer["kind"] == kind.name and bool(field_errors(kind.model, answer))
