"""Clients that create, write, suspend and wake as a seed tells them, and note all that they are told."""

import base64
import itertools
import random
import time
import uuid

import httpx
from clients import is_retryable
from harness import DEADLINE, events
from history import Step
from watcher import START_PULSE

PLACES = {"memory": "/dev/shm/written", "disk": "/home/user/written"}
RESTING_STATES = ("running", "suspended", "failed", "stopped")
PATIENCE = 2 * DEADLINE


class Actor:
    """One client with one sandbox at a time. It sends each request to either replica."""

    def __init__(self, cluster, tenant, name, seed, steps):
        self.name, self.steps = name, steps
        self.random = random.Random(f"{seed} {name}")
        self.apis = [tenant.via(replica).api for replica in cluster.replicas]
        self.numbers = itertools.count(1)
        self.sandbox = self.path = self.checkpoint_id = None
        self.state = "absent"

    def record(self, kind, start, outcome="ok", value=None, place="", note=""):
        self.steps.append(Step(self.sandbox, kind, outcome, value, place, start, time.monotonic(), note))
        assert outcome != "wrong", self.steps[-1]

    def send(self, method, path, **options):
        """The reply, or None if there was none."""
        try:
            return self.random.choice(self.apis).request(method, path, timeout=45, **options)
        except httpx.TransportError:
            return None

    def insist(self, method, path, until=lambda reply: True, **options):
        """Repeats a request for as long as a client is meant to."""
        end = time.monotonic() + PATIENCE
        while True:
            reply = self.send(method, path, **options)
            if reply is not None and not is_retryable(reply) and (reply.is_error or until(reply.json())):
                return reply
            assert time.monotonic() < end, (
                f"{self.sandbox} gave up on {method} {path}: {reply and reply.text}"
            )
            time.sleep(0.5)

    def operate(self, kind, method, path, body=None, value=None):
        """Gives the operation once it has ended. Its key makes sure that there is only one."""
        start = time.monotonic()
        reply = self.insist(method, path, json=body, headers={"Idempotency-Key": str(uuid.uuid4())})
        if reply.status_code != 202:
            self.record(kind, start, "wrong", note=reply.text)
        handle = reply.json()
        operation = handle.get("operation")
        if not operation:
            reply = self.insist(
                "GET", f"/v1/operations/{handle['operation_id']}", lambda o: o["completed_at"]
            )
            if reply.is_error:
                self.record(kind, start, "wrong", note=reply.text)
            operation = reply.json()
        self.path = f"/v1/sandboxes/{handle['sandbox_id']}"
        if operation["state"] != "succeeded":
            self.record(kind, start, "refused", note=str(operation["terminal_error"]))
            return None
        value = operation["result"]["snapshot_id"] if kind == "checkpoint" else value
        self.record(kind, start, value=value, note=handle["sandbox_id"])
        return value or True

    def look(self):
        start = time.monotonic()
        reply = self.insist("GET", self.path, lambda record: record["state"] in RESTING_STATES)
        if reply.status_code not in (200, 404):
            self.record("look", start, "wrong", note=reply.text)
        self.state = reply.json().get("state", "absent")
        self.record("look", start, value=self.state, note=reply.json().get("failure_reason") or "")

    def create(self):
        self.sandbox, self.checkpoint_id = f"{self.name}-{next(self.numbers)}", None
        body = {"template": "base", "name": self.sandbox, "auto_lifecycle": {}}
        self.operate("create", "POST", "/v1/sandboxes", body)

    def start_pulse(self):
        headers = {"Accept": "text/event-stream"}
        reply = self.send("POST", f"{self.path}/commands", json={"command": START_PULSE}, headers=headers)
        frames = events(reply) if reply is not None and reply.is_success else []
        return any(frame["type"] == "process_exited" and frame["exit_code"] == 0 for frame in frames)

    def checkpoint(self):
        self.checkpoint_id = (
            self.operate("checkpoint", "POST", f"{self.path}:checkpoint") or self.checkpoint_id
        )

    def rollback(self):
        body = {"snapshot_name": self.checkpoint_id}
        self.operate("rollback", "POST", f"{self.path}:rollback", body, self.checkpoint_id)

    def suspend(self):
        self.operate("suspend", "POST", f"{self.path}:suspend")

    def wake(self):
        self.operate("wake", "POST", f"{self.path}:wake")

    def delete(self):
        self.operate("delete", "DELETE", self.path)

    def write(self):
        """Is never repeated. A refusal that invites another try promises that nothing was written."""
        start, number, place = time.monotonic(), next(self.numbers), self.random.choice(list(PLACES))
        data = base64.b64encode(b"%d\n" % number).decode()
        body = {"path": PLACES[place], "data_base64": data, "append": True}
        reply = self.send("POST", f"{self.path}/files:write", json=body)
        if reply is None or (reply.status_code == 503 and "may_have_written" in reply.text):
            outcome = "unknown"
        else:
            outcome = outcome_of(reply)
        self.record("write", start, outcome, number, place, "" if reply is None else reply.text)

    def read(self):
        """Whether both files could be read."""
        for place, path in PLACES.items():
            start = time.monotonic()
            reply = self.send("GET", f"{self.path}/files", params={"path": path})
            if reply is None:
                return False
            if reply.status_code == 404 and {"key": "resource", "value": "path"} in reply.json()["details"]:
                self.record("read", start, value=[], place=place)
            elif reply.is_success:
                self.record("read", start, value=[int(word) for word in reply.text.split()], place=place)
            else:
                self.record("read", start, outcome_of(reply), place=place, note=reply.text)
                return False
        return True

    def repair(self):
        """Gives the step towards a running sandbox with a checkpoint, or None if it has that."""
        if self.state == "absent":
            return self.create
        if self.state == "suspended":
            return self.wake
        if self.state != "running":
            return self.rollback if self.checkpoint_id else self.delete
        if not self.checkpoint_id:
            return lambda: self.start_pulse() and self.checkpoint()
        return None

    def do(self, action):
        action()
        self.look()

    def wander(self, stop):
        weights = {self.write: 10, self.read: 3, self.suspend: 3, self.checkpoint: 1, self.delete: 1}
        while not stop.wait(self.random.uniform(0.1, 0.6)):
            self.do(self.repair() or self.random.choices(list(weights), list(weights.values()))[0])

    def verify(self):
        """Gets its sandbox running, and reads all that it holds."""
        end = time.monotonic() + PATIENCE
        if self.path:
            self.look()
        while (action := self.repair()) or not self.read():
            assert time.monotonic() < end, f"{self.sandbox} stays unusable"
            self.do(action or (lambda: time.sleep(0.5)))

    def get_ready_to(self, kind):
        """Leaves it so that this action is next, with writes at stake that no checkpoint has."""
        if kind != "create":
            self.verify()
            for _ in range(3):
                self.write()
        if kind == "wake":
            self.do(self.suspend)
        elif kind == "create" and self.state != "absent":
            self.do(self.delete)


def outcome_of(reply):
    if reply.is_success:
        return "ok"
    is_asleep = reply.status_code == 409 and "sandbox_not_running" in reply.text
    return "refused" if is_asleep or is_retryable(reply) else "wrong"
