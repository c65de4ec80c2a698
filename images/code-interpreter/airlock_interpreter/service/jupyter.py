"""The client of a Jupyter kernel: https://jupyter-client.readthedocs.io/en/latest/messaging.html

Messages are not signed, since only the service's user can reach the sockets.
"""

import json
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

import zmq
import zmq.asyncio

from ..cell import SETTING_KEY, Setting
from . import events
from .kernel import Kernel, describe_exit

_DELIMITER = b"<IDS|MSG>"
_MILLISECONDS_BETWEEN_SUBSCRIPTIONS = 250


class Zygote:
    """The process that forks the kernels: see kernels/zygote.py. One that has died is replaced."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._start()

    def fork(self, language: str, cwd: str, folder: str) -> socket.socket:
        if self._process.poll() is not None:
            self._orders.close()
            self._start()
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with theirs:
            socket.send_fds(self._orders, [json.dumps([language, cwd, folder]).encode()], [theirs.fileno()])
        return ours

    def _start(self) -> None:
        self._orders, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._orders.setblocking(False)
        with theirs:
            command = [sys.executable, "-P", "-m", "airlock_interpreter.kernels.zygote"]
            self._process = subprocess.Popen(command, stdin=theirs.fileno())


class JupyterKernel(Kernel):
    def __init__(self, zygote: Zygote, language: str, cwd: str) -> None:
        super().__init__()
        self._request_id = ""
        self._spawn(self._live(zygote, language, cwd))

    async def _live(self, zygote: Zygote, language: str, cwd: str) -> None:
        context = zmq.asyncio.Context.instance()
        with (
            tempfile.TemporaryDirectory(dir=zygote.folder, ignore_cleanup_errors=True) as folder,
            zygote.fork(language, cwd, folder) as lifeline,
            context.socket(zmq.DEALER) as self._shell,
            context.socket(zmq.SUB) as self._iopub,
        ):
            self._shell.linger = self._iopub.linger = 0
            self._iopub.rcvhwm = 4
            self._iopub.subscribe(b"")
            while report := await self._loop.sock_recv(lifeline, 4096):
                for line in report.splitlines():
                    self._hear(json.loads(line))
            self.end("was lost")

    def _hear(self, report: dict[str, Any]) -> None:
        if "status" in report:
            self.end(describe_exit(report["status"]))
            return
        self._pid = report["pid"]
        self._shell.connect(report["shell"])
        self._iopub.connect(report["iopub"])
        self._spawn(self._read_iopub())
        self._spawn(self._drop_replies())

    def _send(self, code: str, setting: Setting) -> None:
        self._request_id = uuid.uuid4().hex
        header = {"msg_id": self._request_id, "msg_type": "execute_request", "version": "5.3"}
        content = {"code": code, "allow_stdin": False, "stop_on_error": False}
        parts = (json.dumps(part).encode() for part in (header, {}, {SETTING_KEY: setting}, content))
        self._shell.send_multipart([_DELIMITER, b"", *parts])

    async def _drop_replies(self) -> None:
        """They repeat what was published, and an interrupt can lose one."""
        while True:
            await self._shell.recv_multipart()

    async def _await_welcome(self) -> None:
        """From then on nothing is missed.

        A kernel overlooks a subscription that comes while it is publishing, until another one wakes it.
        """
        while not await self._iopub.poll(_MILLISECONDS_BETWEEN_SUBSCRIPTIONS):
            self._iopub.subscribe(b"")
        await self._iopub.recv_multipart()

    async def _read_iopub(self) -> None:
        await self._await_welcome()
        self.started.set_result(None)
        while True:
            frames = await self._iopub.recv_multipart()
            header, parent, _, content = frames[frames.index(_DELIMITER) + 2 :][:4]
            if len(content) > events.LARGEST_RESULT:
                await self._publish(events.too_large())
            else:
                is_ours = json.loads(parent).get("msg_id") == self._request_id
                body = json.loads(content.decode(errors="replace"))
                await self._translate(json.loads(header)["msg_type"], body, is_ours)

    async def _translate(self, kind: str, body: dict[str, Any], is_ours: bool) -> None:
        """Output is taken from any thread, though one may still count as an earlier request's."""
        if kind == "stream":
            await self._publish(events.output(body["name"], body["text"]))
        elif kind in ("execute_result", "display_data", "update_display_data"):
            bundle = body["data"]
            if isinstance(text := bundle.get("text/plain"), str):
                bundle["text/plain"] = _unquoted(text)
            await self._publish(events.result(bundle, is_main=kind == "execute_result"))
        elif is_ours and kind == "error":
            await self._publish(events.error(body["ename"], body["evalue"], "\n".join(body["traceback"])))
        elif is_ours and kind == "status" and body["execution_state"] == "idle":
            self._finish()


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
