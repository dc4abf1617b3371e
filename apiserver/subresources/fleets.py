"""Point a call of a Sync's subresource at one cluster of its fleet."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

import orjson
from pydantic import Field, create_model

from forestay.admission.webhooks.index import PolicyIndex
from forestay.api.cluster import CLUSTER
from forestay.api.errors import StatusError, bad_request
from forestay.api.ledger import STATUS_RECORD
from forestay.api.model import Json, Model
from forestay.api.scalars import ObjectName
from forestay.apiserver.objects.failures import quoted
from forestay.apiserver.strategy import Call, Subresource
from forestay.apiserver.subresources.stored import CALLED_FOR, calls_on, read_record
from forestay.kube.objects import dig
from forestay.kube.selectors import from_label_selector
from forestay.storage.objects import Key

Handler = Callable[[Call], Awaitable[Json]]

_ALSO_FOR_ALL = ("sync", "suspend", "resume")
_MOST_NAMED = 10


def taking_a_cluster(subresource: Subresource, policies: PolicyIndex) -> Subresource:
    def wrapped(handler: Handler) -> Handler:
        async def handle(call: Call) -> Json:
            return await handler(await _aimed(call, subresource.name, policies))

        return handle

    handlers = {method: wrapped(handler) for method, handler in subresource.handlers.items()}
    return replace(subresource, handlers=handlers, body=_with_cluster(subresource.body))


def _with_cluster(body: type[Model]) -> type[Model]:
    field = Field(None, description="One cluster of a fleet. `?cluster=` does the same.")
    return create_model(
        f"Fleet{body.__name__}", __base__=body, __doc__=body.__doc__, cluster=(ObjectName | None, field)
    )


async def as_seen_from(call: Call, cluster: str, policies: PolicyIndex) -> Call:
    """The call with one cluster's status in place of the fleet's."""
    await _require_member(call, cluster, policies)
    return await _with_status(call, cluster)


async def _aimed(call: Call, name: str, policies: PolicyIndex) -> Call:
    cluster = _named(call.body, call.query)
    pause = dig(call.object, "status", "suspended")
    if not cluster:
        if dig(call.object, "spec", "clusterSelector") is not None and name not in _ALSO_FOR_ALL:
            raise bad_request(
                f"each cluster of a fleet has its own {name}; add ?cluster=NAME{_choices(call)}"
            )
        paused = [
            each["cluster"]
            for each in dig(call.object, "status", "clusterCalls") or ()
            if "suspended" in each
        ]
        if paused and name in ("sync", "resume"):
            call.warnings.append(f"suspended one by one, and to be resumed so: {', '.join(paused)}")
        return call
    if name != "resume" or "suspended" not in calls_on(call.object, cluster):
        await _require_member(call, cluster, policies)
    if name == "resume" and pause:
        call.warnings.append("it stays suspended with the whole fleet; call resume without a cluster too")
    return await _with_status(call, cluster)


def _named(body: Json, query: Mapping[str, str]) -> str:
    names = {name for name in (body.get("cluster"), query.get("cluster")) if name}
    if len(names) > 1:
        raise bad_request("the body and the query name different clusters; name one")
    return names.pop() if names else ""


async def _with_status(call: Call, cluster: str) -> Call:
    call = replace(call, cluster=cluster)
    status = await read_record(call, STATUS_RECORD, orjson.loads) or {"observedGeneration": -1}
    for calls in (call.object.get("status", {}), calls_on(call.object, cluster)):
        status |= {name: calls[name] for name in CALLED_FOR if name in calls}
    return replace(call, object=call.object | {"status": status})


async def _require_member(call: Call, cluster: str, policies: PolicyIndex) -> None:
    """One answer for a Cluster that is missing, not selected or not granted: the caller may not list them."""
    name, selector = call.object["metadata"]["name"], dig(call.object, "spec", "clusterSelector")
    if selector is None:
        raise bad_request(f"{name} has no spec.clusterSelector, so it takes no cluster")
    cache = call.registry.storage.cache
    await cache.catch_up()
    rules = await policies.rules_for(call.object["metadata"]["namespace"])
    is_known = rules.grants_cluster(cluster) or cluster in _listed(call)
    stored = cache.get(Key(CLUSTER.plural, "", cluster)) if is_known else None
    if not (stored and from_label_selector(selector).matches(dig(stored.decode(), "metadata", "labels"))):
        raise StatusError(404, "NotFound", f"{name} selects no Cluster {quoted(cluster)}{_choices(call)}")


def _listed(call: Call) -> list[str]:
    return sorted(each["name"] for each in dig(call.object, "status", "fleet", "clusters") or ())


def _choices(call: Call) -> str:
    names = _listed(call)
    return f"; it has {', '.join(names[:_MOST_NAMED])}{', ...' * (len(names) > _MOST_NAMED)}" if names else ""
