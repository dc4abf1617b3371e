"""What the controllers have found out about images, as the webhooks of every replica see it.

Each record is a ConfigMap in Forestay's namespace. So it outlasts a restart, also while Forestay's etcd or
the registry is down. The webhooks call no registry and read no Secret: they ask the controllers, and wait.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from forestay.admission.policy.fields import Fields
from forestay.admission.policy.known_images import NOTHING_KNOWN, KnownImages, merged
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.signed_images import open_questions
from forestay.admission.webhooks.policy_copy import COLLECTION
from forestay.api.acting import housekeeping
from forestay.api.errors import StatusError
from forestay.api.images import parse_image
from forestay.api.model import Json
from forestay.api.names import GROUP
from forestay.api.signatures import ImageCheck, ImageQuestion, ImageRecord
from forestay.kube.client import Cluster
from forestay.kube.informer import Informer
from forestay.kube.objects import dig
from forestay.storage.errors import StorageError

log = logging.getLogger(__name__)

LABEL = f"{GROUP}/image-record"
FRESH_SECONDS = 30
"""How long the digest of a tag is taken as current."""

_KEY = "record.json"
_REFUSAL_SECONDS = 2
_WAIT_SECONDS = 7
_TEMPLATE_WAIT_SECONDS = 2
_ASK_AGAIN_SECONDS = 15
_MOST_OPEN = 100
_MOST_DIGESTS = 10


Announce = Callable[[ImageQuestion], Awaitable[None]]
"""Sends a question to the controllers."""


class Kept(NamedTuple):
    record: ImageRecord
    uid: str

    @classmethod
    def of(cls, body: Json) -> "Kept | None":
        try:
            record = ImageRecord.model_validate_json(dig(body, "data", _KEY) or "")
            for check in record.checks:
                parse_image(check.image)
        except ValueError:
            return None
        return cls(record, body["metadata"]["uid"])


def name_of(namespace: str, image: str) -> str:
    return f"image-{hashlib.sha256(f'{namespace} {image}'.encode()).hexdigest()[:40]}"


def _as_config_map(record: ImageRecord) -> Json:
    metadata = {"name": name_of(record.namespace, record.image), "labels": {LABEL: record.namespace}}
    data = {_KEY: record.model_dump_json(exclude_none=True)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def question_for(namespace: str, body: Json) -> ImageQuestion:
    """A question that lacks only its image, with what the workload's Pods would pull it with."""
    specs = [spec for pod in Fields(body).pods() for spec in pod.under("spec")]
    secrets = [name for spec in specs for _, name in spec.find("imagePullSecrets[].name", str)]
    account = next((spec.text("serviceAccountName") for spec in specs), "")
    names = [name[:253] for name in secrets[:20]]
    return ImageQuestion(namespace=namespace, image="", pull_secrets=names, service_account=account[:253])


class _Open(NamedTuple):
    asked_at: float
    answered: asyncio.Event


