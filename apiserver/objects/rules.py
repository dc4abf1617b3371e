"""What a write makes of an object, before and after mutating admission."""

import re
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from forestay.admission.chain.mutation import Shape
from forestay.api.errors import FieldError, StatusError, bad_request, internal_error, invalid
from forestay.api.limits import Limits
from forestay.api.model import Json, Kind, timestamp
from forestay.api.names import API_VERSION, GROUP
from forestay.api.schema import structural_schema
from forestay.api.text import escape_fields
from forestay.apiserver.fields.defaulting import apply_defaults
from forestay.apiserver.fields.entries import requested_owners, with_owners
from forestay.apiserver.fields.manager import FieldManager
from forestay.apiserver.fields.merging import merge
from forestay.apiserver.fields.object_meta import with_object_meta
from forestay.apiserver.fields.parts import same
from forestay.apiserver.fields.pruning import prune
from forestay.apiserver.fields.type_check import type_errors
from forestay.apiserver.objects.documents import check_nesting, clone
from forestay.apiserver.objects.failures import cannot_fulfil, invalid_patch, quoted
from forestay.apiserver.objects.metadata import (
    drop_repeated_owners,
    finalizer_warnings,
    generate_name,
    wrong_types,
)
from forestay.apiserver.objects.patches import patch_for_mutator
from forestay.apiserver.objects.validation import validate
from forestay.apiserver.writer import Writer
from forestay.storage.objects import Key, Stored

_SET_BY_SERVER = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink")
_REVISION = re.compile(r"[0-9]{1,19}")


