"""Counts and times of API requests. A label holds only what the server offers, whatever was asked for."""

from collections.abc import Collection, Mapping
from functools import cache

from prometheus_client import Counter, Gauge, Histogram

from forestay.apiserver.http.discovery import VERBS
from forestay.apiserver.http.target import Target

_LABELS = ["verb", "resource", "subresource"]
_OTHER = "other"
_REQUESTS = Counter("forestay_api_requests", "Requests to the API that have ended.", [*_LABELS, "code"])
_SECONDS = Histogram(
    "forestay_api_request_duration_seconds",
    "From a request's arrival to the end of its answer, watches aside.",
    _LABELS,
    buckets=(0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30),
)
IN_FLIGHT = Gauge("forestay_api_requests_in_flight", "Requests under way, watches aside.")
WATCHES = Gauge("forestay_api_watches", "Open watches.")
_counter, _histogram = cache(_REQUESTS.labels), cache(_SECONDS.labels)


def observe(target: Target, offered: Mapping[str, Collection[str]], code: int, seconds: float) -> None:
    """`offered` has the subresources of each resource."""
    verb = target.verb if target.verb in VERBS else _OTHER
    if (subresources := offered.get(target.resource)) is None:
        labels = verb, _OTHER if target.resource else "", ""
    else:
        labels = verb, target.resource, target.subresource if target.subresource in subresources else _OTHER
    _counter(*labels, code).inc()
    if verb != "watch":
        _histogram(*labels).observe(seconds)
