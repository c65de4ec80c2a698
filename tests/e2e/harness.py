"""A real server with real VMs, and the few ways in which tests talk to it."""

import base64
import contextlib
import dataclasses
import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import ssl
import subprocess
import time
from pathlib import Path

import httpx

AIRLOCK = os.environ["AIRLOCK_BIN"]
PREPARED = Path(os.environ["AIRLOCK_TEST_DATA"])
FIRECRACKER = os.environ.pop("AIRLOCK_FIRECRACKER", None)  # To a server it would mean --firecracker.
SERVER_UID = 1_900_000_000
FIRST_GATEWAY_UID = SERVER_UID + 1 + 65_536
DEADLINE = 240  # For anything at all. Guests may be emulated, on a busy machine.


def wait_until(condition, what, deadline=DEADLINE):
    """The first true value that `condition` gives."""
    end = time.monotonic() + deadline
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting until {what}"
        time.sleep(0.05)
    return value


def rounds(usual):
    """How often a test repeats itself. For a long run, set AIRLOCK_ROUNDS and pass --timeout."""
    return int(os.environ.get("AIRLOCK_ROUNDS", usual))


def copy_prepared_data(data_dir, prepared=PREPARED, parts=("images", "vmm", "state/bases")):
    """Gives a new data directory the images and bases of a prepared one, which never change."""
    (data_dir / "state").mkdir(parents=True, exist_ok=True)
    for part in parts:
        linked = subprocess.run(["cp", "-al", prepared / part, data_dir / part], capture_output=True)
        if linked.returncode != 0:  # Another file system.
            shutil.rmtree(data_dir / part, ignore_errors=True)
            subprocess.run(["cp", "-a", prepared / part, data_dir / part], check=True)
    return data_dir


def exports(outcome):
    """The variables that a finished `airlock env` printed."""
    assert outcome.returncode == 0, outcome.stderr
    return dict(word.split("=", 1) for word in shlex.split(outcome.stdout) if word != "export")


def events(response):
    """The frames of a streamed httpx response, each with its event's `id` (or None) under "id"."""
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(":")
            fields[name] = value.removeprefix(" ")
            continue
        if "data" in fields:
            yield {"id": fields.get("id"), **json.loads(fields["data"])}
        fields = {}


@dataclasses.dataclass
class Outcome:
    frames: list

    def output(self, stream):
        return b"".join(base64.b64decode(f["data_base64"]) for f in self.frames if f["type"] == stream)

    @property
    def stdout(self):
        return self.output("stdout").decode()

    @property
    def stderr(self):
        return self.output("stderr").decode()

    @property
    def exit_code(self):
        exits = [frame for frame in self.frames if frame["type"] == "process_exited"]
        assert len(exits) == 1, self.frames[-5:]
        return exits[0]["exit_code"]


@dataclasses.dataclass
class Sandbox:
    server: "Server"
    id: str

    @property
    def path(self):
        return f"/v1/sandboxes/{self.id}"

    def get(self):
        return self.server.api.get(self.path).raise_for_status().json()

    def run(self, command, **fields):
        """Runs an argv, or a string under `sh -c`, to its end."""
        body = {"command": ["sh", "-c", command] if isinstance(command, str) else command, **fields}
        headers = {"Accept": "text/event-stream"}
        with self.server.api.stream("POST", f"{self.path}/commands", json=body, headers=headers) as response:
            assert response.status_code == 201, response.read()
            outcome = Outcome(list(events(response)))
        if outcome.frames[-1].get("reason") == "error":
            print(self.server.api.get(self.path).text)  # If its VM has died, this says how.
        return outcome

    def check(self, command, **fields):
        """The output of a command that must succeed, stripped."""
        outcome = self.run(command, **fields)
        assert outcome.exit_code == 0, outcome.stdout + outcome.stderr
        return outcome.stdout.strip()

    def wait_for_state(self, state):
        return wait_until(lambda: (record := self.get())["state"] == state and record, f"it is {state}")

    def vmm_pid(self):
        """The process of its VMM, or None."""
        return self.member_pid(lambda uid: uid < FIRST_GATEWAY_UID)

    def gateway_pid(self):
        """The process of its gateway, or None. One that has died is soon replaced by another."""
        return self.member_pid(lambda uid: uid >= FIRST_GATEWAY_UID)

    def member_pid(self, has_its_uid):
        """A living process in its cgroup. One that is still root is neither the VMM nor the gateway yet."""
        for cgroup in Path("/proc").glob("[0-9]*/cgroup"):
            with contextlib.suppress(OSError):
                if f"/airlock/{self.id}." in cgroup.read_text() and (cgroup.parent / "cmdline").read_text():
                    uid = cgroup.parent.stat().st_uid
                    if uid > SERVER_UID and has_its_uid(uid):
                        return int(cgroup.parent.name)
        return None

    def delete(self):
        response = self.server.api.delete(self.path)
        if response.status_code != 404:
            assert self.server.finish(response)["state"] == "succeeded"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.server.running:
            self.delete()


