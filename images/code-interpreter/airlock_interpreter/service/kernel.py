"""A process that runs code, as a context sees it."""

import asyncio
import contextlib
import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any

from ..cell import Setting
from .events import Emit, Event


class Kernel(ABC):
    """It begins to start when it is made."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.started: asyncio.Future[None] = self._loop.create_future()
        self.ended: asyncio.Future[str] = self._loop.create_future()  # How, as in "the kernel {}".
        self._pid: int | None = None  # It leads a process group.
        self._emit: Emit | None = None
        self._done: asyncio.Future[None] | None = None
        self._tasks: list[asyncio.Task[None]] = []

    def run(self, code: str, setting: Setting, emit: Emit) -> asyncio.Future[None]:
        """Once it has started, and one at a time. If the kernel ends first, the future is never done."""
        self._emit, self._done = emit, self._loop.create_future()
        self._send(code, setting)
        return self._done

    def interrupt(self) -> None:
        self._signal(signal.SIGINT)

    def end(self, how: str) -> None:
        """Kills it with its children, if it still lives."""
        if self.ended.done():
            return
        self._signal(signal.SIGKILL)
        self.ended.set_result(how)
        for task in self._tasks:
            task.cancel()

    @abstractmethod
    def _send(self, code: str, setting: Setting) -> None: ...

    async def _publish(self, event: Event) -> None:
        """What a kernel prints between executions is dropped."""
        if self._emit:
            await asyncio.shield(self._emit(event))  # Its last words outlast it.

    def _finish(self) -> None:
        if self._done:
            self._done.set_result(None)
        self._emit = self._done = None

    def _signal(self, number: signal.Signals) -> None:
        if self._pid and not self.ended.done():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, number)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """The work lasts no longer than the kernel, which cannot go on if it fails."""
        self._tasks.append(asyncio.create_task(work))
        self._tasks[-1].add_done_callback(self._end_on_failure)

    def _end_on_failure(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (failure := task.exception()):
            self.end(f"was lost ({failure!r})")


def describe_exit(status: int) -> str:
    """A negative status is a signal."""
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"
