"""An HTTP/1.1 server, plain and over TLS, that notes each connection and request."""

import dataclasses
import http.client
import io
import socket
import ssl
from collections.abc import Callable, Iterable, Mapping

from .certificates import Certificate
from .journal import Journal
from .namespace import Namespace
from .service import Peer, Service


@dataclasses.dataclass(frozen=True)
class Request:
    method: str
    target: str  # As it was sent, with its query.
    headers: http.client.HTTPMessage = dataclasses.field(repr=False)
    body: bytes = dataclasses.field(repr=False)
    site: str  # The host that it names, in lower case and without a port.
    is_tls: bool
    server_name: str | None
    peer: Peer  # The same for all the requests of one connection.


@dataclasses.dataclass
class Exchange:
    """A handler calls `reply` or `stream`, or else uses `reader` and `connection`, which then closes."""

    request: Request
    reader: io.BufferedIOBase
    connection: socket.socket
    is_answered: bool = False

    def reply(self, body: bytes = b"", status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        head = self._head(status, {"Content-Length": str(len(body)), **(headers or {})})
        self.connection.sendall(head if self.request.method == "HEAD" else head + body)

    def stream(
        self, parts: Iterable[bytes], status: int = 200, headers: Mapping[str, str] | None = None
    ) -> None:
        """Sends each part as a chunk, as soon as it is given."""
        self.connection.sendall(self._head(status, {"Transfer-Encoding": "chunked", **(headers or {})}))
        for part in filter(None, parts):
            self.connection.sendall(b"%x\r\n%b\r\n" % (len(part), part))
        self.connection.sendall(b"0\r\n\r\n")

    def _head(self, status: int, headers: Mapping[str, str]) -> bytes:
        self.is_answered = True
        lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, '')}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return "\r\n".join([*lines, "", ""]).encode("latin-1")


Handler = Callable[[Exchange], None]


def greet(exchange: Exchange) -> None:
    exchange.reply(f"hello from {exchange.request.site}\n".encode())


def _read_body(reader: io.BufferedIOBase, headers: http.client.HTTPMessage) -> bytes:
    if "chunked" not in headers.get("Transfer-Encoding", "").lower():
        return reader.read(int(headers.get("Content-Length", "0")))
    parts = []
    while size := int(reader.readline().partition(b";")[0], 16):
        parts.append(reader.read(size))
        reader.readline()
    http.client.parse_headers(reader)  # Trailers.
    return b"".join(parts)


def _site(target: str, headers: http.client.HTTPMessage) -> str:
    is_absolute = target.startswith(("http://", "https://"))
    authority = target.split("/")[2] if is_absolute else headers.get("Host", "")
    host, _, port = authority.rpartition(":")
    return (host if host and port.isdigit() else authority).lower()


class Origin(Service):
    """Like a CDN, it picks among `sites` by the request's host alone, whatever the server name was.

    `handler` gets the requests for any other host. Both can be changed at any time.
    """

    def __init__(self, namespace: Namespace, address: str, handler: Handler = greet) -> None:
        super().__init__(namespace)
        self.address = address
        self.handler = handler
        self.sites: dict[str, Handler] = {}
        self.connections: Journal[Peer] = Journal()
        self.server_names: Journal[str | None] = Journal()  # Of each ClientHello.
        self.requests: Journal[Request] = Journal()

    def listen(self, port: int, certificate: Certificate | None = None) -> int:
        names: dict[object, str | None] = {}

        def note_name(connection: object, name: str | None, _: object) -> None:
            names[connection] = name
            self.server_names.add(name)

        context = certificate.server_context() if certificate else None
        if context:
            context.set_alpn_protocols(["http/1.1"])
            context.sni_callback = note_name

        def converse(connection: socket.socket, peer: Peer) -> None:
            self.connections.add(peer)
            if context:
                connection = context.wrap_socket(connection, server_side=True)
            server_name = names.pop(connection, None)
            with connection, connection.makefile("rb") as reader:
                while request := self._read(reader, connection, server_name, peer):
                    self.requests.add(request)
                    exchange = Exchange(request, reader, connection)
                    self.sites.get(request.site, self.handler)(exchange)
                    if not exchange.is_answered or request.headers.get("Connection", "").lower() == "close":
                        return

        return self.serve_tcp(self.address, port, converse)

    @staticmethod
    def _read(
        reader: io.BufferedIOBase, connection: socket.socket, name: str | None, peer: Peer
    ) -> Request | None:
        try:
            method, target, _ = reader.readline().decode("latin-1").split(" ")
            headers = http.client.parse_headers(reader)
            if headers.get("Expect", "").lower() == "100-continue":
                connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = _read_body(reader, headers)
        except (ValueError, http.client.HTTPException):
            return None
        is_tls = isinstance(connection, ssl.SSLSocket)
        return Request(method, target, headers, body, _site(target, headers), is_tls, name, peer)