class Server:
    """`airlock serve` on a data directory. It can be stopped and started again."""

    def __init__(self, data_dir, *flags):
        self.data_dir = data_dir
        self.flags = flags
        self.listen = "127.0.0.1:0"
        self.log = data_dir.with_suffix(".log")
        self.process = None

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        command = [AIRLOCK, "serve", "--data-dir", self.data_dir, "--listen", self.listen, *self.flags]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def announced():
            assert self.running, self.log.read_text()
            return re.search(r"serving on (\S+) with isolation (\S+):", self.log.read_text())

        self.url, self.isolation = wait_until(announced, "the server starts").groups()
        self.key = (self.data_dir / "api-key").read_text().strip()
        headers = {"Authorization": f"Bearer {self.key}"}
        self.api = httpx.Client(
            base_url=self.url, headers=headers, timeout=DEADLINE, trust_env=False, verify=self.trust()
        )
        wait_until(lambda: self.api.get("/health").is_success, "the server is healthy")
        return self

    def trust(self):
        """For a TLS client that accepts this server alone, at whatever address."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        for name in ("certificate.pem", "ca.pem"):
            if (self.data_dir / name).exists():
                context.load_verify_locations(self.data_dir / name)
        return context

    def stop(self, how=signal.SIGTERM):
        """Signals the server, and gives its exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(DEADLINE)
        finally:
            self.process.kill()

    def launcher_pid(self):
        pid = self.process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])

    def leases(self):
        """A file for each of its jails."""
        holder = hashlib.sha256(bytes(self.data_dir.resolve())).hexdigest()
        found = []
        for lease in Path("/run/airlock/leases").glob("*"):
            with contextlib.suppress(FileNotFoundError):  # Just released.
                found += [lease] if lease.read_text().startswith(holder) else []
        return found

    def finish(self, response):
        """The operation that a 202 names, once it has ended."""
        assert response.status_code == 202, response.text
        path = f"/v1/operations/{response.json()['operation_id']}"
        return wait_until(lambda: (op := self.api.get(path).json())["completed_at"] and op, "it completes")

    def create(self, **fields):
        """A running sandbox. As a context manager, it deletes itself."""
        response = self.api.post("/v1/sandboxes", json={"template": "base", **fields})
        operation = self.finish(response)
        assert operation["state"] == "succeeded", operation
        return Sandbox(self, response.json()["sandbox_id"])

    @property
    def environment(self):
        """For a CLI that finds this server through its data directory."""
        inherited = {k: v for k, v in os.environ.items() if k not in ("AIRLOCK_URL", "AIRLOCK_API_KEY")}
        return {**inherited, "AIRLOCK_DATA_DIR": str(self.data_dir)}

    @property
    def e2b_environment(self):
        """The variables that `eval "$(airlock env)"` sets."""
        return exports(self.cli("env"))

    @property
    def e2b_options(self):
        """Keyword arguments that point a call of E2B's Python SDK at this server."""
        variables = self.e2b_environment
        names = ("api_key", "api_url", "sandbox_url", "domain")
        return {name: variables[f"E2B_{name.upper()}"] for name in names}

    def cli(self, *arguments, **options):
        """Runs `airlock ARGUMENTS` against this server. The options are subprocess.run's."""
        defaults = {"env": self.environment, "capture_output": True, "text": True, "timeout": DEADLINE}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run([AIRLOCK, *arguments], **{**defaults, **options})
