"""One end of a connection, driven step by step, so that a test can play the client and the origin in turn."""

import contextlib
import dataclasses
import select
import socket
import ssl
import struct

import h2.config
import h2.connection
import h2.events
from containment.world.journal import DEADLINE

BROKEN = (ConnectionError, ssl.SSLError)


class Truncated(Exception):
    """The connection ended in the middle of a message."""


@dataclasses.dataclass
class Message:
    line: str
    fields: list  # Of pairs, with their names in lower case.
    body: bytes = b""
    trailers: list = dataclasses.field(default_factory=list)

    @property
    def status(self):
        return int(self.line.split()[1])

    @property
    def headers(self):
        return dict(self.fields)


def head(line, headers=()):
    pairs = headers.items() if isinstance(headers, dict) else headers
    return "\r\n".join([line, *(f"{name}: {value}" for name, value in pairs), "", ""]).encode("latin-1")


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


class Wire:
    """Sends any bytes, and reads them as they are or as HTTP/1."""

    def __init__(self, connection, host=None):
        connection.settimeout(DEADLINE)
        self.socket = connection
        self.host = host
        self._unread = bytearray()

    def send(self, data):
        self.socket.sendall(data)

    def ask(self, target="/", method="GET", headers=None, body=b""):
        length = {"Content-Length": len(body)} if body else {}
        self.send(
            head(f"{method} {target} HTTP/1.1", {"Host": self.host, **length, **(headers or {})}) + body
        )

    def request(self, target="/", method="GET", headers=None, body=b""):
        self.ask(target, method, headers, body)
        return self.read_head() if method == "HEAD" else self.read_message()

    def answer(self, headers, body=b"", status="200 OK"):
        self.send(head(f"HTTP/1.1 {status}", headers) + body)

    def read_some(self, most=1 << 20):
        """Nothing at a clean end."""
        if not self._unread:
            self._unread += self.socket.recv(1 << 16)
        return self._take(most)

    def read(self, size):
        while len(self._unread) < size:
            self._fill()
        return self._take(size)

    def read_head(self):
        return Message(self._read_line(), self._read_fields())

    def read_message(self):
        return self.read_body(self.read_head())

    def read_body(self, message):
        message.body = b"".join(self.pieces(message))
        return message

    def pieces(self, message):
        """The body that follows a head, without its framing, as it comes."""
        if message.headers.get("transfer-encoding") == "chunked":
            while size := int(self._read_line().partition(";")[0], 16):
                yield from self._counted(size)
                assert self._read_line() == ""
            message.trailers = self._read_fields()
        elif "content-length" in message.headers:
            yield from self._counted(int(message.headers["content-length"]))
        elif message.line.startswith("HTTP/") and message.status not in (204, 304):
            yield from iter(self.read_some, b"")

    def rest(self):
        """All that comes until the connection ends, cleanly or not."""
        data = b""
        with contextlib.suppress(*BROKEN):
            while piece := self.read_some():
                data += piece
        return data

    def close(self):
        if isinstance(self.socket, ssl.SSLSocket):
            with contextlib.suppress(OSError, ValueError):  # Says close_notify, and awaits no reply.
                self.socket.setblocking(False)
                self.socket.unwrap()
        self._release()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._release()

    def _release(self):
        self.socket.close()

    def _take(self, most):
        data = bytes(self._unread[:most])
        del self._unread[:most]
        return data

    def _fill(self):
        if not (data := self.socket.recv(1 << 16)):
            raise Truncated(bytes(self._unread[-200:]))
        self._unread += data

    def _counted(self, size):
        while size:
            if not (piece := self.read_some(size)):
                raise Truncated(f"{size} bytes are missing")
            size -= len(piece)
            yield piece

    def _read_line(self):
        while (end := self._unread.find(b"\r\n")) < 0:
            self._fill()
        return self._take(end + 2)[:-2].decode("latin-1")

    def _read_fields(self):
        lines = (line.partition(":") for line in iter(self._read_line, ""))
        return [(name.lower(), value.strip()) for name, _, value in lines]


def take(pieces, size):
    """At least `size` more bytes of a body, however they were cut up on the way."""
    data = b""
    while len(data) < size:
        data += next(pieces)
    return data


class Http2:
    """HTTP/2 on a Wire. It checks no headers, and opens its windows only in `read`."""

    def __init__(self, wire, is_client=True):
        checks = ("validate_outbound_headers", "normalize_outbound_headers", "validate_inbound_headers")
        unchecked = dict.fromkeys(checks, False)
        config = h2.config.H2Configuration(client_side=is_client, header_encoding="latin-1", **unchecked)
        self.wire = wire
        self.state = h2.connection.H2Connection(config)
        self._events = []
        self.state.initiate_connection()
        self.state.increment_flow_control_window(1 << 30)
        self.flush()

    def ask(self, path="/", method="GET", headers=None, end=True):
        """Gives the new stream."""
        scheme = "https" if isinstance(self.wire.socket, ssl.SSLSocket) else "http"
        pseudo = {":method": method, ":scheme": scheme, ":authority": self.wire.host, ":path": path}
        stream = self.state.get_next_available_stream_id()
        self.send_headers(stream, {**pseudo, **(headers or {})}, end)
        return stream

    def send_headers(self, stream, headers, end=False):
        self.state.send_headers(stream, [pair for pair in headers.items() if pair[1] is not None], end)
        self.flush()

    def send(self, stream, data, end=False):
        while self.state.local_flow_control_window(stream) < len(data):
            self._receive()
        self.state.send_data(stream, data, end)
        self.flush()

    def flush(self):
        self.wire.send(self.state.data_to_send())

    def wait(self, kinds, stream=None):
        """The first such event that has not been given yet. Others stay."""
        while True:
            for index, event in enumerate(self._events):
                if isinstance(event, kinds) and stream in (None, getattr(event, "stream_id", stream)):
                    return self._events.pop(index)
            self._receive()

    def next_request(self):
        event = self.wait(h2.events.RequestReceived)
        return event.stream_id, dict(event.headers)

    def reply_to(self, stream):
        return dict(self.wait(h2.events.ResponseReceived, stream).headers)

    def read(self, stream, size=None):
        """At least `size` bytes, or else all until the stream's end."""
        data = b""
        while size is None or len(data) < size:
            event = self.wait((h2.events.DataReceived, h2.events.StreamEnded, h2.events.StreamReset), stream)
            if isinstance(event, h2.events.StreamReset):
                raise Truncated(event)
            if isinstance(event, h2.events.StreamEnded):
                break
            data += event.data
            self.state.acknowledge_received_data(event.flow_controlled_length, stream)
            self.flush()
        return data

    def _receive(self):
        if not (data := self.wire.read_some()):
            raise Truncated(self._events[-5:])
        self._events += self.state.receive_data(data)
        self.flush()


def relay(one, other):
    """Copies between two plain sockets until both have ended."""
    targets = {one: other, other: one}
    with contextlib.suppress(OSError), select.epoll() as poller:
        for source in targets:
            poller.register(source, select.EPOLLIN)
        while targets and (ready := dict(poller.poll(DEADLINE))):
            for source in [each for each in targets if each.fileno() in ready]:
                if data := source.recv(1 << 16):
                    targets[source].sendall(data)
                else:
                    poller.unregister(source)
                    targets.pop(source).shutdown(socket.SHUT_WR)
