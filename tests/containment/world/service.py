"""The threads and sockets behind a mock."""

import contextlib
import socket
import threading
from collections.abc import Callable

from .journal import DEADLINE
from .namespace import Namespace

Peer = tuple[str, int]


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class Service:
    """Serves, with a thread for each socket, until it is closed. Port 0 takes any that is free."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._lock = threading.Lock()
        self._closed = False
        self._serving: dict[socket.socket, threading.Thread] = {}

    def serve_tcp(self, address: str, port: int, converse: Callable[[socket.socket, Peer], None]) -> int:
        """`converse` is given each connection, which is closed when it returns or meets an OSError."""
        with self._namespace.entered():
            listener = socket.create_server((address, port), family=family_of(address), backlog=1024)

        def accept(listener: socket.socket) -> None:
            while True:
                self._adopt(*listener.accept(), converse)

        self.spawn(listener, accept)
        return int(listener.getsockname()[1])

    def serve_udp(self, address: str, port: int, answer: Callable[[bytes, Peer], bytes | None]) -> int:
        bound = self._namespace.call(socket.socket, family_of(address), socket.SOCK_DGRAM)
        bound.bind((address, port))

        def receive(bound: socket.socket) -> None:
            while True:
                data, peer = bound.recvfrom(65536)
                if self._closed:
                    return
                if (reply := answer(data, peer[:2])) is not None:
                    with contextlib.suppress(OSError):  # A forged source has no route.
                        bound.sendto(reply, peer)

        self.spawn(bound, receive)
        return int(bound.getsockname()[1])

    def spawn(self, served: socket.socket, work: Callable[[socket.socket], None]) -> None:
        """Takes over a socket. `work` must end once that is shut down."""
        handle = served.dup()  # TLS takes a socket's descriptor away from it.

        def run() -> None:
            try:
                with served, contextlib.suppress(OSError), self._namespace.entered():
                    work(served)
            finally:
                with self._lock, handle:
                    del self._serving[handle]

        with self._lock:
            if self._closed:
                served.close()
                handle.close()
                return
            self._serving[handle] = threading.Thread(target=run, daemon=True)
            self._serving[handle].start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            threads = list(self._serving.values())
            for handle in self._serving:
                with contextlib.suppress(OSError):  # An unconnected socket complains, but wakes its reader.
                    handle.shutdown(socket.SHUT_RDWR)
        for thread in threads:
            thread.join(DEADLINE)

    def _adopt(
        self, client: socket.socket, peer: Peer, converse: Callable[[socket.socket, Peer], None]
    ) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.spawn(client, lambda connection: converse(connection, peer[:2]))
