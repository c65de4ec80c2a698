"""One sandbox as its client knows it, and the ways to find out whether that is so."""

import base64
import dataclasses
import hashlib
import time

from .client import STREAM, Client, Interrupted, Json, events, require
from .contents import DISK, MEMORY, PREFIX, Contents
from .ledger import Ledger

WITH_MEMORY = ("running", "paused", "suspended")
AT_REST = (*WITH_MEMORY, "stopped", "failed")


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def output_of(frames: list[Json]) -> tuple[int, bytes]:
    """A whole command's exit code and standard output."""
    exits = [frame for frame in frames if frame["type"] == "process_exited"]
    if not exits:
        raise Interrupted(f"a command ended with {frames[-2:]}")
    pieces = (base64.b64decode(frame["data_base64"]) for frame in frames if frame["type"] == "stdout")
    return exits[0]["exit_code"], b"".join(pieces)


@dataclasses.dataclass
class Sandbox:
    client: Client
    ledger: Ledger
    id: str
    contents: Contents
    vm_since: float  # Its present VM, if it has one, began no earlier.
    metadata: dict[str, int]
    has_network: bool
    state: str = "running"
    seen_at: float = dataclasses.field(default_factory=time.monotonic)  # When it had that state.
    is_checked: bool = False  # Nothing has happened to it since its contents were compared.
    checkpoints: dict[str, Contents] = dataclasses.field(default_factory=dict)

    @property
    def path(self) -> str:
        return f"/v1/sandboxes/{self.id}"

    @property
    def may_have_lost_its_vm(self) -> bool:
        return "vmm" in self.ledger.faults_since(self.vm_since, [self.id])

    def become(self, state: str, start: float) -> None:
        if state == "running" and self.state not in ("running", "paused"):
            self.vm_since = start
        if self.state in WITH_MEMORY and state not in WITH_MEMORY:
            self.contents.lose_memory()
        self.is_checked = self.is_checked and state == self.state
        self.state, self.seen_at = state, start

    def look(self, *also_possible: str) -> None:
        """Compares its record, and takes on a state that a fault explains."""
        start = time.monotonic()
        record = self.client.poll(self.path, lambda record: record["state"] in AT_REST)
        state, possible = record["state"], {self.state, *also_possible}
        if "server" in self.ledger.faults_since(self.seen_at) and possible & {"running", "paused"}:
            possible.add("suspended")
        if self.may_have_lost_its_vm and possible & {"running", "paused"}:
            possible |= {"failed", "stopped"}
        why = f"{record['failure_reason']} {record['console']}"
        require(state in possible, f"is {state}, and not {self.state}: {why}")
        require(record["metadata"] == self.metadata, f"has {record['metadata']}, and not {self.metadata}")
        self.become(state, self.seen_at)
        self.seen_at = start

    def run(self, *argv: str) -> tuple[int, bytes]:
        reply = self.client.once("POST", f"{self.path}/commands", json={"command": argv}, headers=STREAM)
        return output_of(list(events(reply)))

    def download(self, path: str) -> bytes:
        return self.client.once("GET", f"{self.path}/files", params={"path": path}).content

    def check(self) -> None:
        """Reads back every write, and looks for those that it should not have."""
        found: dict[str, str] = {}
        for folder in (MEMORY, DISK):
            listing = self.client.once("POST", f"{self.path}/files:list", json={"path": folder}).json()
            paths = {entry["path"] for entry in listing["entries"] if entry["name"].startswith(PREFIX)}
            found |= {path: digest_of(self.download(path)) for path in paths - self.contents.doubtful}
        processes = []
        if self.contents.processes:
            processes = self.client.once("GET", f"{self.path}/processes").json()["data"]
        problems = list(self.contents.compare(found, (process["process_id"] for process in processes)))
        require(not problems, "; ".join(problems))
        self.ledger.count("files read back", len(found))
        self.is_checked = True
