"""Bound the connections to the port, without letting idle or slow ones shut kube-apiserver out.

A limit that turned newcomers away would let anyone hold every place. So a newcomer always gets in, and
another gives way: of the address that has the most, the one that has gone longest without a request. A
connection that has proved to be the front proxy's never does, and is counted apart. Those of webhook calls
carry no proof, but the calls are short, and kube-apiserver opens another when it finds one closed.

Sockets are accepted here, since the event loop would tell of one only after its TLS handshake.
"""

import asyncio
import errno
import logging
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from forestay.api.limits import MIB, Limits

log = logging.getLogger(__name__)

_BACKLOG = 2048
_ACCEPTS_IN_A_ROUND = 16
_HANDSHAKE_SECONDS = 10
_PAUSE_SECONDS = 0.1
HEADER_ROOM = 64 * MIB


class Place:
    """One connection's share of the limits."""

    def __init__(self, places: "Places", peer: str, sock: socket.socket) -> None:
        self.peer = peer
        self.held = 0
        self.transport: asyncio.Transport | None = None
        self._places = places
        self._socket = sock

    def note_request(self) -> None:
        self._places.renew(self)

    def hold(self, size: int) -> None:
        """Note how many bytes of headers it keeps in memory now."""
        self._places.resize(self, size)

    def trust(self) -> None:
        self._places.trust(self)

    def leave(self) -> None:
        self._places.remove(self)

    def evict(self) -> None:
        self.leave()
        if self.transport:
            self.transport.abort()
        else:
            with suppress(OSError):  # the handshake then fails, and that closes the socket
                self._socket.shutdown(socket.SHUT_RDWR)


class Places:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._trusted: set[Place] = set()
        self._anonymous: set[Place] = set()
        self._by_peer: dict[str, dict[Place, None]] = {}
        """The anonymous ones. Each address's stalest comes first."""
        self._held = 0

    def add(self, peer: str, sock: socket.socket) -> Place:
        if len(self._anonymous) >= self._limits.anonymous_connections:
            crowd = max(self._by_peer.values(), key=len)
            next(iter(crowd)).evict()
        place = Place(self, peer, sock)
        self._anonymous.add(place)
        self._by_peer.setdefault(peer, {})[place] = None
        return place

    def renew(self, place: Place) -> None:
        if place in self._anonymous:
            others = self._by_peer[place.peer]
            others[place] = others.pop(place)

    def resize(self, place: Place, size: int) -> None:
        if place in self._anonymous:
            self._held, place.held = self._held + size - place.held, size
            while self._held > HEADER_ROOM:
                max(self._anonymous, key=lambda each: each.held).evict()

    def trust(self, place: Place) -> None:
        """Past the limit it stays among the anonymous, and may have to give way."""
        if place in self._anonymous and len(self._trusted) < self._limits.connections:
            self.remove(place)
            self._trusted.add(place)

    def remove(self, place: Place) -> None:
        self._trusted.discard(place)
        if place in self._anonymous:
            self._anonymous.remove(place)
            self._held -= place.held
            del self._by_peer[place.peer][place]
            if not self._by_peer[place.peer]:
                del self._by_peer[place.peer]


class Listener:
    def __init__(
        self, protocol: Callable[[Place], asyncio.Protocol], tls: ssl.SSLContext, limits: Limits
    ) -> None:
        self._protocol = protocol
        self._tls = tls
        self._places = Places(limits)
        self._handshakes: set[asyncio.Task[None]] = set()

    @contextmanager
    def listening(self, address: str, port: int) -> Iterator[None]:
        """An empty address is every address of both families. Raises OSError."""
        loop = asyncio.get_running_loop()
        with ExitStack() as stack:
            for sock in _bind(address, port):
                stack.enter_context(sock)
                sock.setblocking(False)
                self._resume(sock)
                stack.callback(loop.remove_reader, sock.fileno())
            yield

    def _resume(self, listening: socket.socket) -> None:
        if listening.fileno() >= 0:
            asyncio.get_running_loop().add_reader(listening.fileno(), self._accept, listening)

    def _accept(self, listening: socket.socket) -> None:
        for _ in range(_ACCEPTS_IN_A_ROUND):
            try:
                sock, (peer, *_) = listening.accept()
            except (BlockingIOError, ConnectionError):
                return
            except OSError as error:  # such as too many open files, which an instant retry would not cure
                log.warning("cannot accept a connection: %s", error)
                loop = asyncio.get_running_loop()
                loop.remove_reader(listening.fileno())
                loop.call_later(_PAUSE_SECONDS, self._resume, listening)
                return
            task = asyncio.create_task(self._shake_hands(sock, self._places.add(peer, sock)))
            self._handshakes.add(task)
            task.add_done_callback(self._handshakes.discard)

    async def _shake_hands(self, sock: socket.socket, place: Place) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                partial(self._protocol, place), sock, ssl=self._tls, ssl_handshake_timeout=_HANDSHAKE_SECONDS
            )
        except OSError:
            place.leave()


def _bind(address: str, port: int) -> Iterator[socket.socket]:
    found = socket.getaddrinfo(address or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    places = {(family, where) for family, _, _, _, where in found}
    for family, where in sorted(places):
        try:
            yield socket.create_server(where, family=family, backlog=_BACKLOG)
        except OSError as error:
            is_spare = family == socket.AF_INET6 and len(places) > 1
            if not (is_spare and error.errno in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)):
                raise
