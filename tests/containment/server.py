"""A real `airlock serve`, and its API. Nothing here stops one: it ends with the suite's PID namespace."""

import contextlib
import http.client
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

DEADLINE = 600  # For the product to do anything at all. It may have to boot a guest, emulated twice over.


class SuiteError(Exception):
    """The suite could not set a case up, so the case shows nothing."""


def wait_until(condition: Callable[[], T | None], what: str, deadline: float = DEADLINE) -> T:
    """The first true value that `condition` gives."""
    end = time.monotonic() + deadline
    while not (value := condition()):
        if time.monotonic() > end:
            raise SuiteError(f"gave up waiting until {what}")
        time.sleep(0.02)
    return value


def share_files(source: Path, target: Path) -> None:
    """Copies a folder whose files never change, with hard links where it can."""

    def link(old: str, new: str) -> None:
        try:
            os.link(old, new)
        except OSError:
            shutil.copy2(old, new)

    shutil.copytree(source, target, symlinks=True, copy_function=link)
    for copied in (target, *target.rglob("*")):
        original = (source / copied.relative_to(target)).lstat()
        os.lchown(copied, original.st_uid, original.st_gid)


class Server:
    """It listens on all the host's addresses, which is the worst case for the API's guard."""

    def __init__(
        self, program: Path, data_dir: Path, flags: Sequence[str], environment: dict[str, str]
    ) -> None:
        self.data_dir = data_dir
        self.log = data_dir.with_suffix(".log")
        command = [str(program), "serve", "--data-dir", str(data_dir), "--pool", "0", "--verbose"]
        command += ["--listen", "0.0.0.0:0", "--allow-emulation", "--config", os.devnull, *flags]
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"PATH": os.environ["PATH"], **environment},
                start_new_session=True,
            )
        announcement = wait_until(self._announcement, "the server starts")
        self.port, self.isolation = int(announcement[1]), announcement[2]
        self.key = (data_dir / "api-key").read_text().strip()

    def _announcement(self) -> re.Match[str] | None:
        if self._process.poll() is not None:
            raise SuiteError(f"the server ended: {self.log.read_text().strip()[-2000:]}")
        return re.search(r"serving on \S+:(\d+) with isolation (\S+):", self.log.read_text())

    def launcher_pid(self) -> int:
        pid = self._process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Sends bytes as they are, and any other body as JSON. Gives the reply, which must be a success."""
        headers = {"Authorization": f"Bearer {self.key}"}
        if body is not None:
            headers["Content-Type"] = "application/" + ("octet-stream" if isinstance(body, bytes) else "json")
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, DEADLINE)) as connection:
            connection.request(method, path, content, headers)
            response = connection.getresponse()
            reply = response.read()
        if response.status >= 300:
            raise SuiteError(f"{method} {path} gave {response.status}: {reply.decode(errors='replace')}")
        return json.loads(reply) if reply else None

    def operate(self, method: str, path: str, body: object = None) -> Any:
        """Likewise, for a call that starts an operation. Gives that, once it has succeeded."""
        handle = self.call(method, path, body)
        operation = self.call("GET", f"/v1/operations/{handle['operation_id']}?wait=300")
        if operation["state"] != "succeeded":
            raise SuiteError(f"{method} {path} is {operation['state']}: {operation['terminal_error']}")
        return {"sandbox_id": handle["sandbox_id"], "result": operation.get("result")}
