"""Examine the images that the webhooks ask about, and keep the records from which they answer."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NoReturn
from weakref import WeakValueDictionary

from forestay.admission.policy.endpoints import Endpoints
from forestay.admission.policy.rules import Rules
from forestay.admission.webhooks.image_records import name_of
from forestay.admission.webhooks.index import PolicyIndex
from forestay.admission.webhooks.policy_copy import COLLECTION
from forestay.api.acting import housekeeping
from forestay.api.errors import StatusError
from forestay.api.images import parse_image
from forestay.api.signatures import ImageQuestion, ImageRecord
from forestay.delivery.sources.fetcher import Sources
from forestay.delivery.sources.oci.images import ImageExaminer, find_in, read_pull_secrets
from forestay.kube.client import Cluster
from forestay.storage.broadcast import Broadcast

log = logging.getLogger(__name__)

MOST_RECORDS = 1000
"""In one namespace, so that none can push out another's. Those that a workload needs stay in any case."""

_FEWEST_SPARE = 100  # a new image needs its record before any workload names it
_AT_ONCE = 4
_MOST_WAITING = 200
_FAILURE_SECONDS = 7 * 24 * 3600
_SWEEP_SECONDS = 600


class ImageExaminations:
    def __init__(
        self,
        index: PolicyIndex,
        questions: Broadcast[ImageQuestion],
        cluster: Cluster,
        sources: Sources,
    ) -> None:
        self.records = index.images
        self.in_use: Callable[[str, Rules], Iterable[str] | None] = lambda namespace, rules: None
        """The images that a namespace's workloads name, or None while that is not known."""
        self._index = index
        self._questions = questions
        self._cluster = cluster
        self._sources = sources
        self._tasks: asyncio.TaskGroup | None = None
        self._waiting: dict[str, set[str]] = {}
        self._turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def run(self) -> NoReturn:
        with self._questions.heard_by(self.ask):
            async with asyncio.TaskGroup() as self._tasks:
                try:
                    while True:
                        for namespace in [*self.records.by_namespace]:
                            with suppress(StatusError):  # the next sweep tries again
                                await self._tidy(namespace)
                        await asyncio.sleep(_SWEEP_SECONDS)
                finally:
                    self._tasks, self._waiting = None, {}

    def ask(self, question: ImageQuestion) -> None:
        waiting = self._waiting.get(question.namespace, set())
        if self._tasks and question.image not in waiting and len(waiting) < _MOST_WAITING:
            self._waiting[question.namespace] = waiting | {question.image}
            self._tasks.create_task(self._answer(question))

    async def _answer(self, question: ImageQuestion) -> None:
        namespace = question.namespace
        try:
            async with self._turns.setdefault(namespace, asyncio.Semaphore(_AT_ONCE)):
                await self._examine(question)
        except Exception as error:  # one image must not end the examinations of all
            log.warning("cannot examine the image %s for %s: %s", question.image, namespace, error)
        finally:
            self._waiting.get(namespace, set()).discard(question.image)
            if not self._waiting.get(namespace):
                self._waiting.pop(namespace, None)

    async def _examine(self, question: ImageQuestion) -> None:
        namespace, image = question.namespace, parse_image(question.image)
        await self._index.catch_up()  # the webhook may have seen a new key first
        if not await self._exists(namespace):
            return
        rules = await self._index.rules_for(namespace, live=True)
        read = partial(find_in, self._cluster)
        secrets = await read_pull_secrets(read, namespace, question.pull_secrets, question.service_account)
        examiner = ImageExaminer(self._sources, Endpoints.of(namespace, rules), namespace, secrets)
        await self.records.keep(namespace, await examiner.examine(image, rules), is_awaited=True)
        if len(self.records.by_namespace.get(namespace, ())) > MOST_RECORDS:
            await self._tidy(namespace)

    async def _exists(self, namespace: str) -> bool:
        if ("", namespace) in self._index.namespaces.items:
            return True
        return namespace.replace("-", "").isalnum() and bool(
            await self._cluster.find(f"/api/v1/namespaces/{namespace}")
        )

    async def _surplus(self, namespace: str, records: list[ImageRecord]) -> set[str]:
        if len(records) <= MOST_RECORDS:
            return set()
        in_use = self.in_use(namespace, await self._index.rules_for(namespace))
        return set() if in_use is None else beyond_the_limit(records, in_use)

    async def _tidy(self, namespace: str) -> None:
        """What is signed goes last, since a workload may need it for as long as its registry is down."""
        kept = [*self.records.by_namespace.get(namespace, {}).values()]
        kept.sort(key=lambda each: (_is_signed(each.record), each.record.checked_at), reverse=True)
        exists = await self._exists(namespace)
        surplus = await self._surplus(namespace, [each.record for each in kept]) if exists else set()
        for record, uid in kept:
            age = time.time() - record.checked_at
            is_unclaimed = not exists and age > _SWEEP_SECONDS  # a render may be about to make the namespace
            if (
                is_unclaimed
                or record.image in surplus
                or (age > _FAILURE_SECONDS and not any(check.digest for check in record.checks))
            ):
                with housekeeping():
                    await self._cluster.delete(f"{COLLECTION}/{name_of(namespace, record.image)}", uid)


def beyond_the_limit(records: list[ImageRecord], in_use: Iterable[str]) -> set[str]:
    """The images to forget, given records in the order of their worth.

    Without its record, a template whose tag has moved to an unsigned image would look older than the rule,
    and its Pods would get that image. Names are not compared, since a mirror may have changed them.
    """
    needed = set()
    for reference in in_use:
        with suppress(ValueError):
            needed.add(_version(reference))
    spare = [
        record.image for record in records if not (_is_signed(record) and _version(record.image) in needed)
    ]
    room = max(0, MOST_RECORDS - (len(records) - len(spare)))
    return set(spare[max(room, _FEWEST_SPARE) :])


def _version(reference: str) -> str:
    image = parse_image(reference)
    return image.digest or image.tag or "latest"


def _is_signed(record: ImageRecord) -> bool:
    return any(check.signers for check in record.checks)
