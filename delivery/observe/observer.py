"""Answers questions about the cluster from watches, and wakes the unit that a change concerns."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from forestay.api.model import Json
from forestay.api.names import MANAGED_LABEL, OWNER_ANNOTATION, SYSTEM_NAMESPACE
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable
from forestay.delivery.health.pods import Dependent, Dependents, dependents_in, pod_of_retried_pull
from forestay.delivery.health.seen import Seen
from forestay.delivery.model.desired import scale_target
from forestay.delivery.observe.status_habits import StatusHabits
from forestay.kube.client import Cluster
from forestay.kube.discovery import Resource
from forestay.kube.informer import Informer, Key
from forestay.kube.objects import ObjectRef, annotation, resource_version
from forestay.kube.watches import Watches

T = TypeVar("T")

_AUTOSCALERS = "/apis/autoscaling/v2/horizontalpodautoscalers"
_NAMESPACES = "/api/v1/namespaces"
_STORAGE_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
_FINISHED_KEPT = 10_000


class Observer:
    """The shared watches of one cluster. In each method, `user` is the owner mark of the unit that asks."""

    def __init__(self, cluster: Cluster, instance: str, wake: Callable[[str], None]) -> None:
        self.watches = Watches(cluster, wake)
        self.dependents = Dependents()
        self.status_habits = StatusHabits(cluster)
        self.health_turn = asyncio.Lock()
        """Health checks take turns, so that they never fill the workers that renders and admission need."""
        self._instance = instance
        self._managed = {"labelSelector": f"{MANAGED_LABEL}={instance}"}
        self._wake = wake
        self._marks: dict[str, str] = {}
        self._held_back: dict[str, set[str]] = {}
        self._finished: OrderedDict[str, Seen] = OrderedDict()

    async def objects(self, user: str, resource: Resource) -> Informer[Seen]:
        """Watch the objects of one kind that carry this installation's label.

        An object missing from the watch may still exist: it may have lost the label, or the watch may lag.
        """
        path = resource.collection()
        return await self.watches.follow(user, path, Seen.of, self._managed, self._object_changed)

    async def latest_version(self, user: str, resource: Resource, ref: ObjectRef) -> str | None:
        """The resourceVersion of one of our objects. From now on, any change of it wakes its owner.

        `objects` wakes only for what a `Seen` holds. The selector is spelt otherwise to get another watch.
        """
        params = {"labelSelector": f"{MANAGED_LABEL}=={self._instance}"}
        watch = await self.watches.follow(
            user, resource.collection(), _version, params, self._version_changed
        )
        found = watch.items.get((ref.namespace, ref.name))
        return found[1] if found else None

    def _version_changed(self, old: tuple[str, str] | None, new: tuple[str, str] | None) -> None:
        if new and new[0]:
            self._wake(new[0])

    @contextmanager
    def holding_back(self, user: str) -> Iterator[set[str]]:
        """Collect the UIDs of the unit's objects that change, instead of waking it for each.

        On exit the unit is woken once, unless the caller has emptied the set.
        """
        changed = self._held_back[user] = set()
        try:
            yield changed
        finally:
            self._held_back.pop(user, None)
            if changed:
                self._wake(user)

    def finished(self, uid: str) -> Seen | None:
        """How a Job or Pod ended, even if its TTL has removed it since."""
        return self._finished.get(uid)

    async def follow_pods(self, user: str, namespace: str) -> None:
        """Watch a namespace's Pods and ReplicaSets, which keeps `dependents` current."""
        for path, keep in dependents_in(namespace):
            informer = await self.watches.follow(user, path, keep, on_change=self._dependent_changed)
            current_items(informer, f"pods in {namespace}")

    async def retried_pulls(self, user: str, namespace: str) -> set[str]:
        """The UIDs of pods whose Events report a repeated failure to pull an image.

        Events may be lost, but a pod's own status can take a minute to show the retry.
        """
        path = f"/api/v1/namespaces/{namespace}/events"
        params = {"fieldSelector": "involvedObject.kind=Pod,reason=Failed"}
        events = await self.watches.follow(user, path, pod_of_retried_pull, params, lambda _, new: bool(new))
        return set(events.items.values())

    async def autoscaled(self, user: str) -> set[ObjectRef]:
        informer = await self.watches.follow(user, _AUTOSCALERS, scale_target)
        return set(current_items(informer, "autoscalers").values())

    async def namespaces(self, user: str) -> dict[str, dict[str, str]]:
        """The labels of each namespace, except terminating ones and Forestay's own."""
        informer = await self.watches.follow(user, _NAMESPACES, _labels_while_active)
        found = current_items(informer, "namespaces")
        return {name: labels for (_, name), labels in found.items() if labels and name != SYSTEM_NAMESPACE}

    async def binds_on_first_use(self, user: str, storage_class: str) -> bool:
        """Whether a StorageClass has `WaitForFirstConsumer` binding. False if the class is not known."""
        modes = await self.watches.follow(user, _STORAGE_CLASSES, lambda body: body.get("volumeBindingMode"))
        return modes.items.get(("", storage_class)) == "WaitForFirstConsumer"

    async def version_of(self, user: str, plural: str, namespace: str, name: str) -> str | None:
        """The resourceVersion of a Secret, ConfigMap or ServiceAccount that a spec names, if it exists."""
        path, params = f"/api/v1/namespaces/{namespace}/{plural}", {"fieldSelector": f"metadata.name={name}"}
        informer = await self.watches.follow(user, path, resource_version, params)
        return current_items(informer, f"{plural} in {namespace}").get((namespace, name))

    def _object_changed(self, old: Seen | None, new: Seen | None) -> None:
        if old:
            self._marks.pop(old.uid, None)
        if new and new.mark:
            self._marks[new.uid] = new.mark
        if new and new.finished and new.uid not in self._finished:
            self._finished[new.uid] = new
            if len(self._finished) > _FINISHED_KEPT:
                self._finished.popitem(last=False)
        for mark, uid in {seen.mark: seen.uid for seen in (old, new) if seen and seen.mark}.items():
            if mark in self._held_back:
                self._held_back[mark].add(uid)
            else:
                self._wake(mark)

    def _dependent_changed(self, old: Dependent | None, new: Dependent | None) -> None:
        self.dependents.replace(old, new)
        for uid in {uid for each in (old, new) if each for uid in self.dependents.lineage(each)}:
            if mark := self._marks.get(uid):
                self._wake(mark)


def _version(body: Json) -> tuple[str, str]:
    return annotation(body, OWNER_ANNOTATION) or "", body["metadata"]["resourceVersion"]


def _labels_while_active(namespace: Json) -> dict[str, str]:
    """A namespace's labels, or none if it is terminating. An active one always has its name label."""
    metadata = namespace["metadata"]
    return {} if "deletionTimestamp" in metadata else metadata.get("labels") or {}


def current_items(informer: Informer[T], what: str) -> dict[Key, T]:
    """The watch's items. Raises if they may be out of date."""
    if not informer.is_current:
        raise Retryable(Reason.CLUSTER_UNAVAILABLE, f"cannot watch {what}: {informer.error or 'no answer'}")
    return informer.items
