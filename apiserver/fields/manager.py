"""Field ownership and server-side apply for one kind with a status subresource."""

from collections.abc import Callable

import orjson

from forestay.api.errors import FieldError, StatusError, bad_request, conflict, invalid
from forestay.api.model import Json, timestamp
from forestay.apiserver.fields.comparing import Changes, compare, declared_fields, fit_to_schema
from forestay.apiserver.fields.entries import (
    APPLY,
    UPDATE,
    Entry,
    Manager,
    Owners,
    all_fields,
    cap_updaters,
    requested_owners,
    stored_owners,
    with_owners,
)
from forestay.apiserver.fields.last_applied import KUBECTL, still_as_last_applied, with_last_applied
from forestay.apiserver.fields.merging import merge, remove_dropped
from forestay.apiserver.fields.object_meta import with_object_meta
from forestay.apiserver.fields.parts import same
from forestay.apiserver.fields.sets import ONLY_SELF, Fields, difference, intersection, paths, union
from forestay.apiserver.fields.type_check import UNKNOWN_FIELD, type_errors

_SET_BY_SERVER = (
    "name",
    "namespace",
    "creationTimestamp",
    "selfLink",
    "uid",
    "generation",
    "resourceVersion",
)
_NEVER_OWNED: Fields = {
    "f:apiVersion": {},
    "f:kind": {},
    "f:metadata": ONLY_SELF | {f"f:{name}": {} for name in (*_SET_BY_SERVER, "managedFields")},
}
_NO_ENTRY = Entry({}, "")


class FieldManager:
    """Call `update` or `apply` before mutating admission, and `unchanged` just before storing.

    `live` is None for a create. `subresource` is "" or "status". No argument is changed.
    """

    def __init__(self, schema: Json, now: Callable[[], str] = timestamp) -> None:
        self._schema = with_object_meta(schema)
        self._now = now

    def update(self, live: Json | None, new: Json, manager: str, *, subresource: str = "") -> Json:
        """`new`, already pruned and defaulted, with its managedFields. The two share their other values."""
        owners = stored_owners(live or {})
        entries = new["metadata"].get("managedFields")
        if not subresource and entries != (live or {}).get("metadata", {}).get("managedFields"):
            requested = requested_owners(entries, new["apiVersion"])
            owners = owners if requested is None else requested
        if live is not None and not owners:
            return with_owners(new, {})  # Once cleared, ownership stays off until the next apply.
        updater = Manager(manager or "unknown", UPDATE, subresource)
        return with_owners(new, self._record_update(live or {}, new, self._fit(owners), updater))

    def apply(
        self, live: Json | None, applied: Json, manager: str, *, force: bool = False, subresource: str = ""
    ) -> Json:
        """A new object with `applied`, the body as sent, merged in. Prune it next, keeping nulls."""
        self._check(applied)
        live = live or {"apiVersion": applied["apiVersion"], "kind": applied["kind"]}
        first = Manager("before-first-apply", UPDATE, subresource)
        owners = self._fit(stored_owners(live)) or self._record_update({}, live, {}, first)

        applier = Manager(manager, APPLY, subresource)
        last = owners.pop(applier, _NO_ENTRY)
        declared = _writable(declared_fields(applied, self._schema), subresource)
        merged = merge(live, applied, self._schema)
        if difference(last.fields, declared):
            owned = union(all_fields(owners.values()), declared)
            merged = remove_dropped(merged, self._schema, last.fields, owned)

        changes = self._changes(live, merged, subresource)
        if not force:
            self._refuse_conflicts(live, changes.written, owners, manager)
        time = last.time if same(live, merged) else self._now()
        owners = _disown(owners, changes) | {applier: Entry(difference(declared, _NEVER_OWNED), time)}
        if manager == KUBECTL:
            merged = with_last_applied(merged, applied)
        result: Json = orjson.loads(orjson.dumps(with_owners(merged, owners)))
        return result

    def _fit(self, owners: Owners) -> Owners:
        return {
            manager: Entry(fit_to_schema(entry.fields, self._schema), entry.time)
            for manager, entry in owners.items()
        }

    def _changes(self, old: Json, new: Json, subresource: str) -> Changes:
        written, removed = compare(with_owners(old, {}), with_owners(new, {}), self._schema)
        return Changes(_writable(written, subresource), _writable(removed, subresource))

    def _record_update(self, old: Json, new: Json, owners: Owners, updater: Manager) -> Owners:
        changes = self._changes(old, new, updater.subresource)
        owners = _disown(owners, changes)
        if written := difference(changes.written, _NEVER_OWNED):
            owners[updater] = Entry(union(owners.get(updater, _NO_ENTRY).fields, written), self._now())
        return cap_updaters(owners)

    def _check(self, applied: Json) -> None:
        """Kubernetes answers 500 to most of these, which clients take for a fault of the server."""
        if not all(isinstance(applied.get(name), str) for name in ("apiVersion", "kind")):
            raise bad_request("an applied configuration needs apiVersion and kind")
        if _metadata(applied).get("managedFields") is not None:
            raise bad_request("metadata.managedFields must be nil: leave it out of an applied configuration")
        if problems := list(type_errors(applied, self._schema)):
            raise _refusal(applied, problems)

    def _refuse_conflicts(self, live: Json, written: Fields, others: Owners, manager: str) -> None:
        contested = {other: intersection(written, entry.fields) for other, entry in others.items()}
        if manager == KUBECTL and any(contested.values()):
            its_own = still_as_last_applied(live, self._schema)
            contested = {other: difference(fields, its_own) for other, fields in contested.items()}
        if any(contested.values()):
            raise _conflict(contested, live["apiVersion"])


def unchanged(live: Json, new: Json) -> bool:
    """Whether a write differs at most in the times of its managedFields, and so must not be stored."""

    def timeless(obj: Json) -> Json:
        return with_owners(obj, {each: Entry(entry.fields, "") for each, entry in stored_owners(obj).items()})

    return same(timeless(live), timeless(new))


def _writable(fields: Fields, subresource: str) -> Fields:
    """Nobody owns what the endpoint ignores."""
    return {step: node for step, node in fields.items() if (step == "f:status") == (subresource == "status")}


def _disown(owners: Owners, changes: Changes) -> Owners:
    touched = union(*changes)
    return {
        manager: Entry(difference(entry.fields, touched), entry.time) for manager, entry in owners.items()
    }


def _metadata(applied: Json) -> Json:
    return applied["metadata"] if isinstance(applied.get("metadata"), dict) else {}


def _refusal(applied: Json, problems: list[FieldError]) -> StatusError:
    """An unknown field cannot be owned, so it is refused whatever `fieldValidation` says."""
    name = str(_metadata(applied).get("name", ""))
    error = invalid(applied["apiVersion"].partition("/")[0], applied["kind"], name, problems)
    if any(problem.reason == UNKNOWN_FIELD for problem in problems):
        return bad_request(error.message)
    return error


def _conflict(contested: dict[Manager, Fields], api_version: str) -> StatusError:
    causes, lines = [], []
    for manager in sorted(manager for manager in contested if contested[manager]):
        owner, fields = manager.describe(api_version), list(paths(contested[manager]))
        causes += [FieldError(field, f"conflict with {owner}", "FieldManagerConflict") for field in fields]
        lines += [f"conflicts with {owner}:", *(f"- {field}" for field in fields)]
    if len(causes) == 1:
        message = f"Apply failed with 1 conflict: {causes[0].message}: {causes[0].field}"
    else:
        message = f"Apply failed with {len(causes)} conflicts: " + "\n".join(lines)
    return conflict(message, {"causes": [cause.to_cause() for cause in causes]})