class Rules:
    """No method changes the old object, or a body that the writer gave."""

    def __init__(self, kind: Kind, limits: Limits) -> None:
        self._kind = kind
        self._limits = limits
        self._schema = structural_schema(kind.model)
        self.fields = FieldManager(self._schema)
        whole = with_object_meta(self._schema)
        self.shape = Shape(
            whole,
            self._tidy_mutated,
            partial(lay_over, schema=whole),
            partial(patch_for_mutator, limits=limits),
        )

    def read(self, stored: Stored) -> Json:
        """The stored object under today's schema, so that a new default does not look like a change."""
        obj = stored.decode()
        prune(obj, self._schema)
        apply_defaults(obj, self._schema)
        return obj

    def from_body(self, body: Any, writer: Writer, findings: Sequence[str]) -> Json:
        """Read the body of a create or a replace."""

        def refuse(why: str) -> StatusError:
            return bad_request(f"the body cannot be handled as a {self._kind.name}: {why}")

        if isinstance(body, dict) and body.get("apiVersion") != API_VERSION:
            raise refuse(f"apiVersion must be {API_VERSION}")
        return self._decode(clone(body), writer, findings, refuse)

    def created(self, namespace: str, obj: Json, writer: Writer) -> Json:
        for name in _SET_BY_SERVER:
            obj["metadata"].pop(name, None)
        _place(obj["metadata"], namespace)
        return self.fields.update(None, obj, writer.manager)

    def replaced(self, key: Key, old: Json, obj: Json, writer: Writer, subresource: str) -> Json:
        uid = old["metadata"]["uid"]
        if (wanted := obj["metadata"].get("uid", uid)) != uid:
            why = f"Precondition failed: UID in precondition: {wanted}, UID in object meta: {uid}"
            raise cannot_fulfil(key.resource, key.name, why)
        return self.fields.update(old, clone(obj), writer.manager, subresource=subresource)

    def patched(
        self, key: Key, old: Json, result: Any, writer: Writer, subresource: str, findings: Sequence[str]
    ) -> Json:
        obj = self._decode(result, writer, findings, invalid_patch)
        check_identity(key, obj)
        return self.fields.update(old, obj, writer.manager, subresource=subresource)

    def applied(
        self, key: Key, old: Json | None, body: Any, writer: Writer, subresource: str, force: bool
    ) -> Json:
        if not isinstance(body, dict) or (body.get("apiVersion"), body.get("kind")) != (
            API_VERSION,
            self._kind.name,
        ):
            raise bad_request(
                f"invalid object type: apiVersion must be {API_VERSION} and kind {self._kind.name}"
            )
        merged = self.fields.apply(old, body, writer.manager, force=force, subresource=subresource)
        obj = self._decode(merged, writer, (), bad_request, keep_nulls=True)
        if old is None and (uid := obj["metadata"].get("uid")):
            why = f"uid mismatch: the provided object specified uid {uid}, and no existing object was found"
            raise cannot_fulfil(key.resource, key.name, why)
        check_identity(key, obj)
        return obj

    def keep_readable_owners(self, obj: Json, before: list[Json] | None, writer: Writer) -> None:
        """A mutator may change or clear managedFields, but not break them."""
        entries = obj["metadata"].get("managedFields")
        if not entries or entries == before:
            return
        if owners := requested_owners(entries, API_VERSION):
            # Later writes trust what is stored, so store only what was understood.
            obj["metadata"] = with_owners(obj | {"apiVersion": API_VERSION}, owners)["metadata"]
        else:
            _set(obj["metadata"], "managedFields", before)
            writer.warnings.append(
                ".metadata.managedFields was in an invalid state after admission, and was restored"
            )

    def prepare_create(self, namespace: str, proposed: Json, writer: Writer) -> Json:
        metadata = {name: value for name, value in proposed["metadata"].items() if name not in _SET_BY_SERVER}
        metadata |= {"uid": str(uuid.uuid4()), "creationTimestamp": timestamp(), "generation": 1}
        if "name" not in metadata and "generateName" in metadata:
            metadata["name"] = generate_name(metadata["generateName"])
        _place(metadata, namespace)
        writer.warnings += drop_repeated_owners(metadata)
        obj = {name: value for name, value in proposed.items() if name != "status"} | {"metadata": metadata}
        self._default_status(obj)
        validate(self._kind, obj, None)
        writer.warnings += finalizer_warnings(metadata, {})
        return obj

    def prepare_update(self, key: Key, proposed: Json, old: Json, writer: Writer, subresource: str) -> Json:
        _check_version(
            key, proposed["metadata"].get("resourceVersion", "0"), old["metadata"]["resourceVersion"]
        )
        _place(proposed["metadata"], key.namespace)
        writer.warnings += drop_repeated_owners(proposed["metadata"])
        obj = _with_status_of(proposed, old) if subresource else _with_all_but_status_of(proposed, old)
        self._default_status(obj)
        validate(self._kind, obj, old)
        writer.warnings += finalizer_warnings(obj["metadata"], old["metadata"])
        return obj

    def with_own_status(self, old: Json, status: Json, manager: str) -> Json:
        """Forestay's own status write. It keeps the rest as stored, even what a newer version wrote."""
        part = {"status": escape_fields(clone(status), self._schema["properties"]["status"])}
        if unknown := prune(part, self._schema):
            raise internal_error(f"the status of a {self._kind.name} has no field {', '.join(unknown)}")
        apply_defaults(part["status"], self._schema["properties"]["status"])
        if same(part["status"], old.get("status")):
            return old
        obj = self.fields.update(old, old | part, manager, subresource="status")
        validate(self._kind, obj, old)
        return obj

    def with_own_finalizers(self, old: Json, finalizers: list[str], manager: str) -> Json:
        metadata = dict(old["metadata"])
        _set(metadata, "finalizers", finalizers or None)
        obj = self.fields.update(old, old | {"metadata": metadata}, manager)
        validate(self._kind, obj, old)
        return obj

    def _decode(
        self,
        obj: Any,
        writer: Writer,
        findings: Sequence[str],
        refuse: Callable[[str], StatusError],
        *,
        keep_nulls: bool = False,
    ) -> Json:
        if not isinstance(obj, dict) or not all(_is_text(obj.get(name)) for name in ("apiVersion", "kind")):
            raise refuse("it must be an object with an apiVersion and a kind")
        pruned = prune(obj, self._schema, keep_nulls=keep_nulls)
        unknown = [f"unknown field {quoted(path)}" for path in pruned]
        if wrong := ", ".join(wrong_types(obj.setdefault("metadata", {}))):
            raise refuse(wrong)
        if objection := writer.judge_fields([*findings, *unknown]):
            raise refuse(objection)
        apply_defaults(obj, self._schema)
        writer.warnings += drop_repeated_owners(obj["metadata"])
        return obj

    def _tidy_mutated(self, obj: Json) -> Json:
        check_nesting(obj, self._limits)
        prune(obj, self._schema)
        if wrong := ", ".join(wrong_types(obj.setdefault("metadata", {}))):
            raise internal_error(f"mutating admission left the object unreadable: {wrong}")
        apply_defaults(obj, self._schema)
        return obj

    def _default_status(self, obj: Json) -> None:
        status = self._schema["properties"].get("status", {})
        if "status" not in obj and "default" in status:
            obj["status"] = clone(status["default"])
            apply_defaults(obj["status"], status)


