"""A module that is a Deployment, StatefulSet or DaemonSet: the Platform sets its images."""

import time

from forestay.api.events import EventType
from forestay.api.model import Json
from forestay.api.platform import PLATFORM_FIELD_MANAGER
from forestay.api.platform_update import Change, ModuleState
from forestay.api.reasons import Reason
from forestay.controllers.platform.drivers.module_images import judge_images, settle_images
from forestay.controllers.platform.model import recovery_template
from forestay.controllers.platform.model.installed import tag_of
from forestay.controllers.platform.runtime.session import Session
from forestay.controllers.platform.runtime.sites import workloads_path
from forestay.delivery.failures import Stalled
from forestay.delivery.health.seen import Seen
from forestay.kube.client import Cluster
from forestay.kube.objects import dig

_STRATEGIC_MERGE = "application/strategic-merge-patch+json"
_CONTAINER_FIELDS = ("containers", "initContainers")


class WorkloadDriver:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def check(self, change: Change) -> None:
        assert change.before and change.after
        body = await self._read(change)
        if why := _never_rolls(body):
            raise Stalled(Reason.INVALID_SPEC, f"{change.title} would not replace its pods: {why}")
        _note_images(change, change.before, body)
        known = await settle_images(self._session, change)
        if not (way_back := judge_images(self._session, change, change.before, change.after, known)).allowed:
            message = f"If {change.name} fails, a Policy will keep it from being restored: {way_back.message}"
            self._session.status.announce(EventType.NO_WAY_BACK, message, warning=True)
        # The cluster's own admission has a say too, and may rewrite the image.
        admitted = await self._write(change, change.after, body, dry_run=True)
        for name, image in _images_in(change, change.after, admitted).items():
            if tag_of(image) != tag_of(asked := (change.after.images or {})[name]):
                raise Stalled(
                    Reason.NOT_ALLOWED, f"{change.title}: an admission webhook turns {asked} into {image}"
                )
        _note_images(change, change.after, admitted)

    async def apply(self, change: Change) -> None:
        await self._converge(change, change.after)

    async def restore(self, change: Change) -> None:
        await self._converge(change, change.before)

    async def instability(self, change: Change) -> str | None:
        session, after = self._session, change.after
        assert session.status.update and after
        body = await self._read(change)
        seen, after.proved = Seen.of(body), bool(after.proved)
        trouble = await self._trouble(seen)
        if not trouble and seen.replicas and seen.replicas[0] == 0:
            return None  # there is no pod to wait for, and none that proves anything
        pods = await session.site.pods(session.namespace)
        stable_for = session.memory.stability.proof(seen, pods, time.monotonic())
        if stable_for is None:
            return trouble or f"{change.title} has pods that are not Ready yet"
        if (left := session.status.update.window_seconds - stable_for) <= 0:
            main = body["spec"]["template"]["spec"]["containers"]
            after.proved |= any(each["name"] == change.container for each in main)
            return None
        session.again_in(left)
        count = sum(pod.restarts for pod in pods.current_pods(seen))
        return f"{change.title} is in its stability window" + (f", after {count} restarts" if count else "")

    async def unreadiness(self, change: Change) -> str | None:
        return await self._trouble(Seen.of(await self._read(change)))

    async def _trouble(self, seen: Seen) -> str | None:
        site = self._session.site
        pods = await site.pods(seen.ref.namespace)
        if seen.ref.kind == "StatefulSet" and seen.template:
            # A StatefulSet never replaces an unready pod of the previous revision by itself.
            for pod in pods.of(seen.uid):
                if pod.template != seen.template and not pod.ready:
                    await site.delete_pod(seen.ref.namespace, pod)
        health = pods.health(seen)
        if health.state == "Healthy":
            return None
        count = sum(pod.restarts for pod in pods.current_pods(seen))
        restarted = f", after {count} restarts" if count else ""
        return f"{seen.ref.kind} {seen.ref.name}: {health.message}{restarted}"

    async def _converge(self, change: Change, state: ModuleState | None) -> None:
        assert state
        body = await self._read(change)
        container = container_of(body, change)
        differs = _sets_recovery(change) and recovery_template.settings_in(container) != state.recovery
        if differs or _images_in(change, state, body) != state.images:
            self._session.memory.stability.reset(Seen.of(body).ref)
            if _images_in(change, state, await self._write(change, state, body)) != state.images:
                raise Stalled(Reason.NOT_ALLOWED, f"{change.title}: an admission webhook changed its image")

    async def _write(self, change: Change, state: ModuleState, body: Json, *, dry_run: bool = False) -> Json:
        images, live = state.images or {}, body["spec"]["template"]["spec"]
        pod: dict[str, list[Json]] = {
            field: [
                {"name": each["name"], "image": images[each["name"]]}
                for each in live.get(field) or ()
                if each["name"] in images
            ]
            for field in _CONTAINER_FIELDS
        }
        if _sets_recovery(change):
            lead = next(each for each in pod["containers"] if each["name"] == change.container)
            lead["env"] = recovery_template.environment_patch(state.recovery)
            pod["initContainers"] += recovery_template.init_container_patch(
                body, container_of(body, change), state.recovery
            )
        elif recovery_template.has_data_owner(body) and recovery_template.settings_in(
            container_of(body, change)
        ):
            pod["initContainers"] += [{"name": recovery_template.DATA_OWNER_CONTAINER, "image": state.image}]
        pod = {field: containers for field, containers in pod.items() if containers}
        return await (await self._writer()).request(
            "PATCH",
            self._path(change),
            {"spec": {"template": {"spec": pod}} | self._rollout_settings(body)},
            params={"fieldManager": PLATFORM_FIELD_MANAGER} | ({"dryRun": "All"} if dry_run else {}),
            content_type=_STRATEGIC_MERGE,
        )

    async def _writer(self) -> Cluster:
        return await self._session.site.deployer(self._session.namespace)

    def _rollout_settings(self, body: Json) -> Json:
        """Fields of the workload's spec to set along with the image."""
        return {}

    async def _read(self, change: Change) -> Json:
        """Read the workload from the API server, since the watch may not show our own write yet."""
        body = await self._session.site.cluster.find(self._path(change))
        if body is None or "deletionTimestamp" in body["metadata"]:
            raise Stalled(Reason.REFERENCE_NOT_FOUND, f"{change.title} has been deleted")
        return body

    def _path(self, change: Change) -> str:
        return f"{workloads_path(change.kind, self._session.namespace)}/{change.workload}"


