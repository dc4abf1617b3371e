"""The routes under /webhooks/.

A call that cannot be judged gets an HTTP error rather than a denial, so that the webhook's failure policy
decides: a namespace whose Policies only warn is never blocked.
"""

import time
from collections.abc import Awaitable, Callable
from functools import cache

import orjson
from aiohttp import web
from prometheus_client import Counter, Histogram

from forestay.admission.policy.rules import Rules
from forestay.admission.policy.verdict import Verdict
from forestay.admission.webhooks.bodies import Bodies
from forestay.admission.webhooks.drift import judge_drift
from forestay.admission.webhooks.index import PolicyIndex
from forestay.admission.webhooks.keep_images import keep_images
from forestay.admission.webhooks.mutation import image_patch, new_images
from forestay.admission.webhooks.protections import Protections
from forestay.admission.webhooks.review import Review
from forestay.admission.webhooks.validation import judge_write
from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.kube.client import Cluster

MUTATE_PATH = "/webhooks/mutate"
VALIDATE_PATH = "/webhooks/validate"
DRIFT_PATH = "/webhooks/drift"
KEEP_IMAGES_PATH = "/webhooks/keep-images"
TIMEOUT_SECONDS = 10

_LARGEST_BODIES = 32
_REVIEWS = Counter("forestay_admission_reviews", "Calls of the webhooks, by answer.", ["webhook", "result"])
_SECONDS = Histogram(
    "forestay_admission_duration_seconds",
    "The time taken to read and judge one review.",
    ["webhook"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10),
)
_counter, _histogram = cache(_REVIEWS.labels), cache(_SECONDS.labels)


class Webhooks:
    """The caller keeps `index` and `protections` running, and is not ready until `index` is."""

    def __init__(self, index: PolicyIndex, protections: Protections, cluster: Cluster) -> None:
        self._index = index
        self._protections = protections
        self._cluster = cluster
        self._bodies = Bodies("review", seconds=TIMEOUT_SECONDS, room=_LARGEST_BODIES)
        self.routes = [
            web.post(MUTATE_PATH, self._serve_mutate),
            web.post(VALIDATE_PATH, self._serve_validate),
            web.post(DRIFT_PATH, self._serve_drift),
            web.post(KEEP_IMAGES_PATH, self._serve_keep_images),
        ]

    async def _serve_mutate(self, request: web.Request) -> web.Response:
        return await self._serve(request, self._mutate)

    async def _serve_validate(self, request: web.Request) -> web.Response:
        return await self._serve(request, self._validate)

    async def _serve_drift(self, request: web.Request) -> web.Response:
        return await self._serve(request, self._prevent_drift, namespaced=False)

    async def _serve_keep_images(self, request: web.Request) -> web.Response:
        return await self._serve(request, self._keep_images)

    async def _keep_images(self, review: Review) -> Json:
        return keep_images(review, self._index.managed_images)

    async def _prevent_drift(self, review: Review) -> Json:
        return review.answer(await judge_drift(review, self._protections))

    async def _mutate(self, review: Review) -> Json:
        if not review.object:
            return review.answer_with_patch([])
        rules = await self._rules(review.namespace, lambda rules: bool(rules.rewriting))
        images = new_images(review.object, review.old_object) if rules.rewriting else []
        references = (rules.rewrite(image) for _, image in images)
        known = await self._index.images.learn(review.namespace, review.object, references, rules)
        return review.answer_with_patch(*image_patch(images, rules, known))

    async def _validate(self, review: Review) -> Json:
        if not review.object:
            return review.answer(Verdict())
        rules = await self._rules(review.namespace, lambda rules: bool(rules.judging))
        return review.answer(
            Verdict() if rules.exempt else await judge_write(review, rules, self._cluster, self._index.images)
        )

    async def _rules(self, namespace: str, explain_the_call: Callable[[Rules], bool]) -> Rules:
        """A call that our rules do not explain means that kube-apiserver has seen a label before us."""
        known = self._index.known_rules(namespace)
        return await self._index.rules_for(namespace, live=known is None or not explain_the_call(known))

    async def _serve(
        self, request: web.Request, decide: Callable[[Review], Awaitable[Json]], *, namespaced: bool = True
    ) -> web.Response:
        began, webhook = time.monotonic(), request.path.rpartition("/")[2]
        answer, code = await self._answer(request, decide, namespaced)
        result = "error" if code != 200 else "allowed" if answer["response"]["allowed"] else "denied"
        _counter(webhook, result).inc()
        _histogram(webhook).observe(time.monotonic() - began)
        return web.Response(body=orjson.dumps(answer), status=code, content_type="application/json")

    async def _answer(
        self, request: web.Request, decide: Callable[[Review], Awaitable[Json]], namespaced: bool
    ) -> tuple[Json, int]:
        try:
            async with self._bodies.hold(request) as body:
                return await decide(Review.parse(body, namespaced=namespaced)), 200
        except StatusError as error:
            return error.to_status(), error.code
