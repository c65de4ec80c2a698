"""A tenant's client, which tries again wherever the API tells it to, and accepts no internal error."""

import json
import re
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import httpx

from .ledger import DEADLINE, Ledger, Violation

Json = Any
STREAM = {"Accept": "text/event-stream"}
# How E2B's API tells of an operation that has failed. On /v1 that is a state, and no error.
FAILED_OPERATION = re.compile(r'\{"code":500,"message":"\w+ sandbox [0-9a-f]{32}: ')


class Interrupted(Exception):
    """A request has not done its work, or may not have. A fault has to explain that."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Violation(otherwise)


def describe(reply: httpx.Response) -> str:
    return f"{reply.request.method} {reply.request.url.path} gave {reply.status_code}: {reply.text[:500]}"


def events(reply: httpx.Response) -> Iterator[Json]:
    return (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))


class Client:
    def __init__(self, url: str, key: str, ledger: Ledger) -> None:
        self.url, self.key, self._ledger = url, key, ledger
        self.http = self._connect()

    def _connect(self) -> httpx.Client:
        headers = {"Authorization": f"Bearer {self.key}"}
        # There is no TLS here, and loading the roots is slow.
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=DEADLINE, trust_env=False, verify=False
        )

    def hang_up(self) -> None:
        self.http.close()
        self.http = self._connect()

    def attempt(self, method: str, path: str, **options: Any) -> httpx.Response:
        """One request, and a reply of any status that a correct server can give."""
        self._ledger.count("requests")
        try:
            reply = self.http.request(method, path, **options)
        except httpx.TimeoutException as error:
            raise Violation(f"{method} {path} had no reply in {DEADLINE} s") from error
        except httpx.TransportError as error:
            raise Interrupted(f"{method} {path}: {error!r}") from error
        if reply.status_code == 500 and FAILED_OPERATION.match(reply.text):
            raise Interrupted(describe(reply))
        require(reply.status_code != 500, describe(reply))
        return reply

    def once(self, method: str, path: str, **options: Any) -> httpx.Response:
        reply = self.attempt(method, path, **options)
        if not reply.is_success:
            raise Interrupted(describe(reply))
        return reply

    def insist(self, method: str, path: str, **options: Any) -> httpx.Response:
        """The first reply that does not invite another try."""
        start = time.monotonic()
        while True:
            try:
                reply = self.attempt(method, path, **options)
                if reply.status_code != 503:
                    return reply
                reason = describe(reply)
            except Interrupted as interruption:
                reason = str(interruption)
            is_about_a_gateway = "not_in_force" in reason
            require(is_about_a_gateway or self._ledger.faults_since(start), f"with no fault, {reason}")
            require(time.monotonic() < start + DEADLINE, f"for {DEADLINE} s, {reason}")
            time.sleep(0.3)

    def call(self, method: str, path: str, body: Json = None) -> Json:
        """For a request that can be repeated, and must succeed."""
        reply = self.insist(method, path, json=body)
        require(reply.is_success, describe(reply))
        return reply.json() if reply.content else None

    def remove(self, path: str) -> None:
        """An earlier try may have removed it already."""
        reply = self.insist("DELETE", path)
        require(reply.is_success or reply.status_code == 404, describe(reply))
        require(self.insist("GET", path).status_code == 404, f"{path} is there after its delete")

    def poll(self, path: str, until: Callable[[Json], object]) -> Json:
        end = time.monotonic() + DEADLINE
        while not until(record := self.call("GET", path)):
            require(time.monotonic() < end, f"{path} stays {record}")
            time.sleep(0.1)
        return record

    def operate(self, method: str, path: str, body: Json = None) -> Json:
        """Gives the operation once it has ended. Its key makes sure that there is only one."""
        reply = self.insist(method, path, json=body, headers={"Idempotency-Key": str(uuid.uuid4())})
        require(reply.status_code == 202, describe(reply))
        handle = reply.json()
        operation = handle.get("operation") or self.poll(
            f"/v1/operations/{handle['operation_id']}?wait=20", lambda record: record["completed_at"]
        )
        return {**operation, "sandbox_id": handle["sandbox_id"]}
