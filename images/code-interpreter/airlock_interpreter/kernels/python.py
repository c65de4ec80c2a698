"""The Python kernel: IPython's, which also follows a Setting."""

import array
import asyncio
import contextlib
import fcntl
import os
import random
import signal
import sys
import termios
import time
from collections.abc import Iterator
from typing import Any

from ipykernel.ipkernel import IPythonKernel

from ..cell import SETTING_KEY, Setting
from . import formats


def reseed() -> None:
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if ssl := sys.modules.get("ssl"):
        ssl.RAND_add(os.urandom(32), 32)


def set_variables(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in variables:
        time.tzset()


def wait_for_raw_output() -> None:
    """What children and C libraries print goes through pipes, which threads read."""
    unread = array.array("i", [0])
    for descriptor in (1, 2):
        for _ in range(1000):
            with contextlib.suppress(OSError):
                fcntl.ioctl(descriptor, termios.FIONREAD, unread)
            if not unread[0]:
                break
            time.sleep(0.001)


class PythonKernel(IPythonKernel):
    shell: Any

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        formats.install(self.shell)
        self._first_names = dict(self.shell.user_ns)

    async def do_execute(self, *arguments: Any, cell_meta: Any = None, **options: Any) -> Any:
        setting: Setting = cell_meta[SETTING_KEY]
        if setting["reseed"]:
            reseed()
        set_variables(setting["lasting"])
        earlier = {name: os.environ.get(name) for name in setting["passing"]}
        try:
            set_variables({**setting["passing"]})
            return await super().do_execute(*arguments, **options)
        finally:
            set_variables(earlier)
            wait_for_raw_output()
            if setting["forget"]:
                self._forget()

    @contextlib.contextmanager
    def _cancel_on_sigint(self, cell: asyncio.Task[Any]) -> Iterator[None]:
        """For code that awaits. ipykernel's own neither wakes an idle loop nor stops a busy one."""

        def interrupt(*_: object) -> None:
            if asyncio.current_task() is cell:
                raise KeyboardInterrupt
            cell.get_loop().call_soon_threadsafe(cell.cancel)

        earlier = signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, earlier)

    def _forget(self) -> None:
        self.shell.reset(new_session=True)
        for name, value in self._first_names.items():  # A reset does not put them all back.
            self.shell.user_ns.setdefault(name, value)
        self.execution_count = 0
        for name in ("last_exc", "last_type", "last_value", "last_traceback"):
            vars(sys).pop(name, None)
