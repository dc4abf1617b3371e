"""The Policies' say on the images of a module that is a workload. They get what those of a render get."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial

from forestay.admission.policy.endpoints import Endpoints
from forestay.admission.policy.judgement import judge
from forestay.admission.policy.known_images import KnownImages
from forestay.admission.policy.restrictions import Breach, Workload
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.signed_images import all_breaches
from forestay.admission.policy.verdict import Verdict
from forestay.admission.webhooks.image_records import question_for
from forestay.api.model import Json
from forestay.api.platform_update import Change, ModuleState
from forestay.api.reasons import Reason
from forestay.api.signatures import ImageCheck
from forestay.controllers.platform.runtime.session import Session
from forestay.controllers.platform.runtime.sites import workloads_path
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.render.image_checks import ImageChecker, ImageOrder, ImageUse
from forestay.delivery.sources.oci.images import find_in


def image_order(session: Session, registry_auth: str | None = None) -> ImageOrder:
    async def rules_for(namespaces: Collection[str], _: Iterable[Json]) -> Mapping[str, Rules]:
        return {name: await session.rules_for(name) for name in namespaces}

    async def read(namespace: str, kind: str, name: str) -> Json | None:
        is_granted = await session.site.may_write_in(namespace)
        return await find_in(session.site.cluster, namespace, kind, name) if is_granted else None

    return ImageOrder(rules_for, read, registry_auth)


async def settle_images(session: Session, change: Change) -> KnownImages:
    """Give `change.after` its digests, and raise unless the Policies permit it. Returns what was learnt."""
    home, rules, after = session.namespace, session.rules, change.after
    checks: list[ImageCheck] = []
    if rules.examines_images and after and after.images and change.before:
        body = await session.site.cluster.find(f"{workloads_path(change.kind, home)}/{change.workload}")
        pulls = question_for(home, body or {})
        use = partial(
            ImageUse,
            namespace=home,
            pull_secrets=tuple(pulls.pull_secrets),
            service_account=pulls.service_account,
        )
        sources = session.services.renderer.sources
        checker = ImageChecker(sources, Endpoints.of(home, rules), image_order(session), {home: rules}, home)
        fixed = {}
        for name, image in after.images.items():
            fixed[name], made = await checker.check(use(image))
            checks += made
        after.images, after.image = fixed, fixed.get(change.container or "", after.image)
        failed = next((each for each in checks if each.failure == Reason.SOURCE_UNREACHABLE.value), None)
        if failed and not judge_images(session, change, after, change.before, KnownImages(checks)).allowed:
            raise Retryable(Reason.SOURCE_UNREACHABLE, f"{change.title}: {failed.cause}")
        for image in (change.before.images or {}).values():  # to tell whether there is a way back
            with suppress(Retryable):
                checks += (await checker.check(use(image, can_be_fixed=False)))[1]
    known = KnownImages(checks)
    if not (verdict := judge_images(session, change, after, change.before, known)).allowed:
        raise Stalled(Reason.NOT_ALLOWED, verdict.message)
    return known


def judge_images(
    session: Session,
    change: Change,
    coming: ModuleState | None,
    going: ModuleState | None,
    known: KnownImages,
) -> Verdict:
    def breaches_of(state: ModuleState | None) -> list[Breach]:
        images = ((state and state.images) or {}).items()
        workload = Workload(tuple((f"container {name}", image) for name, image in images))
        return all_breaches(workload, session.rules, known, session.rules.rewrite)

    return judge(change.title, breaches_of(coming), breaches_of(going))
