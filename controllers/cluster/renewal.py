"""Renew each Cluster's token, by asking that cluster for another of the same ServiceAccount.

A new token does not revoke the old one. It is tried, then stored in one write, and only then used. So
after a crash at any point, the stored token still works.
"""

import logging
import time
from base64 import b64encode
from typing import Literal, NamedTuple
from urllib.parse import quote

from forestay.api.acting import housekeeping
from forestay.api.cluster import TokenStatus
from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.api.names import ADMIN_NAMESPACE, FIELD_MANAGER, GROUP
from forestay.delivery.clusters.client import RemoteCluster
from forestay.delivery.clusters.link import probe
from forestay.delivery.clusters.pool import SECRETS
from forestay.delivery.clusters.tokens import TOKEN_KEY, Claims, ExpiringToken, token_in
from forestay.delivery.failures import Failure
from forestay.kube.client import Cluster
from forestay.kube.objects import dig

log = logging.getLogger(__name__)

RENEWED_LABEL = f"{GROUP}/renewed-token"

_RENEW_AFTER = 1 / 3  # which leaves most of a token's life for an outage of either cluster
_URGENT_AFTER = 2 / 3
_SHORTEST_LIFE_SECONDS = 600  # Kubernetes refuses to issue a shorter one
_RETRY_SECONDS = 20
_LONGEST_WAIT_SECONDS = 3600  # a timer does not follow the clock through a suspension or a correction
_KEEP_EXPIRED_SECONDS = 24 * 3600  # the other cluster's clock decides when a token stops working


class Renewal(NamedTuple):
    status: TokenStatus | None = None
    is_urgent: bool = False
    """It cannot be renewed, and is near its end."""
    again_in: float | None = None
    is_off: bool = False


class _NotRenewed(Exception):
    """Its message says why, and what to do."""


class Renewer:
    def __init__(self, home: Cluster) -> None:
        self._home = home
        self._just_renewed: dict[str, float] = {}
        """By the successor's Secret. A wrong clock makes every token look due, and must not cause a flood."""

    async def keep_fresh(self, name: str, cluster: RemoteCluster, token: ExpiringToken) -> Renewal:
        """The kubeconfig's own token is renewed at once, so that missing rights show on the first day."""
        claims, now = token.claims, time.monotonic()
        self._just_renewed = {key: at for key, at in self._just_renewed.items() if now - at < _RETRY_SECONDS}
        due_in = claims.after(_RENEW_AFTER) - time.time() if token.is_successor else 0
        if due_in <= 0 and token.secret not in self._just_renewed:
            try:
                with housekeeping():  # a token must not run out while a restore waits to be resumed
                    await self._store(name, token.secret, await _successor(cluster, token.original))
            except _NotRenewed as error:
                is_urgent = time.time() > claims.after(_URGENT_AFTER)
                return Renewal(status_of(token, "Failing", str(error)), is_urgent, _RETRY_SECONDS)
            self._just_renewed[token.secret] = time.monotonic()
            log.info("the token of the Cluster %s was renewed", name)
        again_in = min(max(due_in, _RETRY_SECONDS), _LONGEST_WAIT_SECONDS)
        return Renewal(status_of(token, "Automatic"), again_in=again_in)

    async def remove_expired(self) -> None:
        """A token stays while it works, even unused: its Cluster or Secret may be about to come back."""
        async for secret in self._home.items(SECRETS, {"labelSelector": RENEWED_LABEL}):
            claims, metadata = Claims.of(token_in(secret.get("data")) or ""), secret["metadata"]
            if claims and time.time() > claims.expires + _KEEP_EXPIRED_SECONDS:
                with housekeeping():
                    path = f"{SECRETS}/{metadata['name']}"
                    await self._home.delete(path, metadata["uid"], metadata["resourceVersion"])

    async def discard(self, secret: str) -> None:
        """Delete a successor that is no longer wanted. A failure is left for the next pass."""
        try:
            if found := await self._home.find(path := f"{SECRETS}/{secret}"):
                await self._home.delete(path, found["metadata"]["uid"])
        except StatusError as error:
            log.warning("cannot delete the Secret %s/%s: HTTP %s", ADMIN_NAMESPACE, secret, error.code)

    async def _store(self, cluster: str, secret: str, token: str) -> None:
        metadata = {
            "name": secret,
            "namespace": ADMIN_NAMESPACE,
            "labels": {RENEWED_LABEL: "true"},
            "annotations": {f"{GROUP}/cluster": cluster},
        }
        data = {TOKEN_KEY: b64encode(token.encode()).decode()}
        body = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
        try:
            await self._home.apply(f"{SECRETS}/{secret}", body, FIELD_MANAGER)
        except StatusError as error:  # a webhook's refusal may quote the Secret
            raise _NotRenewed(
                f"Forestay's own cluster answers HTTP {error.code} to a write of the Secret "
                f"{ADMIN_NAMESPACE}/{secret}; check the Role forestay-controllers there, and admission rules"
            ) from None


def status_of(
    token: ExpiringToken, renewal: Literal["Automatic", "Failing", "Off"], error: str | None = None
) -> TokenStatus:
    secret = token.secret if token.is_successor else None
    return TokenStatus(expires_at=token.claims.expires_at, renewal=renewal, secret=secret, error=error)


async def _successor(cluster: RemoteCluster, original: Claims) -> str:
    """A token that is known to work."""
    if original.account is None:
        raise _NotRenewed("it is not a ServiceAccount's token; use one, as `forestay cluster add` does")
    namespace, name = (quote(part, safe="") for part in original.account)
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
    try:
        token = dig(await cluster.request("POST", path, {"spec": _like(original)}), "status", "token")
    except StatusError as error:
        if error.code == 403:
            raise _NotRenewed(
                f"the ServiceAccount {namespace}/{name} may not ask for a token of its own; in that cluster, "
                f"let it create serviceaccounts/token with the resource name {name}"
            ) from None
        raise _NotRenewed(f"the request for a token failed with HTTP {error.code}") from None
    if not (isinstance(token, str) and token.isascii() and token.isprintable() and Claims.of(token)):
        raise _NotRenewed("the cluster's answer holds no token")
    trial = RemoteCluster(cluster.config, lambda: None, cluster.room.limits)
    try:
        trial.use_token(token)
        await probe(trial)
    except Failure as failure:
        raise _NotRenewed(f"a new token was tried, and {failure.message}") from None
    finally:
        await trial.close()
    return token


def _like(original: Claims) -> Json:
    """Ask for no more than the original had: its life, its audiences, and the object that revokes it."""
    life = max(round(original.expires - original.issued), _SHORTEST_LIFE_SECONDS)
    spec: Json = {"expirationSeconds": life, "audiences": list(original.audiences)}
    if original.bound_to:
        kind, name, uid = original.bound_to
        spec["boundObjectRef"] = {"apiVersion": "v1", "kind": kind, "name": name, "uid": uid}
    return spec
