"""Network namespaces, held by descriptor so that none has a name or outlives its holder."""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, Self, TypeVar

from .journal import DEADLINE

P = ParamSpec("P")
T = TypeVar("T")

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, doing: str) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{doing} a network namespace: {os.strerror(ctypes.get_errno())}")


class Namespace:
    """As a context manager it closes its descriptor; `entered` is the way in."""

    def __init__(self, path: str = "/proc/thread-self/ns/net") -> None:
        self._fd = os.open(path, os.O_RDONLY)

    @classmethod
    def of(cls, pid: int) -> Self:
        """Of a process: for a sandbox's, give its VMM's."""
        return cls(f"/proc/{pid}/ns/net")

    @classmethod
    def new(cls) -> Self:
        with cls() as home, home.entered():
            _check(_libc.unshare(_CLONE_NEWNET), "make")
            return cls()

    @property
    def path(self) -> str:
        """By which another process can open it."""
        return f"/proc/{os.getpid()}/fd/{self._fd}"

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Moves only this thread. The sockets, threads and processes that it makes meanwhile stay inside."""
        with Namespace() as home:
            _check(_libc.setns(self._fd, _CLONE_NEWNET), "enter")
            try:
                yield
            finally:
                _check(_libc.setns(home._fd, _CLONE_NEWNET), "leave")

    def call(self, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        with self.entered():
            return function(*arguments, **keywords)

    def run(self, command: Sequence[str], **options: Any) -> "subprocess.CompletedProcess[str]":
        """Runs a command inside, to its end. The options are subprocess.run's."""
        defaults: dict[str, Any] = {"capture_output": True, "text": True, "timeout": DEADLINE}
        with self.entered():
            return subprocess.run(command, **{**defaults, **options})

    def ip(self, *commands: str) -> None:
        done = self.run(["ip", "-batch", "-"], input="\n".join(commands) + "\n")
        if done.returncode != 0:
            raise OSError(f"ip {'; '.join(commands)}: {done.stderr.strip()}")

    def close(self) -> None:
        os.close(self._fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
