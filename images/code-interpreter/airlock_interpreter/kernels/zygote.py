"""Imports the libraries once, and forks a kernel for each order on its standard input.

An order is [language, cwd, folder], with a socket. On that the kernel gives its pid and its addresses, and
its keeper then gives its exit status. The kernel is killed when the other end is closed.
"""

import contextlib
import gc
import glob
import importlib
import json
import os
import select
import signal
import site
import socket
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

# A kernel's user finds these imported, though not bound to names.
LIBRARIES = ("numpy", "pandas", "matplotlib.pyplot", "PIL.Image")
# Each kernel would import these as it starts, or at its first error.
MACHINERY = (
    "airlock_interpreter.kernels.launch",
    "ipykernel.debugger",
    "IPython.core.completerlib",
    "IPython.core.debugger",
    "stack_data",
    "tornado.platform.asyncio",
)


def installed() -> set[str]:
    folders = (*site.getsitepackages(), site.getusersitepackages())
    return {path for folder in folders for path in glob.glob(f"{folder}/*.dist-info")}


def preload() -> None:
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    for name in (*MACHINERY, *LIBRARIES):
        try:
            importlib.import_module(name)
        except Exception:  # The user may have removed or broken it, and will be told on importing it.
            traceback.print_exc()
    gc.freeze()  # A collection would copy pages that the kernels share.


def in_child(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(1)


def keep(order: bytes, lifeline: socket.socket) -> None:
    from .launch import run_kernel

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    language, cwd, folder = json.loads(order)
    pid = in_child(lambda: run_kernel(language, cwd, folder, lifeline))
    select.select([lifeline.fileno(), os.pidfd_open(pid)], [], [])
    os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with contextlib.suppress(ConnectionError):
        lifeline.sendall(json.dumps({"status": status}).encode() + b"\n")


def start_anew() -> NoReturn:
    """The order that waits will still be there."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.execv(sys.executable, sys.orig_argv)


def main() -> None:
    packages = installed()
    preload()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    orders = socket.socket(fileno=0)
    while orders.recv(1, socket.MSG_PEEK):
        if installed() != packages:
            start_anew()
        order, (descriptor,), _, _ = socket.recv_fds(orders, 64 << 10, 1)
        with socket.socket(fileno=descriptor) as lifeline:
            in_child(lambda: keep(order, lifeline))  # noqa: B023 (it is called at once)


if __name__ == "__main__":
    main()
