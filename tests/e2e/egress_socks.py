"""A SOCKS5 proxy that notes where it is asked to go."""

import select
import socket
import ssl

from containment.world.journal import DEADLINE, Journal
from containment.world.service import Service
from egress_wire import Truncated, Wire

USERNAME, PASSWORD = "tenant", "the proxy's password"
_FAMILIES = {1: (socket.AF_INET, 4), 4: (socket.AF_INET6, 16)}


class Socks(Service):
    """It wants USERNAME and PASSWORD, and with a certificate speaks TLS. It takes addresses, and no names."""

    def __init__(self, world, address, certificate=None):
        super().__init__(world.internet)
        self.connections = Journal()
        self.destinations = Journal()
        self._tls = certificate and certificate.server_context()
        self.address = address
        self.port = self.serve_tcp(address, 0, self._converse)

    def options(self, host=None, **more):
        """As E2B's SDK and a native policy both write it."""
        address = f"{host or self.address}:{self.port}"
        return {"address": address, "username": USERNAME, "password": PASSWORD, **more}

    def _converse(self, connection, peer):
        self.connections.add(peer)
        with self._tls.wrap_socket(connection, True) if self._tls else connection as near:
            try:
                destination = self._greet(Wire(near))
            except Truncated:
                return
            if destination:
                self.destinations.add(destination)
                with socket.create_connection(destination, DEADLINE) as far:
                    near.sendall(bytes([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]))
                    _relay(near, far)

    @staticmethod
    def _greet(wire):
        assert wire.read(1) == b"\5"
        wire.read(wire.read(1)[0])
        wire.send(b"\5\2")
        assert wire.read(1) == b"\1"
        is_known = [wire.read(wire.read(1)[0]).decode() for _ in range(2)] == [USERNAME, PASSWORD]
        wire.send(bytes([1, not is_known]))
        if not is_known:
            return None
        assert wire.read(3) == b"\5\1\0"
        family, size = _FAMILIES[wire.read(1)[0]]
        return socket.inet_ntop(family, wire.read(size)), int.from_bytes(wire.read(2))


def _relay(near, far):
    """Until either ends."""
    while True:
        is_pending = isinstance(near, ssl.SSLSocket) and near.pending()
        for source in [near] if is_pending else select.select([near, far], [], [], DEADLINE)[0] or [far]:
            if not (data := source.recv(1 << 16)):
                return
            (far if source is near else near).sendall(data)
