"""The verdict on one write of a workload."""

from forestay.admission.policy.fields import Fields
from forestay.admission.policy.judgement import judge
from forestay.admission.policy.known_images import KnownImages
from forestay.admission.policy.restrictions import Breach, Workload
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.signed_images import all_breaches
from forestay.admission.policy.verdict import Verdict
from forestay.admission.webhooks.image_records import ImageRecords
from forestay.admission.webhooks.owners import live_owner
from forestay.admission.webhooks.review import Review
from forestay.api.errors import bad_request
from forestay.api.model import Json
from forestay.kube.client import Cluster
from forestay.kube.pod_specs import pod_kind


def live_images(kind: str, workload: Workload, rules: Rules) -> list[str]:
    return [image if kind == "Pod" else rules.rewrite(image) for _, image in workload.images]


def live_breaches(kind: str, workload: Workload, rules: Rules, known: KnownImages) -> list[Breach]:
    """A Pod in the cluster is past the mutating webhook, and a template's Pods still have it before them."""
    if kind == "Pod":
        return all_breaches(workload, rules, known, is_final=True)
    return all_breaches(workload, rules, known, pods_get=rules.rewrite)


async def judge_write(review: Review, rules: Rules, cluster: Cluster, records: ImageRecords) -> Verdict:
    if not (kind := pod_kind(review.object)):
        raise bad_request("request.object must be a Pod or a built-in kind with a pod template")
    body = Fields(review.object)
    workload = Workload.of(body)
    if body.malformed:
        listed = "; ".join(f"{field} {problem}" for field, problem in body.malformed.items())
        raise bad_request(f"request.object is malformed: {listed}")
    images = live_images(kind.kind, workload, rules) if rules.examines_images else []
    if images and review.old_object:  # a new label, or the removal of a finalizer, waits for no registry
        before = live_images(kind.kind, Workload.of(Fields(review.old_object)), rules)
        is_a_rollout = kind.kind != "Pod" and _template(review.old_object) != _template(review.object)
        images = images if is_a_rollout else [each for each in images if each not in before]
    known = await records.learn(review.namespace, review.object, images, rules)
    if not (now := live_breaches(kind.kind, workload, rules, known)):
        return Verdict()
    who = f"{kind.kind} {review.namespace}/{body.text('metadata.name') or body.text('metadata.generateName')}"
    if review.old_object:
        return judge(who, now, _breaches_of(review.old_object, rules, known))
    enforced = any(breach.policy.enforced for breach in now)
    owner = await live_owner(review, cluster) if enforced else None
    return judge(who, now, _breaches_of(owner or {}, rules, known), new_pod=kind.kind == "Pod")


def _template(body: Json) -> list[Json]:
    return [pod.value for pod in Fields(body).pods()]


def _breaches_of(body: Json, rules: Rules, known: KnownImages) -> list[Breach]:
    fields = Fields(body)
    return live_breaches(fields.text("kind"), Workload.of(fields), rules, known)
