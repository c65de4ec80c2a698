"""The client of node/kernel.js."""

import asyncio
import codecs
import contextlib
import json
import os
import socket
from pathlib import Path

from ..cell import Setting
from . import events
from .kernel import Kernel, describe_exit

# Those checks would abort Node when a loop in a callback is interrupted.
_NODE = ("node", "--no-force-async-hooks-checks", str(Path(__file__).parents[1] / "node/kernel.js"))
_WHOLE_PIPE = 1 << 20


class _Output:
    """A pipe that the kernel and its children print to."""

    def __init__(self, name: str, emit: events.Emit) -> None:
        self._name, self._emit = name, emit
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._ours, self.theirs = os.pipe()  # Both stay open, so that there is no end to handle.
        os.set_blocking(self._ours, False)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._ours)
        os.close(self._ours)
        os.close(self.theirs)

    async def drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if text := self._decoder.decode(os.read(self._ours, _WHOLE_PIPE)):
                await self._emit(events.output(self._name, text))

    async def follow(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            readable = asyncio.Event()
            loop.add_reader(self._ours, readable.set)
            await readable.wait()
            loop.remove_reader(self._ours)
            await self.drain()


class NodeKernel(Kernel):
    def __init__(self, cwd: str) -> None:
        super().__init__()
        self._number = 0  # Of the latest request.
        self._spawn(self._live(cwd))

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._alarm.send(b"%d\n" % self._number, socket.MSG_DONTWAIT)
        super().interrupt()  # For its children.

    def _send(self, code: str, setting: Setting) -> None:
        self._number += 1
        self._requests.write(json.dumps({"number": self._number, "code": code, **setting}).encode() + b"\n")

    async def _live(self, cwd: str) -> None:
        with contextlib.ExitStack() as held:
            stdout, stderr = outputs = [
                held.enter_context(contextlib.closing(_Output(name, self._publish)))
                for name in ("stdout", "stderr")
            ]
            channel, their_channel = socket.socketpair()
            replies, self._requests = await asyncio.open_connection(sock=channel, limit=events.LARGEST_RESULT)
            held.callback(self._requests.close)
            self._alarm, their_alarm = socket.socketpair()
            held.enter_context(self._alarm)
            with their_channel, their_alarm:
                theirs = their_channel.fileno(), their_alarm.fileno()
                command = [*_NODE, *map(str, (*theirs, events.LARGEST_RESULT))]
                process = await asyncio.create_subprocess_exec(
                    *command,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=stdout.theirs,
                    stderr=stderr.theirs,
                    pass_fds=theirs,
                    cwd=cwd,
                    start_new_session=True,
                )
            self._pid = process.pid
            self._spawn(stdout.follow())
            self._spawn(stderr.follow())
            self._spawn(self._read_replies(replies, outputs))
            status = await process.wait()
            for output in outputs:
                await output.drain()
            self.end(describe_exit(status))

    async def _read_replies(self, replies: asyncio.StreamReader, outputs: list[_Output]) -> None:
        with contextlib.suppress(ConnectionError):  # Its exit says more.
            if await replies.readline():
                self.started.set_result(None)
            while line := await replies.readline():
                for output in outputs:
                    await output.drain()
                reply = json.loads(line)
                if "tooLarge" in reply:
                    await self._publish(events.too_large())
                elif "error" in reply:
                    await self._publish(events.error(**reply["error"]))
                elif "text" in reply:
                    await self._publish(events.result({"text/plain": reply["text"]}, is_main=True))
                self._finish()
