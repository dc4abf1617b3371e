"""What the webhooks make of their records of images. The test gives the controllers' answers."""

import asyncio
import time

import pytest

from forestay.admission.policy.fields import Fields
from forestay.admission.policy.judgement import judge
from forestay.admission.policy.restrictions import Workload
from forestay.admission.webhooks.image_records import FRESH_SECONDS, ImageRecords, Kept, with_newest
from forestay.admission.webhooks.mutation import image_patch, new_images
from forestay.admission.webhooks.validation import live_breaches
from forestay.api.keys.reading import read_keys
from forestay.api.signatures import ImageCheck, ImageRecord, Signer
from forestay.controllers.policy.images import MOST_RECORDS, beyond_the_limit
from forestay.storage.errors import Unavailable
from tests.admission.policy.builders import DIGEST, OTHER_DIGEST, workload
from tests.support.signing import rules_of

IMAGE = "example.com/web:1"


class Webhook:
    def __init__(self, key):
        self.key, self.asked, self.answer = key, [], None
        self.records = ImageRecords(None, self._announce)

    async def _announce(self, question):
        self.asked.append(question)
        if isinstance(self.answer, Exception):
            raise self.answer
        if self.answer:
            self.hear(self.answer)

    def rules(self, key=None, **spec):
        return rules_of({"signatures": [{"images": ["example.com/**"], "keys": [key or self.key]}], **spec})

    def check(self, digest, *, signed, image=IMAGE):
        [fingerprint] = read_keys(self.key)[0].fingerprints
        signers = [Signer(subject=image, key=fingerprint)] if signed else []
        return ImageCheck(image=image, digest=digest, signers=signers, cause="it has no signature")

    def hear(self, check, age=0, namespace="shop"):
        before = self.records.by_namespace.get(namespace, {}).get(check.image)
        checks = with_newest(before.record.checks if before else [], check)
        record = ImageRecord(
            namespace=namespace, image=check.image, checked_at=time.time() - age, checks=checks
        )
        self.records._changed(before, Kept(record, "uid"))

    async def admit(self, rules, image=IMAGE, *, of_a_template=False):
        """The image that a Pod gets, the warnings of the mutation, and the verdict."""
        pod = workload("Pod", image)
        known = await self.records.learn("shop", pod, [image], rules)
        patch, warnings = image_patch(new_images(pod, {}), rules, known)
        final = patch[0]["value"] if patch else image
        known = await self.records.learn("shop", pod, [final], rules)
        now = live_breaches("Pod", Workload.of(Fields(workload("Pod", final))), rules, known)
        owner = live_breaches("Deployment", Workload.of(Fields(workload("Deployment", image))), rules, known)
        return final, warnings, judge("Pod", now, owner if of_a_template else (), new_pod=True)


@pytest.fixture
def webhook(images):
    return Webhook(images.key("a"))


async def test_a_new_image_is_asked_about_once(webhook):
    webhook.answer = webhook.check(DIGEST, signed=True)
    for _ in range(2):
        image, _, verdict = await webhook.admit(webhook.rules())
        assert (image, verdict.allowed, len(webhook.asked)) == (f"{IMAGE}@{DIGEST}", True, 1)


async def test_a_pod_does_not_wait_for_a_known_tag_to_be_checked_again(webhook):
    webhook.hear(webhook.check(DIGEST, signed=True), age=FRESH_SECONDS + 1)
    image, _, _ = await webhook.admit(webhook.rules())
    assert image.endswith(DIGEST) and not webhook.asked
    await asyncio.sleep(0)
    assert [each.image for each in webhook.asked] == [IMAGE]


async def test_a_rollout_starts_with_the_signed_image_that_the_tag_has_moved_to(webhook):
    webhook.hear(webhook.check(DIGEST, signed=True), age=FRESH_SECONDS + 1)
    webhook.answer = webhook.check(OTHER_DIGEST, signed=True)
    await webhook.records.learn("shop", workload("Deployment", IMAGE), [IMAGE], webhook.rules())
    assert (await webhook.admit(webhook.rules()))[:2] == (f"{IMAGE}@{OTHER_DIGEST}", [])


async def test_no_unsigned_push_or_outage_moves_the_pods_of_a_tag(webhook):
    webhook.hear(webhook.check(DIGEST, signed=True))
    for number in range(30):
        webhook.hear(webhook.check(f"sha256:{number:064}", signed=False))
    webhook.hear(ImageCheck(image=IMAGE, failure="SourceUnreachable", cause="down"))
    image, [warning], verdict = await webhook.admit(webhook.rules(), of_a_template=True)
    assert (image, verdict.allowed) == (f"{IMAGE}@{DIGEST}", True) and "has moved" in warning


async def test_a_removed_key_refuses_all_but_the_pods_of_what_already_runs(webhook, images):
    webhook.hear(webhook.check(DIGEST, signed=True))
    webhook.answer = Unavailable("etcd is down")
    rules, blocking = webhook.rules(images.key("b")), webhook.rules(images.key("b"), existing="block")
    assert not (await webhook.admit(rules))[2].allowed
    image, _, verdict = await webhook.admit(rules, of_a_template=True)
    assert (image, verdict.allowed) == (f"{IMAGE}@{DIGEST}", True) and verdict.warnings
    assert not (await webhook.admit(blocking, of_a_template=True))[2].allowed


async def test_what_nobody_answers_for_is_refused_and_other_namespaces_tell_nothing(webhook):
    webhook.hear(webhook.check(DIGEST, signed=True), namespace="other")
    webhook.answer = Unavailable("etcd is down")
    image, _, verdict = await webhook.admit(webhook.rules())
    assert image == IMAGE and "no answer from its registry" in verdict.message


async def test_an_image_that_another_rule_refuses_is_not_asked_about(webhook):
    for spec in ({"images": ["redis"]}, {"requirePinned": "digest"}):
        assert not (await webhook.admit(webhook.rules(**spec)))[2].allowed
    assert not webhook.asked


async def test_a_pin_takes_the_verified_digest_of_its_version_and_no_other(webhook):
    rules = webhook.rules(pins=[{"image": "example.com/web", "version": "1"}])
    webhook.hear(webhook.check(DIGEST, signed=True))
    webhook.hear(webhook.check(OTHER_DIGEST, signed=True, image="example.com/web:2"))
    assert (await webhook.admit(rules))[2].allowed
    assert "breaks a pin" in (await webhook.admit(rules, f"{IMAGE}@{OTHER_DIGEST}"))[2].message


def test_the_limit_spares_the_signed_records_that_workloads_need(webhook):
    def record(number, signed=True):
        check = webhook.check(DIGEST, signed=signed, image=f"example.com/web:{number}")
        return ImageRecord(namespace="shop", image=check.image, checked_at=0, checks=[check])

    records = [*map(record, range(MOST_RECORDS + 1)), record("unsigned", signed=False)]
    *_, last_but_one, oldest, unsigned = (each.image for each in records)
    assert beyond_the_limit(records, []) == {oldest, unsigned}
    assert beyond_the_limit(records, [oldest, unsigned, "not an image"]) == {last_but_one, unsigned}


async def test_a_pod_that_missed_the_mutation_is_refused(webhook):
    webhook.hear(webhook.check(DIGEST, signed=True))
    pod = Workload.of(Fields(workload("Pod", IMAGE)))
    [breach] = live_breaches("Pod", pod, webhook.rules(), webhook.records.known_in("shop"))
    assert "must name the digest" in breach.problem
