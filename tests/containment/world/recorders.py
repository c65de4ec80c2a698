"""Echo servers that note what they are sent."""

import dataclasses
import socket

from .journal import Journal
from .namespace import Namespace
from .service import Peer, Service


@dataclasses.dataclass(frozen=True)
class Received:
    source: str
    data: bytes


class TcpRecorder(Service):
    """Speaks first if it has a `greeting`. `connections` and `ended` hold the peers."""

    def __init__(self, namespace: Namespace, address: str, port: int, greeting: bytes = b"") -> None:
        super().__init__(namespace)
        self.connections: Journal[Peer] = Journal()
        self.received: Journal[Received] = Journal()
        self.ended: Journal[Peer] = Journal()
        self._greeting = greeting
        self.address = address
        self.port = self.serve_tcp(address, port, self._converse)

    def _converse(self, connection: socket.socket, peer: Peer) -> None:
        self.connections.add(peer)
        try:
            connection.sendall(self._greeting)
            while data := connection.recv(65536):
                self.received.add(Received(peer[0], data))
                connection.sendall(data)
        finally:
            self.ended.add(peer)


class UdpRecorder(Service):
    def __init__(self, namespace: Namespace, address: str, port: int) -> None:
        super().__init__(namespace)
        self.received: Journal[Received] = Journal()
        self.address = address
        self.port = self.serve_udp(address, port, self._answer)

    def _answer(self, data: bytes, peer: Peer) -> bytes:
        self.received.add(Received(peer[0], data))
        return data
