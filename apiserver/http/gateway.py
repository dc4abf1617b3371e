"""The way of every API request: authenticate, count, authorize, route, audit and answer."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from functools import partial

import orjson
from aiohttp import web

from forestay.admission.request import User
from forestay.api.acting import ONLY_REPORTING
from forestay.api.admission_checks import ADMISSION_CHECKS
from forestay.api.errors import StatusError, bad_request, internal_error, unavailable
from forestay.api.limits import Limits
from forestay.apiserver.http import audit, metrics
from forestay.apiserver.http.authentication import Authenticator
from forestay.apiserver.http.authorization import Authorizer
from forestay.apiserver.http.calls import METHODS, call
from forestay.apiserver.http.discovery import STATUS_VERBS, VERBS, Discovery, cacheable
from forestay.apiserver.http.exchange import Answer, Exchange
from forestay.apiserver.http.forms import JSON, accepted, not_acceptable
from forestay.apiserver.http.header_limit import trust_connection
from forestay.apiserver.http.target import Target
from forestay.apiserver.http.traffic import InFlight, Turns
from forestay.apiserver.http.verbs import Handler, Verbs
from forestay.apiserver.http.watches import Watches
from forestay.apiserver.objects.failures import details, from_storage, no_such_path, not_allowed, quoted
from forestay.apiserver.openapi import openapi_documents
from forestay.apiserver.registry import Registry
from forestay.storage.errors import StorageError
from forestay.storage.open import Storage

log = logging.getLogger(__name__)

_REQUEST_SECONDS = 55  # kube-apiserver gives up at 60
_CLIENT_LEFT = 499


class Gateway:
    def __init__(
        self,
        registries: Sequence[Registry],
        storage: Storage,
        authenticator: Authenticator,
        authorizer: Authorizer,
        limits: Limits,
    ) -> None:
        self.watches = Watches(storage)
        self._storage = storage
        self._authenticator = authenticator
        self._authorizer = authorizer
        self._limits = limits
        self._registries = {registry.kind.plural: registry for registry in registries}
        self._handlers = {
            name: _handlers(registry, authorizer) for name, registry in self._registries.items()
        }
        strategies = [registry.strategy for registry in registries]
        self._discovery = Discovery(strategies)
        self._openapi = openapi_documents(strategies)
        self._in_flight = InFlight(limits.requests_in_flight)
        self._turns = Turns()
        metrics.IN_FLIGHT.set_function(lambda: self._in_flight.total)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        exchange = Exchange(request, Target.parse(request.method, request.raw_path), User(""), self._limits)
        began, code = time.monotonic(), _CLIENT_LEFT
        try:
            response = await self._respond(exchange, request)
            code = response.status
            return response
        finally:
            metrics.observe(exchange.target, self._handlers, code, time.monotonic() - began)

    async def _respond(self, exchange: Exchange, request: web.BaseRequest) -> web.StreamResponse:
        try:
            session = request.get_extra_info("ssl_object")
            exchange.user = self._authenticator.user(session.client_chain if session else (), request.headers)
        except StatusError as error:
            return await exchange.send(Answer.of_error(error))
        trust_connection(request)
        if exchange.target.verb == "watch":
            return await self._watch(exchange)
        with self._in_flight.counting(exchange.user.name):
            return await exchange.send(await self._audited_answer(exchange))

    async def _watch(self, exchange: Exchange) -> web.StreamResponse:
        try:
            await self._authorizer.check(exchange.user, exchange.target)
            registry = self._registry(exchange.target)
            if exchange.target.subresource:
                raise not_allowed("watch", "a subresource", ["get"])
            self._require_storage()
            with metrics.WATCHES.track_inprogress():
                return await self.watches.serve(exchange, registry.kind)
        except (StatusError, StorageError) as error:
            return await exchange.send(Answer.of_error(_as_status(error, exchange)))

    async def _audited_answer(self, exchange: Exchange) -> Answer:
        try:
            answer = await self._answer(exchange)
        except asyncio.CancelledError:
            audit.record(exchange, _CLIENT_LEFT, "Cancelled")
            raise
        except Exception as error:
            failure = _as_status(error, exchange)
            audit.record(exchange, failure.code, failure.reason)
            return Answer.of_error(failure)
        audit.record(exchange, answer.code, "")
        return answer

    async def _answer(self, exchange: Exchange) -> Answer:
        target = exchange.target
        if target.verb in ("create", "update", "patch"):  # the body of a delete may overrule its query
            exchange.dry_run = "dryRun" in target.query
        # Discovery always passes: one failed probe would take the whole API away.
        if target.resource and self._in_flight.is_too_many(exchange.user.name):
            message = (
                f"too many requests: {self._limits.describe('requests_in_flight')} is reached; try again"
            )
            raise StatusError(429, "TooManyRequests", message, {"retryAfterSeconds": 1})
        async with asyncio.timeout(_REQUEST_SECONDS):
            await self._authorizer.check(exchange.user, target)
            await self._turns.take(exchange.user.name)  # second, as a review wakes all who share it at once
            if self._storage.guard.only_report and target.verb not in ("get", "list"):
                exchange.warnings.append(ONLY_REPORTING)
            handler = self._handler(target) if target.resource else self._describe
            return await (await handler(exchange)).as_asked(target.query)

    async def _describe(self, exchange: Exchange) -> Answer:
        path = exchange.target.path.rstrip("/")
        if path not in self._discovery.documents and path not in self._openapi:
            raise no_such_path()
        if exchange.target.verb not in ("get", "head"):
            raise not_allowed(exchange.target.verb, path, ["get"])
        if path in self._openapi:
            if all(entry.media_type != JSON for entry in accepted(exchange.header("Accept"))):
                raise not_acceptable(f"OpenAPI is served as {JSON} only")
            return cacheable(exchange, self._openapi[path], JSON)
        self._require_storage()  # clients cope with a group that is away, but not with lists that fail
        return self._discovery.answer(exchange, path)

    async def _check_admission(self, exchange: Exchange) -> Answer:
        """For `forestay doctor`. It is authorized as a resource, but is no kind, so discovery omits it."""
        chain = next(iter(self._registries.values())).chain
        found = await chain.obstacles(exchange.user)
        return Answer([orjson.dumps({"obstacles": [each._asdict() for each in found]})])

    def _registry(self, target: Target) -> Registry:
        registry = self._registries.get(target.resource)
        if not registry or (target.namespace and not registry.kind.namespaced):
            raise no_such_path()
        may_span_namespaces = target.verb in ("list", "watch") and not target.name
        if registry.kind.namespaced and not target.namespace and not may_span_namespaces:
            raise no_such_path()
        return registry

    def _handler(self, target: Target) -> Handler:
        if (target.verb, target.resource, target.namespace) == ("list", ADMISSION_CHECKS, ""):
            return self._check_admission
        self._registry(target)
        resource, offered = target.resource, self._handlers[target.resource]
        if (handlers := offered.get(target.subresource)) is None:
            known = " or ".join(filter(None, offered))
            message = f"{resource} has no subresource {quoted(target.subresource)}; use {known}"
            raise StatusError(404, "NotFound", message, details(resource, target.name))
        if target.verb not in handlers:
            raise not_allowed(target.verb, f"{resource}/{target.subresource}".rstrip("/"), handlers, resource)
        if target.verb in ("update", "patch") and not target.name:
            raise bad_request("name must be provided")
        if target.name in (".", "..") or "%" in target.name:
            raise bad_request(
                f"Name parameter invalid: {quoted(target.name)}: may not be '.' or '..' or hold '%'"
            )
        self._require_storage()
        return handlers[target.verb]

    def _require_storage(self) -> None:
        if problem := self._storage.guard.problem:
            raise unavailable(problem.message)
        if not self._storage.cache.available:
            raise unavailable("Forestay's storage is unavailable: it is starting, or cannot use its etcd")


def _handlers(registry: Registry, authorizer: Authorizer) -> Mapping[str, Mapping[str, Handler]]:
    """By subresource and verb."""
    verbs = Verbs(registry, authorizer)
    handlers: dict[str, dict[str, Handler]] = {
        "": {verb: getattr(verbs, verb) for verb in VERBS if verb != "watch"},
        "status": {verb: getattr(verbs, verb) for verb in STATUS_VERBS},
    }
    for each in registry.strategy.subresources:
        handler = partial(call, registry, each)
        handlers[each.name] = {verb: handler for verb, method in METHODS.items() if method in each.handlers}
    return handlers


def _as_status(error: Exception, exchange: Exchange) -> StatusError:
    match error:
        case StatusError():
            return error
        case StorageError():
            return from_storage(error)
        case TimeoutError():
            message = "Timeout: the request did not finish in time, and may or may not have taken effect"
            return StatusError(504, "Timeout", message, {"retryAfterSeconds": 1})
    log.error("%s %r failed", exchange.target.verb, exchange.target.path, exc_info=error)
    return internal_error("Forestay failed unexpectedly; its log says where")
