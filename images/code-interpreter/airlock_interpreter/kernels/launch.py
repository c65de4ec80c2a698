"""Turns a fork of the zygote into a Jupyter kernel."""

import json
import os
import socket
import sys
import sysconfig

import zmq
from ipykernel.kernelapp import IPKernelApp
from traitlets.config import Config

from .bash import BashKernel
from .python import PythonKernel, reseed


def configuration(language: str, folder: str) -> Config:
    config = Config()
    config.IPKernelApp.kernel_class = {"python": PythonKernel, "bash": BashKernel}[language]
    config.IPKernelApp.transport = "ipc"
    config.IPKernelApp.ip = f"{folder}/socket"
    config.IPKernelApp.connection_file = f"{folder}/connection.json"
    config.IPKernelApp.log_level = "CRITICAL"  # Or it prints advice for a terminal.
    config.Session.key = b""
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "nocolor"
    config.InteractiveShell.display_page = True  # So that `name?` gives a result.
    return config


def run_kernel(language: str, cwd: str, folder: str, lifeline: socket.socket) -> None:
    os.setsid()
    reseed()
    os.chdir(cwd)
    os.environ["PWD"] = cwd
    app = IPKernelApp.instance(config=configuration(language, folder))
    app.initialize([])
    # It waits for a service that is behind, instead of dropping output.
    app.iopub_thread.schedule(lambda: app.iopub_thread.socket.setsockopt(zmq.XPUB_NODROP, 1))
    sys.path.insert(sys.path.index(sysconfig.get_path("purelib")), "")  # Where IPython would, but for -P.
    for name in ("FORCE_COLOR", "CLICOLOR_FORCE"):  # Set for a notebook's sake.
        os.environ.pop(name, None)
    with lifeline:
        shell, iopub = (f"ipc://{app.ip}-{port}" for port in (app.shell_port, app.iopub_port))
        lifeline.sendall(json.dumps({"pid": os.getpid(), "shell": shell, "iopub": iopub}).encode() + b"\n")
    app.start()
