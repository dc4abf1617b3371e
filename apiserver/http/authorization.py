"""Ask the cluster what a user may do, and remember its answer for a moment."""

import asyncio
import time
from typing import NamedTuple

import orjson

from forestay.admission.request import User
from forestay.api.errors import StatusError, forbidden, unavailable
from forestay.api.model import Json
from forestay.api.names import GROUP, VERSION
from forestay.apiserver.http.target import Target
from forestay.apiserver.objects.failures import details
from forestay.kube.client import Cluster

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_REMEMBER_SECONDS = 10
_REVIEW_SECONDS = 10
_MOST_REMEMBERED = 8192
_LONGEST_REMEMBERED_BYTES = 10_000


class _Review(NamedTuple):
    expiry: float
    status: asyncio.Task[Json | StatusError]


class Authorizer:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._reviews: dict[tuple[User, bytes], _Review] = {}

    async def check(self, user: User, target: Target) -> None:
        """Raises 403 for a refusal, and 503 when the cluster gives no verdict."""
        if "system:masters" in user.groups:
            return
        status = await self._status(user, _attributes(target))
        if status.get("allowed") is not True:
            raise _refusal(user, target, status.get("reason", ""))

    async def _status(self, user: User, attributes: Json) -> Json:
        key = user, orjson.dumps(attributes)
        review = self._reviews.get(key)
        if review is None or review.expiry <= time.monotonic():
            # Equal requests share one review, even while it is under way.
            task = asyncio.create_task(self._ask(user, attributes))
            review = _Review(time.monotonic() + _REMEMBER_SECONDS, task)
            if len(key[1]) <= _LONGEST_REMEMBERED_BYTES:
                self._remember(key, review)
        status = await asyncio.shield(review.status)
        if isinstance(status, StatusError):
            self._reviews.pop(key, None)
            raise unavailable(f"Forestay could not ask the cluster whether this is allowed: {status}")
        return status

    def _remember(self, key: tuple[User, bytes], review: _Review) -> None:
        self._reviews.pop(key, None)
        if len(self._reviews) >= _MOST_REMEMBERED:
            del self._reviews[next(iter(self._reviews))]
        self._reviews[key] = review

    async def _ask(self, user: User, attributes: Json) -> Json | StatusError:
        subject = user.to_user_info()
        subject["user"] = subject.pop("username")
        body = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}
        try:
            async with asyncio.timeout(_REVIEW_SECONDS):
                answer = await self._cluster.request("POST", _REVIEWS, body | {"spec": subject | attributes})
        except StatusError as error:
            return error
        except TimeoutError:
            return unavailable(f"no answer within {_REVIEW_SECONDS} s")
        status: Json = answer.get("status") or {}
        return status


def _attributes(target: Target) -> Json:
    if not target.resource:
        return {"nonResourceAttributes": {"verb": target.verb, "path": target.path}}
    attributes: Json = {
        "verb": target.verb,
        "group": GROUP,
        "version": VERSION,
        "resource": target.resource,
        "subresource": target.subresource,
        "namespace": target.namespace,
        "name": target.selected_name,
    }
    if target.verb in ("list", "watch", "deletecollection"):
        for selector in ("fieldSelector", "labelSelector"):
            if text := target.query.get(selector):
                attributes[selector] = {"rawSelector": text}
    return {"resourceAttributes": attributes}


def _refusal(user: User, target: Target, reason: str) -> StatusError:
    cannot = f'User "{user.name}" cannot {target.verb}'
    because = f": {reason}" if reason else ""
    if not target.resource:
        return forbidden(f'forbidden: {cannot} path "{target.path}"{because}')
    name = target.selected_name
    subject = f"{target.resource}.{GROUP}" + (f' "{name}"' if name else "")
    resource = f"{target.resource}/{target.subresource}".rstrip("/")
    scope = f'in the namespace "{target.namespace}"' if target.namespace else "at the cluster scope"
    return forbidden(
        f'{subject} is forbidden: {cannot} resource "{resource}" in API group "{GROUP}" {scope}{because}',
        details(target.resource, name),
    )
