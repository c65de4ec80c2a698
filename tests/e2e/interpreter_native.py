"""A pytest plugin: the code interpreter's service on this machine, where it is far quicker than emulated.

PYTEST_DONT_REWRITE, as tests also import it.
"""

import base64
import contextlib
import dataclasses
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest
from harness import DEADLINE, wait_until

SOURCE = Path(__file__).parents[2] / "images/code-interpreter"
NODE = os.environ.get("AIRLOCK_TEST_NODE")

needs_node = pytest.mark.skipif(not NODE, reason="there is no recent Node.js; see CONTRIBUTING.md")


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


@dataclasses.dataclass
class Execution:
    events: list

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def printed(self, stream="stdout"):
        return "".join(event["text"] for event in self.of(stream))

    @property
    def error(self):
        (error,) = self.of("error")
        return error

    @property
    def results(self):
        assert not self.of("error"), self.events
        return self.of("result")

    @property
    def text(self):
        (main,) = (result for result in self.results if result["is_main_result"])
        return main["text"]


class Service:
    """It has a host name of its own, which its code may change."""

    def __init__(self, folder):
        self.home = folder / "home"
        self.home.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        environment = {
            "PATH": f"{Path(NODE).parent}:{os.defpath}" if NODE else os.defpath,
            "LANG": "C.UTF-8",
            "HOME": folder,
            "PYTHONPATH": SOURCE,
            "PYTHONPYCACHEPREFIX": folder / "compiled",
            "PYTHONUSERBASE": folder / "user",
        }
        python = os.environ["AIRLOCK_TEST_INTERPRETER_PYTHON"]
        flags = (f"--port={port}", f"--home={self.home}", f"--sockets={folder}")
        self.log = folder / "log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["unshare", "--uts", python, "-P", "-m", "airlock_interpreter.service", *flags],
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=DEADLINE, trust_env=False)

    def is_healthy(self):
        assert self.process.poll() is None, self.log.read_text()
        with contextlib.suppress(httpx.ConnectError):
            return self.http.get("/health").is_success

    @contextlib.contextmanager
    def stream(self, code, sandbox_variables=None, path="/execute", **fields):
        """Gives the events as they come. Leaving hangs up."""
        headers = {}
        if sandbox_variables is not None:
            joined = "".join(f"{name}={value}\0" for name, value in sandbox_variables.items())
            headers["Airlock-Variables"] = base64.b64encode(joined.encode()).decode()
        with self.http.stream("POST", path, json={"code": code, **fields}, headers=headers) as response:
            assert response.status_code == 200, response.read()
            lines = (line.encode("ascii") for line in response.iter_lines())
            yield (json.loads(line, parse_constant=refuse_constant) for line in lines)

    def run(self, code, **options):
        with self.stream(code, **options) as events:
            *before, last = events
        assert last == {"type": "end_of_execution"}
        return Execution(before)

    def create(self, **fields):
        return self.http.post("/contexts", json=fields).raise_for_status().json()["id"]


@pytest.fixture(scope="session")
def service():
    with tempfile.TemporaryDirectory() as folder:  # With a short name, for the sockets' sake.
        shared = Service(Path(folder))
        try:
            wait_until(shared.is_healthy, "the service is healthy")
            yield shared
        finally:
            shared.process.kill()
            shared.process.wait(DEADLINE)
            print(shared.log.read_text()[-4000:])  # Shown if a test has failed.
            wait_until(lambda: not processes_under(folder), "its kernels have ended")


def processes_under(home):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            found += (
                [environment.parent.name] if f"HOME={home}\0".encode() in environment.read_bytes() else []
            )
    return found
