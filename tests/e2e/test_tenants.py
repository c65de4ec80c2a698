"""Tenants, keys, quotas and what is recorded of them, with real guests."""

import concurrent.futures
import json
import uuid

import e2b
import httpx
import pytest
from api_client import checked_client
from harness import DEADLINE, Sandbox, events, wait_until


class Team:
    """A new tenant. It stands in for the server, to a Sandbox of its own."""

    def __init__(self, server, **quotas):
        self.server, self.running, self.finish = server, True, lambda reply: reply.json()["operation"]
        self.document = server.api.get("/openapi.json").json()
        self.operator = checked_client(server, self.document)
        self.name = f"team-{uuid.uuid4()}"
        self.path = f"/v1/tenants/{self.name}"
        self.operator.post("/v1/tenants", json={"name": self.name, "quotas": quotas}).raise_for_status()
        self.api = self.client(self.key("admin"))

    def key(self, role, **fields):
        body = {"name": role, "role": role, **fields}
        return self.operator.post(f"{self.path}/keys", json=body).raise_for_status().json()

    def client(self, key):
        client = checked_client(self.server, self.document)
        client.headers["Authorization"] = f"Bearer {key['secret']}"
        return client

    def create(self, **fields):
        reply = self.api.post("/v1/sandboxes?wait=240", json={"template": "base", **fields})
        assert reply.json()["operation"]["state"] == "succeeded", reply.text
        return Sandbox(self, reply.json()["sandbox_id"])

    def act(self, sandbox, action):
        return self.api.post(f"{sandbox.path}:{action}?wait=240").json()["operation"]

    def used(self):
        return self.api.get(self.path).json()["usage"]


def test_of_many_creates_at_once_exactly_the_quota_get_a_vm(server):
    team = Team(server, sandboxes=2)
    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        replies = list(
            pool.map(lambda _: team.api.post("/v1/sandboxes?wait=240", json={"template": "base"}), range(12))
        )
    made = [Sandbox(team, reply.json()["sandbox_id"]) for reply in replies if reply.is_success]
    assert [reply.json()["code"] for reply in replies if reply.is_error] == ["quota_exceeded"] * 10
    assert team.used()["vcpu"] == 4
    assert server.api.get(made[0].path).status_code == 404
    for sandbox in made:
        assert sandbox.check("echo hi") == "hi"
        sandbox.delete()
    assert not any(team.used().values())


def test_stored_bytes_are_what_the_store_holds_whichever_snapshot_first_held_it(server):
    team = Team(server)
    with team.create() as sandbox:
        sandbox.check("head -c 8M /dev/urandom > file")
        first, second = (team.act(sandbox, "checkpoint")["result"]["snapshot_id"] for _ in range(2))
        assert team.api.get(f"/v1/snapshots/{second}").json()["stored_bytes"] < 8 << 20
        team.api.delete(f"/v1/snapshots/{first}").raise_for_status()
        team.operator.patch(f"{team.path}/quotas", json={"stored_bytes": 8 << 20}).raise_for_status()
        assert team.act(sandbox, "checkpoint")["terminal_error_code"] == "quota_exceeded"
        build = {"name": "more", "steps": [{"run": "true"}]}
        assert "stored_bytes" in team.api.post("/v1/builds?wait=240", json=build).json()["error"]["message"]
        team.api.delete(f"/v1/snapshots/{second}").raise_for_status()
        wait_until(lambda: team.used()["stored_bytes"] == 0, "the space is free")


def test_a_revocation_ends_what_e2bs_sdk_has_open_and_its_tokens_but_not_the_process(server):
    team = Team(server)
    key = team.key("member")
    options = {**server.e2b_options, "api_key": key["secret"].replace("alk_", "e2b_")}
    theirs = e2b.Sandbox.create(**options)
    with Sandbox(team, f"sbx_{uuid.UUID(theirs.sandbox_id)}") as sandbox:
        theirs.files.write("file", "kept")
        signed = theirs.download_url("file")
        assert httpx.get(signed, trust_env=False).text == "kept"
        command = theirs.commands.run("sleep 1000", background=True, timeout=DEADLINE)

        team.api.delete(f"{team.path}/keys/{key['id']}").raise_for_status()
        with pytest.raises(e2b.AuthenticationException, match="revoked"):
            command.wait()
        with pytest.raises(e2b.AuthenticationException):
            theirs.commands.run("true")
        assert httpx.get(signed, trust_env=False).status_code == 401
        assert len(team.api.get(f"{sandbox.path}/processes").json()["data"]) == 1

    log = team.api.get(f"{team.path}/audit-log", params={"key_id": key["id"]}).json()["data"]
    assert [(line["action"], line["target"], line["address"]) for line in reversed(log)] == [
        (action, sandbox.id, "127.0.0.1")
        for action in ("POST /v2/sandboxes", "POST /files", "GET /files", "POST /process.Process/Start")
    ]


def test_a_read_only_key_follows_events_and_usage_and_wakes_nothing(server):
    team = Team(server)
    key = team.key("read_only", expires_in="1h")
    watcher = team.client(key)
    assert watcher.get("/v1/whoami").json()["key"]["id"] == key["id"]
    with (
        watcher.stream("GET", "/v1/events", headers={"Accept": "text/event-stream"}) as stream,
        team.create() as sandbox,
    ):
        usage = wait_until(
            lambda: (u := watcher.get(f"{sandbox.path}/usage").json())["samples"] and u, "a sample"
        )
        sample = usage["samples"][-1]
        assert usage["vm_cpu_seconds"] > 0
        assert 0 < sample["memory_used_bytes"] < sample["memory_total_bytes"] <= 1 << 30
        later = watcher.get(f"{sandbox.path}/usage", params={"since": sample["time"]}).json()["samples"]
        assert sample not in later

        team.act(sandbox, "suspend")
        assert watcher.get(f"{sandbox.path}/usage").json()["vm_cpu_seconds"] is None
        assert watcher.get(f"{sandbox.path}/files", params={"path": "/etc/passwd"}).status_code == 403
        assert sandbox.get()["state"] == "suspended"
        seen = [event["event"]["state"] for _, event in zip(range(4), events(stream), strict=False)]
        assert seen == [None, "running", None, "suspended"]
    assert len(watcher.get("/v1/events").json()["data"]) == 6
    assert [key["role"] for key in team.api.get(f"{team.path}/keys").json()["data"]] == ["read_only", "admin"]


def test_a_json_log_has_a_line_for_each_request_whatever_it_holds(new_server):
    server = new_server("--log-format", "json", "--log-requests")
    request_id = '"}\\{'
    server.api.get("/v1/secrets/%0A%22%FF?a=hush", headers={"X-Request-Id": request_id})
    server.api.get(f"/v1/secrets/{server.key}")
    made = server.api.post("/v1/tenants", json={"name": "a"})
    assert server.stop() == 0

    text = server.log.read_text()
    assert server.key not in text and "hush" not in text
    lines = [json.loads(line) for line in text.splitlines()]
    assert all({"time", "level", "message"} <= line.keys() for line in lines)
    by_id = {line.get("request_id"): line for line in lines}
    assert by_id[request_id]["status"] == 400
    line = by_id[made.headers["x-request-id"]]
    assert (line["action"], line["status"], line["tenant"], line["target"]) == (
        "createTenant",
        201,
        "default",
        "a",
    )
