"""Sandboxes from create to delete: operations, races, admission, deaths, restarts and tenants."""

import contextlib
import hashlib
import os
import re
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from harness import DEADLINE, Sandbox, events

BASE = {"template": "base"}


def begin_create(server, headers=None, **fields):
    """The reply to a create that does not wait for its sandbox."""
    return server.api.post("/v1/sandboxes", params={"wait": 0}, json={**BASE, **fields}, headers=headers)


def listed(server, **query):
    return [item["id"] for item in server.api.get("/v1/sandboxes", params=query).json()["data"]]


def details(error):
    return {detail["key"]: detail["value"] for detail in error["details"]}


def files_of(sandbox):
    return list((sandbox.server.data_dir / "state").rglob(f"*{sandbox.id}*"))


def database(server):
    return server.data_dir / "state" / "airlock.db"


@contextlib.contextmanager
def sleeping_in(sandbox):
    """The rest of the frames of a command that has started and will not end by itself."""
    request = {"json": {"command": ["sleep", "3600"]}, "headers": {"Accept": "text/event-stream"}}
    with sandbox.server.api.stream("POST", f"{sandbox.path}/commands", **request) as response:
        frames = events(response)
        assert any(frame["type"] == "process_started" for frame in frames)
        yield frames


def test_a_sandbox_is_created_listed_and_deleted_and_its_operations_remain(server):
    batch = str(uuid.uuid4())
    created = begin_create(server, name="first", metadata={"batch": batch, "n": 1}, env={"SECRET": "s3cr3t"})
    first = Sandbox(server, created.json()["sandbox_id"])
    assert first.check("echo $SECRET") == "s3cr3t"  # Waits for the sandbox by itself.
    assert server.finish(created)["state"] == "succeeded"
    record = first.get()
    assert (record["state"], record["isolation"]) == ("running", server.isolation)
    assert record["metadata"] == {"batch": batch, "n": 1}
    assert "s3cr3t" not in str(record)

    with server.create(metadata={"batch": batch}) as second:
        assert listed(server, metadata=f"batch={batch}") == [second.id, first.id]
        assert listed(server, metadata=f"batch={batch}", name="first") == [first.id]

    assert files_of(first) and first.vmm_pid()
    with sleeping_in(first) as frames:
        deleted = server.api.delete(first.path, headers={"Idempotency-Key": batch})
        assert [details(frame)["state"] for frame in frames if frame["type"] == "error"] == ["deleting"]
    assert server.finish(deleted)["state"] == "succeeded"
    assert server.finish(created)["state"] == "succeeded"
    assert server.api.get(first.path).status_code == 404
    assert listed(server, metadata=f"batch={batch}") == []
    assert not files_of(first) and not first.vmm_pid()
    replayed = server.api.delete(first.path, headers={"Idempotency-Key": batch})
    assert replayed.json()["operation_id"] == deleted.json()["operation_id"]


def test_creates_that_race_with_one_key_make_one_sandbox(server):
    name = str(uuid.uuid4())
    headers = {"Idempotency-Key": name}
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: begin_create(server, headers, name=name), range(8)))
    (only,) = listed(server, name=name)
    with Sandbox(server, only):
        assert {reply.json()["sandbox_id"] for reply in replies} == {only}
        assert begin_create(server, headers, name="other").json()["code"] == "idempotency_conflict"


def test_deletes_that_race_a_create_and_each_other_leave_nothing(server):
    for delay in (0, 0.01, 0.03, 0.06, 0.1, 0.2, 0.4):  # Whichever step of the create each one meets.
        created = begin_create(server)
        sandbox = Sandbox(server, created.json()["sandbox_id"])
        time.sleep(delay)
        with ThreadPoolExecutor(3) as pool:
            replies = list(pool.map(server.api.delete, [sandbox.path] * 3))
        accepted = [reply for reply in replies if reply.status_code != 404]
        assert len({server.finish(reply)["id"] for reply in accepted}) == 1
        assert server.finish(accepted[0])["state"] == "succeeded"
        assert server.finish(created)["state"] in ("canceled", "succeeded")
        assert not files_of(sandbox) and not sandbox.vmm_pid()


