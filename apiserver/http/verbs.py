"""The ordinary verbs: from a request to a call of the registry, and from its result to an answer."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import orjson

from forestay.api.errors import StatusError, bad_request
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.plain_json import merge_patch
from forestay.apiserver import listing
from forestay.apiserver.http import bodies, options
from forestay.apiserver.http.authorization import Authorizer
from forestay.apiserver.http.exchange import Answer, Exchange
from forestay.apiserver.http.forms import Form
from forestay.apiserver.http.target import flag
from forestay.apiserver.objects.documents import compute
from forestay.apiserver.objects.failures import details, not_found, quoted
from forestay.apiserver.objects.patches import check_json_patch, json_patch
from forestay.apiserver.objects.rules import check_name
from forestay.apiserver.registry import Registry
from forestay.apiserver.strategy import Call
from forestay.apiserver.writer import Writer
from forestay.kube.client import APPLY_PATCH, MERGE_PATCH
from forestay.kube.objects import dig

JSON_PATCH = "application/json-patch+json"

Handler = Callable[[Exchange], Awaitable[Answer]]


class Verbs:
    def __init__(self, registry: Registry, authorizer: Authorizer) -> None:
        self._registry = registry
        self._kind = registry.kind
        self._authorizer = authorizer

    async def get(self, exchange: Exchange) -> Answer:
        target, form = exchange.target, exchange.form("object")
        key = self._registry.key(target.namespace, target.name)
        stored = await listing.get(self._registry.storage, key, options.revision(target.query))
        if stored is None:
            raise not_found(self._kind, target.name)
        if target.subresource and "cluster" in target.query:
            call = Call(self._registry, stored.decode(), exchange.user, {}, target.query)
            return self._object(form, orjson.dumps(await self._registry.strategy.with_status_for(call)))
        return self._object(form, stored.data)

    async def list(self, exchange: Exchange) -> Answer:
        form = exchange.form("list")
        return await self._listing(form, await self._select(exchange))

    async def create(self, exchange: Exchange) -> Answer:
        form = exchange.form("object")
        data = await bodies.read_bytes(exchange.request, exchange.limits)
        writer = _writer(exchange, options.write_options(exchange.target.query, "CreateOptions"))
        body = await bodies.parse_as_declared(exchange.request, data, exchange.limits)
        if isinstance(name := dig(body.value, "metadata", "name"), str):
            exchange.name = name
        if exchange.target.name:  # the permission was checked for this name alone
            check_name(exchange.name, exchange.target.name)
        written = await self._registry.create(exchange.target.namespace, body.value, writer, body.findings)
        exchange.name = exchange.name or written.decode()["metadata"]["name"]
        return self._object(form, written.data, 201)

    async def update(self, exchange: Exchange) -> Answer:
        target, form = exchange.target, exchange.form("object")
        data = await bodies.read_bytes(exchange.request, exchange.limits)
        writer = _writer(exchange, options.write_options(target.query, "UpdateOptions"))
        body = await bodies.parse_as_declared(exchange.request, data, exchange.limits)
        written = await self._registry.replace(
            target.namespace, target.name, body.value, writer, target.subresource, body.findings
        )
        return self._object(form, written.data)

    async def patch(self, exchange: Exchange) -> Answer:
        patch_type = bodies.content_type(exchange.request)
        if patch_type not in (JSON_PATCH, MERGE_PATCH, APPLY_PATCH):
            raise bodies.unsupported_type(JSON_PATCH, MERGE_PATCH, APPLY_PATCH)
        target, form, applying = exchange.target, exchange.form("object"), patch_type == APPLY_PATCH
        data = await bodies.read_bytes(exchange.request, exchange.limits)
        writer = _writer(exchange, options.write_options(target.query, "PatchOptions", applying=applying))
        if applying:
            body = await bodies.parse(data, exchange.limits, or_yaml=True)
            return await self._apply(exchange, form, body, writer)
        try:
            body = await bodies.parse(data, exchange.limits, or_yaml=False)
            patch, findings = _read_patch(patch_type, body, exchange.limits)
        except StatusError:
            # Kubernetes looks for the object before it reads the patch.
            if await self._registry.find(target.namespace, target.name) is None:
                raise not_found(self._kind, target.name) from None
            raise
        written = await self._registry.patch(
            target.namespace, target.name, patch, writer, target.subresource, findings, body.size
        )
        return self._object(form, written.data)

    async def delete(self, exchange: Exchange) -> Answer:
        target, form = exchange.target, exchange.form("object")
        writer = await _deleter(exchange)
        written = await self._registry.delete(
            target.namespace, target.name, writer, options.deletion(writer.options)
        )
        if not written.removed:
            return self._object(
                form, written.data, 202 if writer.options.get("orphanDependents") is False else 200
            )
        removed = details(target.resource, target.name) | {"uid": written.decode()["metadata"]["uid"]}
        status = {
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Success",
            "details": removed,
        }
        return Answer([orjson.dumps(status), b"\n"], media_type=form.media_type)

    async def deletecollection(self, exchange: Exchange) -> Answer:
        """Each object is admitted and deleted by itself, and the first refusal ends the request."""
        form, writer = exchange.form("list"), await _deleter(exchange)
        deletion, found = options.deletion(writer.options), await self._select(exchange)
        for stored in found.items:
            try:
                await self._registry.delete(stored.key.namespace, stored.key.name, writer, deletion)
            except StatusError as error:
                if error.details != not_found(self._kind, stored.key.name).details or error.code != 404:
                    raise
        return await self._listing(form, found)

    async def _apply(self, exchange: Exchange, form: Form, body: bodies.Body, writer: Writer) -> Answer:
        target = exchange.target
        if objection := writer.judge_fields(body.findings):
            raise bad_request(f"error decoding patch: {objection}")
        writer.authorize_create = partial(
            self._authorizer.check, exchange.user, replace(target, verb="create")
        )
        force = bool(flag(target.query, "force"))
        written = await self._registry.apply(
            target.namespace, target.name, body.value, writer, target.subresource, force=force
        )
        return self._object(form, written.data, 201 if written.created else 200)

    async def _select(self, exchange: Exchange) -> listing.Listing:
        selection = options.selection(exchange.target)
        return await listing.list_page(
            self._registry.storage, selection, *options.page(exchange.target.query)
        )

    def _object(self, form: Form, data: bytes, code: int = 200) -> Answer:
        return Answer([form.of_object(self._kind, data)], code, form.media_type)

    async def _listing(self, form: Form, found: listing.Listing) -> Answer:
        items = [stored.data for stored in found.items]
        work = sum(map(len, items)) if form.conversion else 0
        pieces = await compute(work, form.of_list, self._kind, items, found.metadata)
        return Answer(pieces, media_type=form.media_type)


def _read_patch(
    patch_type: str, body: bodies.Body, limits: Limits
) -> tuple[Callable[[Json], Any], Sequence[str]]:
    """The patch as a function, and what `fieldValidation` may hold against it."""
    if patch_type == JSON_PATCH:
        operations = [] if body.value is None else body.value  # how Go encodes an empty list
        unknown = [f"unknown field {quoted(path)}" for path in check_json_patch(operations)]
        findings = [f"json patch {finding}" for finding in (*body.findings, *unknown)]
        return partial(json_patch, patch=operations, limits=limits), findings
    if not isinstance(body.value, dict):
        raise bad_request("error decoding patch: a merge patch must be an object")
    return partial(merge_patch, patch=body.value), body.findings


def _writer(exchange: Exchange, given: Json) -> Writer:
    exchange.dry_run = bool(given.get("dryRun"))
    return Writer(
        exchange.user,
        given.get("fieldManager") or options.default_manager(exchange.header("User-Agent")),
        exchange.dry_run,
        given.get("fieldValidation", "Warn"),
        given,
        exchange.warnings,
    )


async def _deleter(exchange: Exchange) -> Writer:
    data = await bodies.read_bytes(exchange.request, exchange.limits)
    body = await bodies.parse_as_declared(exchange.request, data, exchange.limits) if data else None
    given = None if body is None else {} if body.value is None else body.value
    return _writer(exchange, options.delete_options(given, exchange.target.query))
