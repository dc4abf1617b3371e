"""Examine the images that the webhooks ask about, and keep the records from which they answer."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import NoReturn
from weakref import WeakValueDictionary

from forestay.admission.policy.endpoints import Endpoints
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
"""In one namespace, so that none can push out another's."""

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

    async def _tidy(self, namespace: str) -> None:
        """What is signed goes last, since a workload may need it for as long as its registry is down."""

        def is_signed(record: ImageRecord) -> bool:
            return any(check.signers for check in record.checks)

        kept = [*self.records.by_namespace.get(namespace, {}).values()]
        kept.sort(key=lambda each: (is_signed(each.record), each.record.checked_at), reverse=True)
        exists = await self._exists(namespace)
        for place, (record, uid) in enumerate(kept):
            age = time.time() - record.checked_at
            is_unclaimed = not exists and age > _SWEEP_SECONDS  # a render may be about to make the namespace
            if (
                is_unclaimed
                or place >= MOST_RECORDS
                or (age > _FAILURE_SECONDS and not any(check.digest for check in record.checks))
            ):
                with housekeeping():
                    await self._cluster.delete(f"{COLLECTION}/{name_of(namespace, record.image)}", uid)
