"""A client of /v1 that adds little time. Python's own takes about as long as the server does."""

import base64
import dataclasses
import json
import socket
import time
from collections.abc import Iterator
from typing import Any, Self

from common import DEADLINE, LOOPBACK, MIB, fail


@dataclasses.dataclass
class Command:
    """Its reply, which is decoded only after the timing, and three moments by time.perf_counter()."""

    events: bytes
    started_at: float
    first_output_at: float
    ended_at: float

    def expect(self, output: bytes) -> None:
        frames = [json.loads(line[6:]) for line in self.events.split(b"\n") if line.startswith(b"data: ")]
        said = b"".join(base64.b64decode(f["data_base64"]) for f in frames if f.get("type") == "stdout")
        codes = [frame["exit_code"] for frame in frames if frame.get("type") == "process_exited"]
        if codes != [0] or said != output:
            fail(f"a command said {said[:200]!r}, not {output[:200]!r}, and ended {self.events[-600:]!r}")


class Client:
    """One connection, with one key. A sandbox is named by its path."""

    def __init__(self, port: int, key: str, host: str = LOOPBACK) -> None:
        self.socket = socket.create_connection((host, port), timeout=DEADLINE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.socket.makefile("rb", 1 << 16)
        self.headers = f"Host: {LOOPBACK}\r\nAuthorization: Bearer {key}\r\nX-API-Key: {key}\r\n"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reader.close()
        self.socket.close()

    def send(self, method: str, path: str, body: object = None, headers: str = "") -> None:
        text = "" if body is None else json.dumps(body)
        headers += f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n" if text else ""
        self.socket.sendall(f"{method} {path} HTTP/1.1\r\n{self.headers}{headers}\r\n{text}".encode())

    def reply(self) -> tuple[int, Iterator[bytes]]:
        """The status, and the body as it arrives."""
        status = int(self._line()[9:12])
        body = self._pieces(0)
        while (line := self._line().lower()) != b"\r\n":
            if line.startswith(b"content-length:"):
                body = self._pieces(int(line.partition(b":")[2]))
            elif line.startswith(b"transfer-encoding:"):
                body = self._chunks()
        return status, body

    def success(self) -> Iterator[bytes]:
        status, body = self.reply()
        if status // 100 != 2:
            fail(f"a request gave {status}: {b''.join(body).decode()}")
        return body

    def accepted(self) -> bytes:
        return b"".join(self.success())

    def fetch(self, method: str, path: str, body: object = None) -> bytes:
        self.send(method, path, body)
        return self.accepted()

    def call(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.fetch(method, path, body))

    def begin(self, method: str, path: str, body: object = None) -> None:
        """Asks for an operation, whose reply is to wait for its end."""
        self.send(method, f"{path}?wait={DEADLINE}", body)

    def handle(self) -> Any:
        """Of the operation that was begun, which must have succeeded."""
        handle = json.loads(self.accepted())
        if (handle.get("operation") or {}).get("state") != "succeeded":
            fail(f"an operation gave {handle}")
        return handle

    def operate(self, method: str, path: str, body: object = None) -> Any:
        self.begin(method, path, body)
        return self.handle()

    def create(self, **fields: object) -> str:
        return path_of(self.operate("POST", "/v1/sandboxes", {"template": "base", **fields}))

    def act(self, sandbox: str, action: str, body: object = None) -> Any:
        return self.operate("POST", f"{sandbox}:{action}", body)

    def delete(self, sandbox: str) -> None:
        self.operate("DELETE", sandbox)

    def run(self, sandbox: str, *argv: str) -> Command:
        """To its end. It must print something."""
        self.send("POST", f"{sandbox}/commands", {"command": argv}, "Accept: text/event-stream\r\n")
        body = self.success()
        started_at = time.perf_counter()
        events = b""
        for piece in body:
            events += piece
            if b"event: stdout\n" in events:
                first_output_at = time.perf_counter()
                rest = list(body)
                ended_at = time.perf_counter()
                return Command(b"".join([events, *rest]), started_at, first_output_at, ended_at)
        fail(f"{argv} printed nothing: {events[-600:]!r}")

    def upload(self, sandbox: str, file: str, content: bytes) -> None:
        framing = f"Content-Type: application/octet-stream\r\nContent-Length: {len(content)}\r\n"
        self.send("PUT", f"{sandbox}/files?path={file}", headers=framing)
        self.socket.sendall(content)
        if json.loads(self.accepted())["bytes_written"] != len(content):
            fail(f"not all of {file} was written")

    def expect_file(self, sandbox: str, file: str, content: bytes) -> None:
        """Downloads it."""
        self.send("GET", f"{sandbox}/files?path={file}")
        received = 0
        for piece in self.success():
            if not content.startswith(piece, received):
                fail(f"{file} in {sandbox} has other bytes")
            received += len(piece)
        if received != len(content):
            fail(f"{file} in {sandbox} has {received} bytes, not {len(content)}")

    def _line(self) -> bytes:
        return self.reader.readline() or fail("the server closed a connection")

    def _pieces(self, length: int) -> Iterator[bytes]:
        while length:
            piece = self.reader.read(min(length, MIB)) or fail("the server closed a connection")
            length -= len(piece)
            yield piece

    def _chunks(self) -> Iterator[bytes]:
        while length := int(self._line(), 16):
            yield from self._pieces(length)
            self._line()
        self._line()


def path_of(handle: Any) -> str:
    return f"/v1/sandboxes/{handle['sandbox_id']}"


def id_of(sandbox: str) -> str:
    return sandbox.rpartition("/")[2]
