"""The least of an HTTP/2 server: it notes the bodies of requests, and decodes no header."""

import socket

from .certificates import Certificate
from .journal import Journal
from .namespace import Namespace
from .recorders import Received
from .service import Peer, Service

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, ACK, END_HEADERS = 0x1, 0x1, 0x4
_STATUS_200 = b"\x88"


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


class Http2Recorder(Service):
    """On port 443. It answers every request, for whichever site, with an empty 200."""

    def __init__(self, namespace: Namespace, address: str, certificate: Certificate) -> None:
        super().__init__(namespace)
        self.address = address
        self.received: Journal[Received] = Journal()
        self._context = certificate.server_context()
        self._context.set_alpn_protocols(["h2"])
        self.serve_tcp(address, 443, self._converse)

    def _converse(self, plain: socket.socket, peer: Peer) -> None:
        with self._context.wrap_socket(plain, server_side=True) as tls, tls.makefile("rb") as reader:
            tls.sendall(frame(SETTINGS, 0, 0))
            if reader.read(len(PREFACE)) != PREFACE:
                return
            while len(head := reader.read(9)) == 9:
                payload = reader.read(int.from_bytes(head[:3]))
                kind, flags, stream = head[3], head[4], int.from_bytes(head[5:])
                if kind == DATA:
                    self.received.add(Received(peer[0], payload))
                if kind == SETTINGS and not flags & ACK:
                    tls.sendall(frame(SETTINGS, ACK, 0))
                elif kind in (DATA, HEADERS) and flags & END_STREAM:
                    tls.sendall(frame(HEADERS, END_STREAM | END_HEADERS, stream, _STATUS_200))
