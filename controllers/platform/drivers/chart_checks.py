"""What can be known of a chart module's next state before anything is drained.

The Policies judge it only by the rules that do not depend on what the cluster holds. The child Application
judges its own render in full.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from forestay.admission.policy.grants import Claim
from forestay.admission.policy.known_images import KnownImages
from forestay.admission.policy.render import check_restrictions
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.signed_sources import check_origins
from forestay.api.application import ApplicationSpec
from forestay.api.content import ChartVersion, Manifest, Release
from forestay.api.platform_update import Change
from forestay.api.reasons import Reason
from forestay.controllers.platform.drivers.lost_settings import require_settings_kept
from forestay.controllers.platform.drivers.trial_renders import TrialRenders
from forestay.controllers.platform.runtime.records import ReleaseRecords
from forestay.controllers.platform.runtime.session import Session
from forestay.delivery.failures import Failure, Stalled
from forestay.delivery.masking import mask
from forestay.delivery.model.module_advice import for_module
from forestay.kube.objects import ObjectRef
from forestay.kube.pacing import sized
from forestay.kube.pod_specs import pod_kind


async def check_chart(session: Session, records: ReleaseRecords, change: Change) -> None:
    """Raise what stands against `change.after`. Recorded manifests are judged as they are, with no render."""
    before, after = change.before, change.after
    assert after
    ran = await records.manifests(before.manifests) if before and before.manifests else None
    running = ran.content.releases if ran else []
    spec = ApplicationSpec.model_validate(after.application)
    if after.manifests:
        recorded = await records.manifests(after.manifests)
        await _require_permitted(session, change, spec, recorded.content.releases, running)
        return
    renders = await TrialRenders.of(session, change.workload, spec, running)
    namespaces = {session.namespace, spec.destination.namespace or session.namespace}
    if any([_restricts(await session.rules_for(each)) for each in namespaces]):
        await _require_permitted(session, change, spec, await _rendered(change, renders, running), running)
    if before and ran:
        old_spec = ApplicationSpec.model_validate(before.application)
        earlier = await TrialRenders.of(session, change.workload, old_spec, running, ran.source_revision)
        await require_settings_kept(change, earlier, renders)


async def _rendered(change: Change, renders: TrialRenders, running: Sequence[Release]) -> list[Release]:
    """A failure gives no releases, since the chart may need `lookup` or CRDs that are yet to come."""
    try:
        return await renders.render(known=running)
    except Failure as error:
        if error.reason is Reason.NOT_ALLOWED:
            raise Stalled(
                error.reason, f"{change.title}: {for_module(error.message, error.reason)}"
            ) from None
        return []


async def _require_permitted(
    session: Session,
    change: Change,
    spec: ApplicationSpec,
    releases: Sequence[Release],
    running: Sequence[Release],
) -> None:
    """Violations that are already in `running` are tolerated."""
    home = session.namespace
    claim = Claim(home, spec.destination.namespace or home, spec.allow, spec.destination.cluster or "")
    objects = [*_placed(releases, claim.destination)]
    before = {ObjectRef.of(each.body): each.body for each in _placed(running, claim.destination)}
    namespaces = {home, claim.destination, *(ObjectRef.of(each.body).namespace for each in objects)} - {""}
    rules = {each: await session.rules_for(each) for each in namespaces}
    charts, charts_before = _charts(releases), _charts(running)
    check = partial(
        check_restrictions,
        claim,
        objects,
        charts,
        rules.__getitem__,
        before,
        charts_before,
        known=KnownImages.in_releases(releases),
    )
    if not (verdict := check_origins(releases, rules[home]) + await sized(len(objects), check)).allowed:
        secrets = [text for release in releases for text in release.secret_strings]
        message = for_module(mask(verdict.message, secrets), Reason.NOT_ALLOWED)
        raise Stalled(Reason.NOT_ALLOWED, f"{change.title}: {message}")


def _restricts(rules: Rules) -> bool:
    enforced = (each for each in rules.policies if each.enforced)
    return any(
        each.judges_workloads or each.chart_pins or each.sources is not None or each.source_signers
        for each in enforced
    )


def _placed(releases: Sequence[Release], destination: str) -> Iterator[Manifest]:
    """The objects that have images or host paths, each in its namespace."""
    for release in releases:
        for manifest in (*release.objects, *release.hooks):
            body, metadata = manifest.body, manifest.body["metadata"]
            if pod_kind(body):
                namespace = str(metadata.get("namespace") or destination)
            elif (body["apiVersion"], body["kind"]) == ("v1", "PersistentVolume"):
                namespace = ""
            else:
                continue
            yield Manifest(file=manifest.file, body=body | {"metadata": metadata | {"namespace": namespace}})


def _charts(releases: Sequence[Release]) -> list[ChartVersion]:
    return [chart for release in releases for chart in release.charts]
