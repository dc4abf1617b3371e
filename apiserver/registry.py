"""Every write of every kind, whether it comes over HTTP or from a controller in this process.

Each attempt reads the object, works out its next state, and stores that only if the object has not changed
meanwhile. A lost race starts another attempt, so a writer sees a conflict only over a resourceVersion that it
gave itself. Methods raise StatusError for a refusal and StorageError when storage fails.
"""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import orjson

from forestay.admission.chain.chain import Chain
from forestay.admission.request import Operation, Request
from forestay.api.errors import StatusError, bad_request
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.names import FIELD_MANAGER
from forestay.apiserver.fields.manager import unchanged
from forestay.apiserver.objects.deletion import Deletion
from forestay.apiserver.objects.documents import clone, compute
from forestay.apiserver.objects.failures import already_exists, not_found, too_large
from forestay.apiserver.objects.rules import Rules, check_identity
from forestay.apiserver.strategy import Strategy
from forestay.apiserver.writer import Writer, Written
from forestay.storage.database import Fence
from forestay.storage.errors import Exists, Stale
from forestay.storage.objects import Key, Stored
from forestay.storage.open import Storage

_GENERATED_NAME_TRIES = 8


class Registry:
    """`namespace` is empty for a cluster-scoped kind, and `subresource` is empty or "status".

    `findings` are what the caller's parser had against the body, such as repeated keys.
    """

    def __init__(self, strategy: Strategy, storage: Storage, chain: Chain, limits: Limits) -> None:
        self.strategy = strategy
        self.kind = strategy.kind
        self.storage = storage
        self.chain = chain
        self._limits = limits
        self._objects = storage.objects
        self._rules = Rules(self.kind, limits)

    def key(self, namespace: str, name: str) -> Key:
        return Key(self.kind.plural, namespace, name)

    async def find(self, namespace: str, name: str) -> Json | None:
        stored = await self._objects.get(self.key(namespace, name))
        return stored.decode() if stored else None

    async def change_status(
        self,
        namespace: str,
        name: str,
        uid: str,
        change: Callable[[Json], Json],
        *,
        fence: Fence | None = None,
    ) -> Json | None:
        """Store the status that `change` returns for the current object. It may be called more than once.

        Returns the object, or None if it is gone or has another uid. Forestay's own writes skip the
        cluster's admission, so that someone's broken webhook cannot hide what is happening.
        """

        async def next_state(stored: Stored, old: Json) -> Json:
            status = change(stored.decode())
            return await compute(len(stored.data), self._rules.with_own_status, old, status, FIELD_MANAGER)

        return await self._change_own(self.key(namespace, name), uid, next_state, fence)

    async def change_finalizers(
        self,
        namespace: str,
        name: str,
        uid: str,
        add: Collection[str] = (),
        remove: Collection[str] = (),
        fence: Fence | None = None,
    ) -> Json | None:
        """As `change_status`; also None if this removed the object. Adding after a delete is a 422."""

        async def next_state(stored: Stored, old: Json) -> Json:
            before = old["metadata"].get("finalizers", [])
            after = [each for each in dict.fromkeys([*before, *add]) if each not in remove]
            if after == before:
                return old
            return await compute(len(stored.data), self._rules.with_own_finalizers, old, after, FIELD_MANAGER)

        return await self._change_own(self.key(namespace, name), uid, next_state, fence)

    async def create(
        self, namespace: str, body: Any, writer: Writer, findings: Sequence[str] = ()
    ) -> Written:
        size = _size(body)
        obj = await compute(size, self._rules.from_body, body, writer, findings)
        proposed = await compute(size, self._rules.created, namespace, obj, writer)
        request = await self._mutate(
            self.key(namespace, obj["metadata"].get("name", "")), proposed, None, writer
        )
        proposed = request.object or {}
        generated = "name" not in proposed["metadata"]
        for _ in range(_GENERATED_NAME_TRIES if generated else 1):
            obj = await self._admit_new(request, proposed, writer)
            if obj["metadata"].pop("resourceVersion", "0") != "0":
                raise bad_request("resourceVersion should not be set on objects to be created")
            with suppress(Exists):
                return await self._store_new(request, obj, writer)
        existing = await self.find(namespace, request.name)
        deleting = existing and "deletionTimestamp" in existing["metadata"]
        raise already_exists(self.kind, request.name, "object is being deleted: " if deleting else "")

    async def replace(
        self,
        namespace: str,
        name: str,
        body: Any,
        writer: Writer,
        subresource: str = "",
        findings: Sequence[str] = (),
    ) -> Written:
        key, size = self.key(namespace, name), _size(body)
        obj = await compute(size, self._rules.from_body, body, writer, findings)
        check_identity(key, obj)

        def propose(old: Json) -> Json:
            return self._rules.replaced(key, old, obj, writer, subresource)

        return await self._until_stored(
            key, lambda stored: self._update(stored, propose, size, writer, subresource)
        )

    async def patch(
        self,
        namespace: str,
        name: str,
        patch: Callable[[Json], Any],
        writer: Writer,
        subresource: str = "",
        findings: Sequence[str] = (),
        size: int = 0,
    ) -> Written:
        """`patch` turns a copy of the object into the next, once for each attempt. `size` is the patch's."""
        key = self.key(namespace, name)

        def propose(old: Json) -> Json:
            return self._rules.patched(key, old, patch(clone(old)), writer, subresource, findings)

        return await self._until_stored(
            key, lambda stored: self._update(stored, propose, size, writer, subresource)
        )

    async def apply(
        self,
        namespace: str,
        name: str,
        body: Any,
        writer: Writer,
        subresource: str = "",
        *,
        force: bool = False,
    ) -> Written:
        key, size = self.key(namespace, name), _size(body)

        def propose(old: Json | None) -> Json:
            return self._rules.applied(key, old, body, writer, subresource, force)

        async def create() -> Written:
            request = await self._mutate(key, await compute(size, propose, None), None, writer)
            proposed = request.object or {}
            check_identity(key, proposed)
            if writer.authorize_create:
                await writer.authorize_create()
            obj = await self._admit_new(request, proposed, writer)
            obj["metadata"].pop("resourceVersion", None)
            return await self._store_new(request, obj, writer)

        return await self._until_stored(
            key,
            lambda stored: self._update(stored, propose, size, writer, subresource),
            None if subresource else create,
        )

    async def delete(
        self, namespace: str, name: str, writer: Writer, deletion: Deletion | None = None
    ) -> Written:
        """Remove the object, or mark it if it has finalizers."""
        asked = deletion or Deletion()

        async def attempt(stored: Stored) -> Written:
            old = stored.decode()
            asked.check_preconditions(self.kind, old["metadata"])
            request = self._request("DELETE", stored.key, None, old, writer)
            await self.chain.mutate(request, self._rules.shape)
            await self.strategy.admit_delete(request)
            await self.chain.validate(request)
            marked = asked.mark(old["metadata"], self.strategy.finalizers_for(old))
            if marked == old["metadata"]:
                return Written(stored.data)
            if marked is None:
                return await self._remove(stored, old, writer.dry_run, writer.fence)
            return await self._store(stored, old | {"metadata": marked}, writer.dry_run, writer.fence)

        return await self._until_stored(self.key(namespace, name), attempt)

    async def _until_stored(
        self,
        key: Key,
        change: Callable[[Stored], Awaitable[Written]],
        create: Callable[[], Awaitable[Written]] | None = None,
    ) -> Written:
        if written := await self._from_cache(key, change):
            return written
        while True:
            stored = await self._objects.get(key)
            with suppress(Stale, Exists):
                if stored:
                    return await change(stored)
                if create:
                    return await create()
                raise not_found(self.kind, key.name)

    async def _from_cache(self, key: Key, change: Callable[[Stored], Awaitable[Written]]) -> Written | None:
        """Save a read where the write itself proves the cached object current. Else etcd must confirm it."""
        if not (cached := self.storage.cache.available and self.storage.cache.get(key)):
            return None
        try:
            written = await change(cached)
        except Stale:
            return None
        except StatusError:
            if await self._objects.get(key) == cached:
                raise
            return None
        return written if written.stored or await self._objects.get(key) == cached else None

    async def _change_own(
        self, key: Key, uid: str, next_state: Callable[[Stored, Json], Awaitable[Json]], fence: Fence | None
    ) -> Json | None:
        async def attempt(stored: Stored) -> Written:
            old = stored.decode()
            if old["metadata"]["uid"] != uid:
                return Written(stored.data, removed=True)
            obj = await next_state(stored, old)
            return Written(stored.data) if obj is old else await self._store(stored, obj, False, fence)

        written = await self._from_cache(key, attempt)
        while not written and (stored := await self._objects.get(key)):
            with suppress(Stale):
                written = await attempt(stored)
        return written.decode() if written and not written.removed else None

    async def _update(
        self, stored: Stored, propose: Callable[[Json], Json], size: int, writer: Writer, subresource: str
    ) -> Written:
        key, size = stored.key, size + len(stored.data)
        old = await compute(size, self._rules.read, stored)
        request = await self._mutate(key, await compute(size, propose, old), old, writer, subresource)
        prepare = self._rules.prepare_update
        obj = request.object = await compute(
            size, prepare, key, request.object or {}, old, writer, subresource
        )
        await self._validate(request, len(stored.data))
        if await compute(size, unchanged, old, obj):
            return Written(stored.data)
        return await self._store(stored, obj, writer.dry_run, writer.fence)

    async def _admit_new(self, request: Request, proposed: Json, writer: Writer) -> Json:
        obj = await compute(_size(proposed), self._rules.prepare_create, request.namespace, proposed, writer)
        request.object, request.name = obj, obj["metadata"]["name"]
        request.premises = None if writer.dry_run else []
        await self._validate(request, 0)
        return obj

    async def _mutate(
        self, key: Key, proposed: Json, old: Json | None, writer: Writer, subresource: str = ""
    ) -> Request:
        request = self._request("UPDATE" if old else "CREATE", key, proposed, old, writer, subresource)
        owners = proposed["metadata"].get("managedFields")
        if mutated := await self.chain.mutate(request, self._rules.shape):
            self._rules.keep_readable_owners(mutated, owners, writer)
        return request

    async def _validate(self, request: Request, stored_size: int) -> None:
        # What is over the limit already may still shrink, or its finalizers could never be removed.
        if (size := _size(request.object)) > max(self._limits.object_bytes, stored_size):
            limit = self._limits.describe("object_bytes")
            raise too_large(f'{self.kind.name} "{request.name}" would take {size} bytes, more than {limit}')
        if not request.subresource:
            await self.strategy.admit(request)
        await self.chain.validate(request)

    def _request(
        self,
        operation: Operation,
        key: Key,
        obj: Json | None,
        old: Json | None,
        writer: Writer,
        subresource: str = "",
    ) -> Request:
        options = {"kind": f"{operation.title()}Options", "apiVersion": "meta.k8s.io/v1"} | writer.options
        return Request(
            operation,
            self.kind,
            key.namespace,
            key.name,
            writer.user,
            obj,
            old_object=old,
            subresource=subresource,
            dry_run=writer.dry_run,
            options=options | ({"dryRun": ["All"]} if writer.dry_run else {}),
            warnings=writer.warnings,
        )

    async def _store_new(self, request: Request, obj: Json, writer: Writer) -> Written:
        key = self.key(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])
        if writer.dry_run:
            if await self._objects.get(key):
                raise Exists(f"{key} already exists")
            return Written(orjson.dumps(obj), created=True)
        try:
            new = await self._objects.create(key, obj, fence=writer.fence, premises=request.premises or ())
        except Exists:
            if not request.premises:
                raise
            request.premises = None
            await self.strategy.admit(request)  # this time by what etcd holds
            return await self._store_new(request, obj, writer)
        return await self._written(new, created=True)

    async def _store(self, stored: Stored, obj: Json, dry_run: bool, fence: Fence | None) -> Written:
        if "deletionTimestamp" in obj["metadata"] and not obj["metadata"].get("finalizers"):
            return await self._remove(stored, obj, dry_run, fence)
        if dry_run:
            return Written(orjson.dumps(obj))
        new = await self._objects.update(stored.key, obj, stored.revision, fence=fence)
        return await self._written(new)

    async def _written(self, new: Stored, *, created: bool = False) -> Written:
        await self.storage.cache.keep_pace(new.revision)
        return Written(new.data, created, stored=True)

    async def _remove(self, stored: Stored, obj: Json, dry_run: bool, fence: Fence | None) -> Written:
        if not dry_run:
            revision = await self._objects.delete(stored.key, stored.revision, fence=fence)
            await self.storage.cache.keep_pace(revision)
        return Written(orjson.dumps(obj), removed=True, stored=not dry_run)


def _size(value: Any) -> int:
    return len(orjson.dumps(value))