def lay_over(obj: Json, part: Json, schema: Json) -> Json:
    """Merge a mutating policy's apply configuration into an object."""
    if problems := [f"{each.field}: {each.message}" for each in type_errors(part, schema)]:
        raise ValueError(", ".join(problems))
    merged: Json = merge(obj, part, schema)
    return clone(merged)


def check_identity(key: Key, obj: Json) -> None:
    _place(obj["metadata"], key.namespace)
    check_name(obj["metadata"].get("name", ""), key.name)


def check_name(name: str, on_url: str) -> None:
    if name != on_url:
        raise bad_request(f"the name of the object ({name}) does not match the name on the URL ({on_url})")


def _place(metadata: Json, namespace: str) -> None:
    if not namespace:
        metadata.pop("namespace", None)
    elif metadata.setdefault("namespace", namespace) != namespace:
        raise bad_request(
            f"the namespace of the provided object ({metadata['namespace']}) does not match "
            f"the namespace sent on the request ({namespace})"
        )


def _check_version(key: Key, given: str, current: str) -> None:
    if not _REVISION.fullmatch(given):
        raise bad_request("metadata.resourceVersion must be the number that came with the object")
    if int(given) == 0:
        problem = FieldError("metadata.resourceVersion", "Invalid value: 0: must be specified for an update")
        raise invalid(GROUP, key.resource, key.name, [problem])
    if int(given) != int(current):
        why = "the object has been modified; please apply your changes to the latest version and try again"
        raise cannot_fulfil(key.resource, key.name, why)


def _with_status_of(proposed: Json, old: Json) -> Json:
    obj = old | {"metadata": dict(old["metadata"])}
    _set(obj, "status", proposed.get("status"))
    _set(obj["metadata"], "managedFields", proposed["metadata"].get("managedFields"))
    return obj


def _with_all_but_status_of(proposed: Json, old: Json) -> Json:
    before = old["metadata"]
    unless_given = {name: before[name] for name in ("uid", "deletionGracePeriodSeconds") if name in before}
    always = {
        name: before[name]
        for name in ("creationTimestamp", "deletionTimestamp", "resourceVersion")
        if name in before
    }
    metadata = unless_given | proposed["metadata"] | always
    metadata.pop("selfLink", None)
    obj = proposed | {"metadata": metadata}
    _set(obj, "status", old.get("status"))
    changed = not same(obj | {"metadata": None}, old | {"metadata": None})
    metadata["generation"] = before["generation"] + changed
    return obj


def _set(parent: Json, name: str, value: Any) -> None:
    if value is None:
        parent.pop(name, None)
    else:
        parent[name] = value


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != ""
