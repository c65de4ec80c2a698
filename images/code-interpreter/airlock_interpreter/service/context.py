"""A context: a name for a kernel, which outlasts the kernel's restarts."""

import asyncio
import dataclasses
import os
import socket
import uuid
from collections.abc import Callable
from typing import Any, Protocol

from ..cell import Setting
from . import events
from .kernel import Kernel

START_SECONDS = 600  # An emulated guest is slow to import pandas.
SECONDS_BETWEEN_INTERRUPTS = 3  # One may come too early, or be caught.


class Client(Protocol):
    gone: asyncio.Future[None]

    async def send(self, event: events.Event) -> None: ...


@dataclasses.dataclass
class Execution:
    code: str
    sandbox_variables: dict[str, str]
    variables: dict[str, str] = dataclasses.field(default_factory=dict)  # For this one alone.
    is_rehearsal: bool = False  # It runs only if nothing has, and leaves no trace.


class Life:
    """One kernel, and what it has been told."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.count = 0
        self.owes_notice = True  # Of its end, if that comes unasked and unseen.
        self._variables: dict[str, str] = {}
        self._host_name = socket.gethostname()

    def setting_for(self, execution: Execution) -> Setting:
        """Only changes are sent, so that what the user's code has set stays."""
        before, self._variables = self._variables, execution.sandbox_variables
        lasting = {name: os.environ.get(name) for name in before.keys() - self._variables.keys()}
        lasting |= {name: value for name, value in self._variables.items() if before.get(name) != value}
        # The host name changes with each new sandbox, a fork too, and not with a pause.
        was_called, self._host_name = self._host_name, socket.gethostname()
        return {
            "lasting": lasting,
            "passing": execution.variables,
            "reseed": was_called != self._host_name or execution.is_rehearsal,
            "forget": execution.is_rehearsal,
        }


class Context:
    """It has no kernel until one is needed."""

    def __init__(self, language: str, cwd: str, new_kernel: Callable[[], Kernel]) -> None:
        self.id = str(uuid.uuid4())
        self.language, self.cwd = language, cwd
        self._new_kernel = new_kernel
        self._life: Life | None = None
        self._is_removed = False
        self._turn = asyncio.Lock()

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    async def start(self) -> Life:
        """Gives a kernel that runs, or one that has ended and says why."""
        if not self._life or (self._life.kernel.ended.done() and not self._is_removed):
            self._life = Life(self._new_kernel())
        life = self._life
        if self._is_removed:
            life.kernel.end("was removed with its context")
        if not await _first_of(life.kernel.started, life.kernel.ended, seconds=START_SECONDS):
            life.kernel.end(f"did not start within {START_SECONDS} s")
        return life

    async def restart(self) -> Life:
        self._end("was restarted")
        return await self.start()

    def remove(self) -> None:
        self._is_removed = True
        self._end("was removed with its context")

    async def execute(self, execution: Execution, client: Client) -> None:
        """Returns when the kernel is free again, even if the client has left."""
        async with self._turn:
            if client.gone.done():
                return
            if (last := self._life) and last.kernel.ended.done() and last.owes_notice:
                notice = f"The kernel {last.kernel.ended.result()}. This is a new one, without its state.\n"
                await client.send(events.output("stderr", notice))
            life = await self.start()
            if life.kernel.ended.done() or not await self._run(life, execution, client):
                life.owes_notice = False
                await client.send(events.error("KernelDied", f"the kernel {life.kernel.ended.result()}"))

    async def _run(self, life: Life, execution: Execution, client: Client) -> bool:
        """False if the kernel ended first."""
        if client.gone.done() or (execution.is_rehearsal and life.count > 0):
            return True
        if not execution.is_rehearsal:
            life.count += 1
        await client.send({"type": "number_of_executions", "execution_count": life.count})
        kernel = life.kernel
        if kernel.ended.done():
            return False
        done = kernel.run(execution.code, life.setting_for(execution), client.send)
        await _first_of(done, kernel.ended, client.gone)
        while not (done.done() or kernel.ended.done()):
            kernel.interrupt()
            await _first_of(done, kernel.ended, seconds=SECONDS_BETWEEN_INTERRUPTS)
        return done.done()

    def _end(self, how: str) -> None:
        if self._life:
            self._life.owes_notice = False
            self._life.kernel.end(how)


async def _first_of(*futures: asyncio.Future[Any], seconds: float | None = None) -> bool:
    """False if the time ran out."""
    if not any(future.done() for future in futures):
        await asyncio.wait(futures, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    return any(future.done() for future in futures)