def test_a_create_waits_for_room_and_is_refused_if_none_comes(new_server):
    machine_mib = int(re.search(r"MemTotal:\s+(\d+)", Path("/proc/meminfo").read_text())[1]) / 1024
    room_for_one = f"{1536 / machine_mib:.6f}"
    server = new_server("--memory-overcommit", room_for_one, "--admission-wait", "5")
    never = begin_create(server, resources={"memory_mib": 2048})
    assert (never.status_code, details(never.json())) == (400, {"field": "resources.memory_mib"})

    first = server.create()
    key = {"Idempotency-Key": "second"}
    began = time.monotonic()
    refused = begin_create(server, key)
    assert time.monotonic() - began >= 5
    assert refused.status_code == 503
    assert (refused.json()["code"], refused.json()["retryable"]) == ("capacity_unavailable", True)
    assert listed(server) == [first.id]

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(begin_create, server, key)
        first.delete()
        assert server.finish(waiting.result(DEADLINE))["state"] == "succeeded"


def test_a_sandbox_whose_vmm_is_killed_fails_with_its_last_console_lines(server):
    with server.create() as sandbox:
        sandbox.check(
            "echo last words >/dev/console && stty -F /dev/console sane", user="root"
        )  # stty drains.
        with sleeping_in(sandbox) as frames:
            os.kill(sandbox.vmm_pid(), signal.SIGKILL)
            assert [frame["type"] for frame in frames] == ["error", "closed"]
        record = sandbox.wait_for_state("failed")
        assert record["failure_code"] == "runtime_failure"
        assert record["failure_reason"]
        assert "last words" in record["console"]
        refused = server.api.post(f"{sandbox.path}/commands", json={"command": ["true"]})
        assert refused.status_code == 409
        assert details(refused.json()) == {"reason": "sandbox_not_running", "state": "failed"}
        assert files_of(sandbox)
    assert not files_of(sandbox)


def test_the_database_holds_only_hashes_of_keys_and_tokens(server, sandbox):
    token = server.api.post(f"{sandbox.path}/commands", json={"command": ["true"]}).json()["attach"]["token"]
    files = list(database(server).parent.glob("airlock.db*"))
    stored = b"".join(file.read_bytes() for file in files)
    for secret in (server.key, token):
        assert hashlib.sha256(secret.encode()).hexdigest().encode() in stored
        assert secret[4:].encode() not in stored
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


def test_another_tenant_sees_nothing(server, sandbox):
    server.api.post("/v1/tenants", json={"name": "other"}).raise_for_status()
    key = server.api.post("/v1/tenants/other/keys", json={"name": "a", "role": "admin"}).json()["secret"]
    with sleeping_in(sandbox):
        (process,) = (p["process_id"] for p in server.api.get(f"{sandbox.path}/processes").json()["data"])
    created = begin_create(server)
    Sandbox(server, created.json()["sandbox_id"]).delete()

    headers = {"Authorization": f"Bearer {key}"}
    with httpx.Client(base_url=server.url, headers=headers, timeout=DEADLINE, trust_env=False) as other:
        assert other.get("/v1/sandboxes").json() == {"data": [], "next_cursor": None}
        assert other.get(f"/v1/operations/{created.json()['operation_id']}").status_code == 404
        missing = f"sbx_{uuid.uuid4()}"
        for method, rest, body in [
            ("GET", "", None),
            ("DELETE", "", None),
            ("POST", "/commands", {"command": ["true"]}),
            ("GET", "/processes", None),
            ("POST", f"/processes/{process}:kill", None),
            ("GET", "/sessions", None),
            ("POST", f"/sessions/{process}:token", None),
            ("DELETE", f"/sessions/{process}", None),
            ("POST", "/files:stat", {"path": "/"}),
            ("GET", "/files?path=/etc/hostname", None),
        ]:
            theirs = other.request(method, sandbox.path + rest, json=body)
            nobodys = other.request(method, f"/v1/sandboxes/{missing}{rest}", json=body)
            assert (theirs.status_code, nobodys.status_code) == (404, 404), rest
            assert theirs.json()["message"].replace(sandbox.id, missing) == nobodys.json()["message"]
    assert "state" not in server.api.get(f"{sandbox.path}/processes/{process}").raise_for_status().json()
