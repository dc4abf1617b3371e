"""The workloads that are in the cluster although they break a Policy, from watches."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from forestay.admission.policy.fields import Fields
from forestay.admission.policy.restrictions import Breach, Workload, split_by_age
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.signed_images import open_questions
from forestay.admission.policy.verdict import listed
from forestay.admission.webhooks.image_records import question_for
from forestay.admission.webhooks.owners import controller_of
from forestay.admission.webhooks.validation import live_breaches, live_images
from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.api.policy import Violation
from forestay.api.signatures import ImageQuestion
from forestay.controllers.policy.images import ImageExaminations
from forestay.kube.client import Cluster
from forestay.kube.informer import Informer
from forestay.kube.objects import dig
from forestay.kube.pod_specs import POD_KINDS

_JUDGED_BETWEEN_PAUSES = 200


class Seen(NamedTuple):
    kind: str
    namespace: str
    name: str
    uid: str
    owner_uid: str
    workload: Workload
    pull_secrets: tuple[str, ...] = ()
    service_account: str = ""

    @classmethod
    def of(cls, body: Json) -> Self:
        metadata, owner = body["metadata"], controller_of(body)
        workload = Workload() if _is_over(body, owned=owner is not None) else Workload.of(Fields(body))
        owner_uid = owner.text("uid") if owner else ""
        namespace, name = metadata["namespace"], metadata["name"]
        pulls = question_for(namespace, body)
        return cls(
            body["kind"],
            namespace,
            name,
            metadata["uid"],
            owner_uid,
            workload,
            tuple(pulls.pull_secrets),
            pulls.service_account,
        )


@dataclass
class _Findings:
    """The violating workloads of one namespace, by UID. Valid until the namespace's rules change."""

    rules: Rules
    offenders: dict[str, tuple[Seen, list[Breach]]]
    images: ImageExaminations
    since: float
    """When these rules came. An image that failed before that may pass by their keys."""
    is_outdated: bool = False

    def judge(self, uid: str, seen: Seen | None) -> list[Breach]:
        """Note how a workload is now, and return what it broke before and what it breaks now."""
        _, before = self.offenders.pop(uid, (None, []))
        now = self._breaches(seen) if seen else []
        if seen and now:
            self.offenders[uid] = seen, now
        return before + now

    def _breaches(self, seen: Seen) -> list[Breach]:
        """A workload that is older than a rule has not passed the webhook, so its images are examined now."""
        records = self.images.records
        known = records.known_in(seen.namespace)
        references = live_images(seen.kind, seen.workload, self.rules) if self.rules.examines_images else []
        for reference in references:
            for image, passes in open_questions(reference, self.rules, known):
                record = records.get(seen.namespace, image)
                if not passes and (record is None or record.checked_at < self.since):
                    self.images.ask(
                        ImageQuestion(
                            namespace=seen.namespace,
                            image=image,
                            pull_secrets=[*seen.pull_secrets],
                            service_account=seen.service_account,
                        )
                    )
        return live_breaches(seen.kind, seen.workload, self.rules, known)


class Violations:
    def __init__(self, cluster: Cluster, images: ImageExaminations, on_change: Callable[[str], None]) -> None:
        """`on_change` gets the name of a Policy whose violations may have changed."""
        self._on_change = on_change
        self._images = images
        images.in_use = self._images_in
        self._workloads: dict[str, dict[str, Seen]] = {}
        self._findings: dict[str, _Findings] = {}
        self._judging = asyncio.Lock()
        paths = (kind.path() for kind in POD_KINDS.values())
        self._informers = [Informer(cluster, path, Seen.of, on_change=self._changed) for path in paths]

    async def run(self, on_synced: Callable[[], None]) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers:
                tasks.create_task(informer.run())
            for informer in self._informers:
                await informer.synced.wait()
            on_synced()

    @property
    def synced(self) -> bool:
        return all(informer.synced.is_set() for informer in self._informers)

    @property
    def error(self) -> StatusError | None:
        return next((informer.error for informer in self._informers if informer.error), None)

    async def of(self, policy: str, namespaces: Iterable[tuple[str, Rules]]) -> list[Violation]:
        found: list[Violation] = []
        for namespace, rules in namespaces:
            if not rules.exempt:
                found += _listed(policy, await self._findings_in(namespace, rules))
        return sorted(found, key=lambda each: (each.namespace, each.kind, each.name))

    async def _findings_in(self, namespace: str, rules: Rules) -> _Findings:
        async with self._judging:
            findings = self._findings.get(namespace)
            if findings is None or findings.rules is not rules or findings.is_outdated:
                since = (
                    findings.since if findings and findings.rules.policies == rules.policies else time.time()
                )
                findings = self._findings[namespace] = _Findings(rules, {}, self._images, since)
                for count, uid in enumerate(list(self._workloads.get(namespace, ()))):
                    if count % _JUDGED_BETWEEN_PAUSES == 0:
                        await asyncio.sleep(0)
                    findings.judge(uid, self._workloads.get(namespace, {}).get(uid))
            return findings

    def _images_in(self, namespace: str, rules: Rules) -> list[str] | None:
        if not self.synced:
            return None
        workloads = self._workloads.get(namespace, {}).values()
        return [image for seen in workloads for image in live_images(seen.kind, seen.workload, rules)]

    def images_changed(self, namespace: str) -> None:
        if findings := self._findings.get(namespace):
            findings.is_outdated = True
            for policy in findings.rules.judging:
                self._on_change(policy.name)

    def forget(self, namespace: str) -> None:
        self._findings.pop(namespace, None)

    def _changed(self, old: Seen | None, new: Seen | None) -> None:
        if old:
            self._note(old.namespace, old.uid, None)
        if new:
            self._note(new.namespace, new.uid, new)

    def _note(self, namespace: str, uid: str, seen: Seen | None) -> None:
        workloads = self._workloads.setdefault(namespace, {})
        if seen:
            workloads[uid] = seen
        else:
            del workloads[uid]
        if not workloads:
            del self._workloads[namespace]
        if findings := self._findings.get(namespace):
            for policy in {breach.policy.name for breach in findings.judge(uid, seen)}:
                self._on_change(policy)


def _listed(policy: str, findings: _Findings) -> Iterable[Violation]:
    """One Policy's violations. One that a Pod inherits from its owner is listed only on the owner."""
    for seen, breaches in findings.offenders.values():
        _, inherited = findings.offenders.get(seen.owner_uid, (None, []))
        own, _ = split_by_age((each for each in breaches if each.policy.name == policy), inherited)
        if own:
            message = listed([str(breach) for breach in own], 3)
            yield Violation(kind=seen.kind, namespace=seen.namespace, name=seen.name, message=message)


def _is_over(body: Json, *, owned: bool) -> bool:
    """Whether the object is only history: it runs nothing and will not by itself."""
    match body["kind"]:
        case "Pod":
            return dig(body, "status", "phase") in ("Succeeded", "Failed")
        case "Job":
            conditions = dig(body, "status", "conditions") or ()
            holding = (each["type"] for each in conditions if each["status"] == "True")
            return not {"Complete", "Failed"}.isdisjoint(holding)
        case "ReplicaSet":
            return owned and dig(body, "spec", "replicas") == 0
    return False