class ImageRecords:
    def __init__(self, cluster: Cluster, announce: Announce | None) -> None:
        self.informer = Informer(
            cluster, COLLECTION, Kept.of, params={"labelSelector": LABEL}, on_change=self._changed
        )
        self.by_namespace: dict[str, dict[str, Kept]] = {}
        self._cluster = cluster
        self._announce = announce
        self._known: dict[str, KnownImages] = {}
        self._open: dict[str, dict[str, _Open]] = {}
        self._sending: set[asyncio.Task[None]] = set()
        self._listeners: list[Callable[[str], None]] = []

    def on_change(self, listener: Callable[[str], None]) -> None:
        """Call `listener` with a namespace of whose images something else is now known."""
        self._listeners.append(listener)

    def get(self, namespace: str, image: str) -> ImageRecord | None:
        return kept.record if (kept := self.by_namespace.get(namespace, {}).get(image)) else None

    def known_in(self, namespace: str) -> KnownImages:
        if (known := self._known.get(namespace)) is None:
            kept = self.by_namespace.get(namespace, {}).values()
            known = KnownImages(check for each in kept for check in each.record.checks)
            if kept:
                self._known[namespace] = known
        return known

    async def keep(self, namespace: str, check: ImageCheck, *, is_awaited: bool = False) -> None:
        """For the controllers. A webhook that waits needs the write even if nothing is new."""
        known = self.get(namespace, check.image)
        if known and not is_awaited and with_newest(known.checks, check) == known.checks:
            return
        path = f"{COLLECTION}/{name_of(namespace, check.image)}"
        try:
            live = await self._cluster.find(path)
            before = Kept.of(live) if live else None
            checks = with_newest(before.record.checks if before else [], check)
            body = _as_config_map(
                ImageRecord(namespace=namespace, image=check.image, checked_at=time.time(), checks=checks)
            )
            with housekeeping():
                if live:
                    body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
                    await self._cluster.request("PUT", path, body)
                else:
                    await self._cluster.create_if_absent(COLLECTION, body)
        except StatusError as error:  # the webhooks ask again for what they lack
            log.warning("cannot keep the record of the image %s for %s: %s", check.image, namespace, error)

    async def learn(self, namespace: str, body: Json, images: Iterable[str], rules: Rules) -> KnownImages:
        """Wait a while for what a verdict on these images lacks. A Pod never waits for an image that passes.

        A template waits a moment for a tag that may have moved, so that a rollout starts with today's image.
        """
        if not rules.examines_images:
            return NOTHING_KNOWN
        waits: list[tuple[float, asyncio.Event]] = []
        for reference in images:
            for image, passes in open_questions(reference, rules, self.known_in(namespace)):
                record = self.get(namespace, image)
                if record and abs(time.time() - record.checked_at) < (
                    FRESH_SECONDS if passes else _REFUSAL_SECONDS
                ):
                    continue
                question = self._ask(namespace, image, body)
                if question and not (passes and body.get("kind") == "Pod"):
                    seconds = _TEMPLATE_WAIT_SECONDS if passes else _WAIT_SECONDS
                    waits.append((question.asked_at + seconds, question.answered))
        for until, answered in waits:
            with suppress(TimeoutError):
                await asyncio.wait_for(answered.wait(), until - time.monotonic())
        return self.known_in(namespace)

    def _ask(self, namespace: str, image: str, body: Json) -> _Open | None:
        """Both webhooks share a question and its deadline, so a write waits only once."""
        now = time.monotonic()
        known = self._open.get(namespace, {}).get(image)
        if known and now - known.asked_at < _ASK_AGAIN_SECONDS:
            return known
        for name, questions in [*self._open.items()]:
            self._open[name] = {
                key: q for key, q in questions.items() if now - q.asked_at < _ASK_AGAIN_SECONDS
            }
            if not self._open[name]:
                del self._open[name]
        if len(self._open.get(namespace, ())) >= _MOST_OPEN or len(self._sending) >= 10 * _MOST_OPEN:
            return None
        asked = self._open.setdefault(namespace, {})[image] = _Open(now, asyncio.Event())
        question = question_for(namespace, body).model_copy(update={"image": image})
        task = asyncio.create_task(self._send(question, asked))
        self._sending.add(task)
        task.add_done_callback(self._sending.discard)
        return asked

    async def _send(self, question: ImageQuestion, asked: _Open) -> None:
        try:
            if self._announce:
                await self._announce(question)
        except StorageError as error:
            log.warning("cannot ask the controllers about the image %s: %s", question.image, error)
            asked.answered.set()

    def _changed(self, old: Kept | None, new: Kept | None) -> None:
        if not (either := new or old):
            return
        namespace, image = either.record.namespace, either.record.image
        records = self.by_namespace.setdefault(namespace, {})
        if new:
            records[image] = new
        else:
            records.pop(image, None)
        if not records:
            del self.by_namespace[namespace]
        if not (old and new and old.record.checks == new.record.checks):
            self._known.pop(namespace, None)
            for listener in self._listeners:
                listener(namespace)
        if question := self._open.get(namespace, {}).pop(image, None):
            question.answered.set()


def with_newest(checks: list[ImageCheck], newest: ImageCheck) -> list[ImageCheck]:
    """Neither an outage nor any number of unsigned pushes makes a record forget what was signed."""
    answered = [each for each in checks if each.digest]
    if not newest.digest:
        return answered or [newest]
    same = next((each for each in answered if each.digest == newest.digest), newest)
    others = [each for each in answered if each.digest != newest.digest]
    kept = sorted(others, key=lambda each: not each.signers)[: _MOST_DIGESTS - 1]
    return [merged(newest, same), *(each for each in others if each in kept)]