def _sets_recovery(change: Change) -> bool:
    return bool(change.before and change.after and change.before.recovery != change.after.recovery)


def container_of(body: Json, change: Change, name: str | None = None) -> Json:
    pod, name = body["spec"]["template"]["spec"], name or change.container
    containers: list[Json] = [each for field in _CONTAINER_FIELDS for each in pod.get(field) or ()]
    if found := next((each for each in containers if each["name"] == name), None):
        return found
    raise Stalled(Reason.REFERENCE_NOT_FOUND, f"{change.title} no longer has the container {name}")


def _images_in(change: Change, state: ModuleState, body: Json) -> dict[str, str]:
    return {name: container_of(body, change, name)["image"] for name in state.images or ()}


def _note_images(change: Change, state: ModuleState, body: Json) -> None:
    state.images, state.image = _images_in(change, state, body), container_of(body, change)["image"]


def _never_rolls(body: Json) -> str | None:
    """Why a new image would not replace the pods, so that old pods would pass the stability check."""
    strategy = body["spec"].get("updateStrategy")
    if body["spec"].get("paused"):
        return "it is paused, and whoever installs it has to resume it"
    if dig(strategy, "type") == "OnDelete":
        return "its updateStrategy is OnDelete, and whoever installs it has to set RollingUpdate"
    if dig(strategy, "rollingUpdate", "partition"):
        return "its updateStrategy has a partition, and whoever installs it has to set that to 0"
    return None
