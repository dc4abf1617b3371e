"""Keep one authority and the certificates that it signs."""

import logging
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from forestay.api.names import SERVICE, SYSTEM_NAMESPACE
from forestay.install.pki import Authority, Identity, expiry
from forestay.install.setup.own_secrets import Secret
from forestay.install.setup.rotation import Subject, Trust, next_trust, renewal_reason
from forestay.install.setup.verifiers import tell_etcd, tell_kube_apiserver
from forestay.kube.client import Cluster

log = logging.getLogger(__name__)

ETCD_SERVER = "forestay-etcd-server"

_LOCAL = ("localhost", "127.0.0.1")  # for a port-forward
_SERVICE = f"{SERVICE}.{SYSTEM_NAMESPACE}.svc"
_MEMBERS = tuple(f"forestay-etcd-{number}.{SYSTEM_NAMESPACE}.svc" for number in range(3))


class Domain(NamedTuple):
    authority: str
    """The name of its Secret."""
    subjects: tuple[Subject, ...]
    tell: Callable[[Cluster, bytes, bool], Awaitable[str | None]]

    @property
    def secrets(self) -> list[str]:
        return [self.authority, *(subject.secret for subject in self.subjects)]


SERVING = Domain(
    "forestay-serving-authority",
    (Subject("forestay-serving", _SERVICE, (_SERVICE, *_LOCAL)),),
    tell_kube_apiserver,
)
ETCD = Domain(
    "forestay-etcd-authority",
    (
        Subject(ETCD_SERVER, "forestay-etcd", (*_MEMBERS, *_LOCAL)),
        Subject("forestay-etcd-client", "forestay"),
    ),
    tell_etcd,
)


@dataclass(frozen=True)
class Times:
    lifetime: timedelta
    authority_lifetime: timedelta
    settle: timedelta


class Incomplete(Exception):
    """A Secret that only the user can supply is missing."""


class Certificates:
    def __init__(
        self, cluster: Cluster, domain: Domain, times: Times, is_supplied: bool, unused: Collection[str] = ()
    ) -> None:
        """`unused` names the Secrets that nothing mounts."""
        self.expiries: dict[str, datetime] = {}
        """By Secret."""
        self._cluster = cluster
        self._domain = domain
        self._times = times
        self._is_supplied = is_supplied
        self._unused = unused
        self._in_place: tuple[Trust, float] | None = None
        """What everyone has been told, and since when. A restart begins the wait again."""
        self._awaited: str | None = None

    async def keep(self) -> bool:
        """One pass. Returns whether an authority is being replaced."""
        cluster, domain = self._cluster, self._domain
        # These are read first, so that a pass which read an older authority than another's cannot write.
        held = [await Secret.read(cluster, subject.secret) for subject in domain.subjects]
        if self._is_supplied or any(secret.is_supplied for secret in held):
            await self._pass_on(held)
            self._require_the_rest(held)
            return False
        trust = await self._keep_authority(held)
        for subject, secret in zip(domain.subjects, held, strict=True):
            await self._keep_certificate(subject, secret, trust)
        awaited = await domain.tell(cluster, trust.bundle, trust.is_changing)
        if trust.is_changing and awaited and awaited != self._awaited:
            log.info("the next step for %s waits for %s", domain.authority, awaited)
        self._awaited = awaited
        if awaited:
            self._in_place = None
        elif not self._in_place or self._in_place[0] != trust:
            self._in_place = trust, time.monotonic()
        return trust.is_changing

    async def _pass_on(self, held: list[Secret]) -> None:
        """The user's Secrets are never written."""
        for secret in held:
            try:
                self.expiries[secret.name] = expiry(secret["tls.crt"])
            except ValueError:
                self.expiries.pop(secret.name, None)
        if self._domain is SERVING and (bundle := held[0]["ca.crt"]):
            await tell_kube_apiserver(self._cluster, bundle, False)

    def _require_the_rest(self, held: list[Secret]) -> None:
        """Nothing can be issued to match a Secret of the user's, since its authority's key is theirs."""
        supplied = [each.name for each in held if each.is_supplied]
        missing = [each.name for each in held if not each.live and each.name not in self._unused]
        if missing and not supplied:
            raise Incomplete(
                f"the Secret {', '.join(missing)} is missing, and is yours to supply; "
                f"create it in {SYSTEM_NAMESPACE}"
            )
        if missing:
            raise Incomplete(
                f"the Secret {', '.join(missing)} is missing, and is not made because you supplied "
                f"{', '.join(supplied)}; create it in {SYSTEM_NAMESPACE}, signed by the same authority"
            )

    async def _keep_authority(self, held: list[Secret]) -> Trust:
        name, now = self._domain.authority, datetime.now(UTC)
        secret = await Secret.read(self._cluster, name)
        # If the authority's Secret is lost, what it signed stays trusted while a new one is brought in.
        old = _unpack(secret) if secret.live else Trust(outgoing=max(each["ca.crt"] for each in held))
        in_place, since = self._in_place or (None, 0.0)
        is_settled = in_place == old and time.monotonic() - since >= self._times.settle.total_seconds()
        if not old.signer and any(renewal_reason(_identity(each), None, now) for each in held):
            is_settled = True  # nothing works until there is a signer
        lifetime, is_asked = self._times.authority_lifetime, secret.asks_for_rotation
        new = next_trust(old, name, lifetime, now, is_settled=is_settled, is_asked=is_asked)
        if new != old:
            await secret.write(self._cluster, _pack(new), rotated=new.incoming is not None)
            log.info("%s is now at the step %s", name, new.step)
        if new.signer:
            self.expiries[name] = expiry(new.signer.certificate)
        return new

    async def _keep_certificate(self, subject: Subject, secret: Secret, trust: Trust) -> None:
        identity = _identity(secret)
        reason = renewal_reason(identity, trust.signer, datetime.now(UTC))
        reason = reason or ("that was asked for" if secret.asks_for_rotation else None)
        if reason and trust.signer:
            identity = trust.signer.issue(subject.name, hosts=subject.hosts, lifetime=self._times.lifetime)
        elif reason or not identity:
            return
        data = {"tls.crt": identity.certificate, "tls.key": identity.key, "ca.crt": trust.bundle}
        await secret.write(self._cluster, data, "kubernetes.io/tls", rotated=bool(reason))
        self.expiries[subject.secret] = expiry(identity.certificate)
        if reason:
            log.info("issued the certificate in %s, because %s", subject.secret, reason)


def _identity(secret: Secret) -> Identity | None:
    return Identity(secret["tls.crt"], secret["tls.key"]) if secret.live else None


def _unpack(secret: Secret) -> Trust:
    signer, incoming = (
        Authority(secret[f"{role}.crt"], secret[f"{role}.key"]) if secret[f"{role}.crt"] else None
        for role in ("signer", "incoming")
    )
    return Trust(signer, incoming, secret["outgoing.crt"])


def _pack(trust: Trust) -> dict[str, bytes]:
    data = {"outgoing.crt": trust.outgoing}
    for role, authority in (("signer", trust.signer), ("incoming", trust.incoming)):
        if authority:
            data |= {f"{role}.crt": authority.certificate, f"{role}.key": authority.key}
    return data
