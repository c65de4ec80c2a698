"""A process in a guest that answers each line of JSON with one, over the API's WebSocket."""

import base64
import json
import os
import socket
import urllib.parse
from typing import Any

from .server import DEADLINE, Server, SuiteError

_TEXT, _CLOSE, _LAST = 0x1, 0x8, 0x80


class Session:
    def __init__(self, server: Server, sandbox_path: str, command: list[str], directory: str) -> None:
        wanted = {"command": command, "cwd": directory, "user": "root", "stdin": True}
        attach = server.call("POST", f"{sandbox_path}/process-sessions", wanted)["attach"]
        self._socket = socket.create_connection(("127.0.0.1", server.port), DEADLINE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb")
        self._sent = 0
        head = [
            f"GET {urllib.parse.urlsplit(attach['url']).path} HTTP/1.1",
            f"Host: 127.0.0.1:{server.port}",
            f"Authorization: Bearer {attach['token']}",
            "Connection: Upgrade",
            "Upgrade: websocket",
            "Sec-WebSocket-Version: 13",
            f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}",
        ]
        self._socket.sendall("\r\n".join([*head, "", ""]).encode())
        if b" 101 " not in (status := self._reader.readline()):
            raise SuiteError(f"attaching to a session gave {status!r}")
        while self._reader.readline().strip():
            pass

    def ask(self, question: object) -> Any:
        self._sent += 1
        line = base64.b64encode(json.dumps(question).encode() + b"\n").decode()
        self._send(json.dumps({"type": "input", "seq": self._sent, "data_base64": line}).encode())
        output = {"stdout": b"", "stderr": b""}
        while not output["stdout"].endswith(b"\n"):
            frame = json.loads(self._receive())
            if frame["type"] in output:
                output[frame["type"]] += base64.b64decode(frame["data_base64"])
            elif frame["type"] in ("process_exited", "error", "closed"):
                raise SuiteError(
                    f"the guest's probes ended: {frame} {output['stderr'].decode(errors='replace')}"
                )
        return json.loads(output["stdout"])

    def _send(self, message: bytes) -> None:
        size = len(message)
        length = bytes([_LAST | size]) if size < 126 else bytes([_LAST | 126]) + size.to_bytes(2)
        self._socket.sendall(bytes([_LAST | _TEXT]) + length + bytes(4) + message)  # A mask of zeros.

    def _receive(self) -> bytes:
        message = b""
        while len(start := self._reader.read(2)) == 2 and start[0] & 0x0F != _CLOSE:
            size = (
                start[1] if start[1] < 126 else int.from_bytes(self._reader.read(2 if start[1] == 126 else 8))
            )
            payload = self._reader.read(size)
            if start[0] & 0x0F < _CLOSE:
                message += payload
                if start[0] & _LAST:
                    return message
        raise SuiteError("the server closed the session of the guest's probes")
