"""Any replica takes any request. Each test runs through the tenant's owner, and through the other replica."""

import contextlib
import hashlib
import json
import os
import random
import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import port_services
import pytest
from build_client import build, upload
from clients import Client, via
from egress_client import credential, policy, store_secret
from harness import DEADLINE, Outcome, Sandbox, wait_until
from port_client import by_headers, by_name, close_port, open_port, start_services, stranger
from test_streams import bearer, create, first, follow, open_socket
from test_suspend import count, renewed, start_counter, succeed
from websockets.sync.client import connect

SCENARIOS = Path(port_services.__file__).parent / "clients"
short_if_passed_on = pytest.mark.parametrize(
    "way", ["owner", pytest.param("other", marks=pytest.mark.short)], indirect=True
)


@pytest.fixture(params=["owner", "other"])
def way(request):
    return request.param


@pytest.fixture
def tenant(cluster, way):
    """Its requests go to the second replica."""
    return cluster.new_tenant(cluster.replicas[way == "owner"]).via(cluster.replicas[1])


@pytest.fixture
def elsewhere(cluster, tenant):
    return tenant.via(cluster.replicas[0])


@short_if_passed_on
def test_commands_streams_sockets_and_files(cluster, tenant, elsewhere):
    sandbox = tenant.create(env={"WHO": "me"})
    assert sandbox.id in elsewhere.sandboxes()
    done = sandbox.run("echo $WHO; echo oh >&2; exit 3")
    assert (done.stdout, done.stderr, done.exit_code) == ("me\n", "oh\n", 3)
    assert first(iter(done.frames), "attached")["current_node_id"]

    # A token and a position from one replica are good at the other.
    session = create(sandbox, command=["sh", "-c", "echo one; read a; echo $a"], stdin=True)
    with open_socket(tenant, session) as socket:
        socket.await_output("one")
    with follow(tenant, session) as frames:
        position = first(frames, "stdout")["id"]
    for transport in ("header", "protocol", "frame"):
        with open_socket(tenant, create(sandbox, command=["head", "-n1"], stdin=True), transport) as socket:
            socket.type(f"{transport}\n".encode())
            assert socket.finish().stdout == f"{transport}\n"
    with open_socket(tenant, session) as socket:
        socket.type(b"two\n")
        socket.finish()
    with follow(elsewhere, session, position) as frames:
        assert Outcome(list(frames)).stdout == "two\n"

    content = random.Random(1).randbytes(5 << 20)
    chunks = (content[at : at + 100_000] for at in range(0, len(content), 100_000))
    tenant.api.put(f"{sandbox.path}/files?path=big", content=chunks).raise_for_status()
    for client in (tenant, elsewhere):
        assert client.api.get(f"{sandbox.path}/files?path=big").content == content
    assert tenant.api.head(f"{sandbox.path}/files?path=big").status_code == 200
    assert tenant.api.get(f"{sandbox.path}/files?path=missing").status_code == 404
    sandbox.delete()
    assert elsewhere.api.get(sandbox.path).status_code == 404


def test_a_terminal_a_watch_and_events(tenant):
    sandbox = tenant.create()
    with open_socket(tenant, create(sandbox, "terminal", size={"cols": 97, "rows": 31})) as terminal:
        terminal.type(b"stty size\n")
        terminal.await_output("31 97")
    with follow(tenant, create(sandbox, "file-watch", path="/home/user")) as frames:
        first(frames, "attached")
        sandbox.check("touch new")
        assert first(frames, "file_event")["path"].endswith("new")
    with tenant.api.stream("GET", "/v1/events?after=0", headers={"Accept": "text/event-stream"}) as reply:
        succeed(sandbox, "pause")
        assert any('"state":"paused"' in line for line in reply.iter_lines())
    wait_until(lambda: tenant.api.get(f"{sandbox.path}/usage").json()["vm_cpu_seconds"], "it has used some")


def test_ports(tenant):
    sandbox, port = start_services(tenant.create()), port_services.HTTP
    visitor = stranger(tenant)
    assert visitor.get("/", headers=by_name(sandbox, port)).is_error
    open_port(sandbox, port, visibility="public")
    body = os.urandom(2 << 20)
    for route in (by_name, by_headers):
        heard = visitor.post("/a?b=c", headers=route(sandbox, port), content=body).json()
        assert (heard["target"], heard["body"]) == ("/a?b=c", hashlib.sha256(body).hexdigest())
        assert not [name for name in heard["headers"] if "airlock" in name]
    url = tenant.url.replace("http", "ws", 1)
    with connect(url, additional_headers=by_headers(sandbox, port), proxy=None, close_timeout=1) as socket:
        assert json.loads(socket.recv(DEADLINE))["upgrade"] == "websocket"
    close_port(sandbox, port)
    assert visitor.get("/", headers=by_name(sandbox, port)).is_error

    session = create(sandbox, "port", port=port, protocol="http")
    reply = visitor.get(f"/v1/sessions/{session['id']}/proxy/blocks?3", headers=bearer(session))
    assert reply.content == port_services.BLOCK * 3
    with open_socket(tenant, create(sandbox, "port", port=port_services.ECHO, protocol="tcp")) as socket:
        socket.type(b"raw bytes")
        socket.await_output("raw bytes")


@short_if_passed_on
def test_the_official_e2b_sdk(tenant, tmp_path):
    variables = {"PATH": os.defpath, "HOME": tmp_path, **tenant.e2b_environment}
    command = [sys.executable, "-B", SCENARIOS / "scenario_sync.py"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=2 * DEADLINE)
    assert done.stdout == "done\n", done.stderr


def test_the_command_line(tenant):
    done = tenant.cli("run", "-i", "--", "sh", "-c", "cat; exit 7", input="piped")
    assert (done.stdout, done.returncode) == ("piped", 7), done.stderr
    assert tenant.sandboxes() == {}


def test_a_revoked_key_ends_at_once_everywhere_with_its_streams(cluster, tenant, elsewhere):
    keys = f"/v1/tenants/{tenant.tenant}/keys"
    made = elsewhere.api.post(keys, json={"name": "brief", "role": "member"}).raise_for_status().json()
    member = Client(tenant.url, made["secret"], tenant.tenant)
    sandbox = member.create()
    session = create(sandbox, command=["sleep", "600"])
    with follow(member, session) as frames:
        first(frames, "process_started")
        cluster.operator.api.delete(f"{keys}/{made['id']}").raise_for_status()
        for replica in cluster.replicas:
            assert member.via(replica).api.get("/v1/sandboxes").status_code == 401
            assert replica.client.api.get(session["attach"]["events_url"], headers=bearer(session)).is_error
        with contextlib.suppress(httpx.RemoteProtocolError, httpx.ReadError):  # It may be cut off.
            assert "process_exited" not in [frame["type"] for frame in frames]

    def audited():
        lines = tenant.api.get(f"/v1/tenants/{tenant.tenant}/audit-log").json()["data"]
        return {line["action"]: line for line in lines}

    wait_until(lambda: {"revokeKey", "createSandbox"} <= audited().keys(), "both are in the tenant's log")
    assert audited()["createSandbox"]["address"].partition(":")[0] == cluster.switch.address


def test_a_revoked_operator_cannot_finish_a_request_on_another_shard(cluster):
    tenant = cluster.new_tenant()
    keys = "/v1/tenants/default/keys"
    made = cluster.operator.api.post(keys, json={"name": "stolen", "role": "admin"}).raise_for_status().json()

    def slow_body():
        yield b'{"name": "backdoor",'
        time.sleep(1)
        cluster.operator.api.delete(f"{keys}/{made['id']}").raise_for_status()
        time.sleep(3)
        yield b'"role": "admin"}'

    theirs, headers = f"/v1/tenants/{tenant.tenant}/keys", {"Content-Type": "application/json"}
    with contextlib.suppress(httpx.TransportError):
        Client(tenant.url, made["secret"]).api.post(theirs, content=slow_body(), headers=headers)
    assert [key["name"] for key in tenant.api.get(theirs).json()["data"]] == ["test"]


@pytest.mark.short
def test_headers_that_are_dropped_on_the_way_do_not_choose_the_shard(cluster):
    decoy = cluster.new_tenant(cluster.replicas[0]).create()
    headers = {**by_headers(decoy, 80), "Connection": "E2b-Sandbox-Id, E2b-Sandbox-Port"}
    api = cluster.replicas[1].client.api
    made = api.post("/v1/sandboxes", json={"template": "base"}, headers=headers).raise_for_status().json()
    assert Sandbox(cluster.operator, made["sandbox_id"]).check("echo supervised") == "supervised"


@pytest.mark.short
def test_requests_that_are_passed_on_share_a_connection(cluster):
    owner, other = cluster.replicas
    tenant = cluster.new_tenant(owner).via(other)

    def connections():
        """Those that were closed are still listed, for a minute, at one end or the other."""
        found = set()
        for replica, ends in ((other, ("src", "dst")), (owner, ("dst", "src"))):
            command = ["ss", "-Htan", ends[0], other.address, ends[1], owner.cluster_address]
            with replica.machine.network.entered():
                words = subprocess.check_output(command, text=True, timeout=DEADLINE).split()
            found |= {word for word in words if word.startswith(f"{other.address}:")}
        return found

    before = connections()
    for _ in range(20):
        assert tenant.sandboxes() == {}
    after = connections()
    assert after and len(after - before) < 5


def test_tenants_do_not_see_each_other(cluster, tenant):
    sandbox = tenant.create()
    for owner in cluster.replicas:
        other = cluster.new_tenant(owner).via(cluster.replicas[1])
        assert other.sandboxes() == {}
        assert other.api.get(sandbox.path).status_code == other.api.delete(sandbox.path).status_code == 404
        assert other.api.get(f"/v1/tenants/{tenant.tenant}/keys").status_code == 404
    listed = cluster.operator.api.get("/v1/tenants?limit=1000").json()["data"]
    assert {each["name"]: each["usage"]["sandboxes"] for each in listed}[tenant.tenant] == 1
    unknown = Client(tenant.url, "alk_" + "0" * 64)
    assert unknown.api.get(sandbox.path).status_code == 401


def test_quotas_and_idempotency_keys_are_exact_across_replicas(cluster, tenant, elsewhere):
    quotas = f"/v1/tenants/{tenant.tenant}/quotas"
    cluster.replicas[1].client.api.patch(quotas, json={"sandboxes": 3}).raise_for_status()

    def race(headers):
        def post(client):
            return client.api.post("/v1/sandboxes", json={"template": "base"}, headers=headers)

        with ThreadPoolExecutor(6) as threads:
            return list(threads.map(post, [tenant, elsewhere] * 3))

    assert len({reply.json()["sandbox_id"] for reply in race({"Idempotency-Key": "once"})}) == 1
    assert sorted(reply.status_code for reply in race({})) == [202] * 2 + [429] * 4
    assert len(tenant.sandboxes()) == 3


def test_secrets_and_policies_reach_the_node_and_follow_the_sandbox(cluster, world, tenant, elsewhere):
    name, value = f"{tenant.tenant}.example.com", f"s3cr3t-{secrets.token_hex(8)}"
    origin = world.origin(name)
    store_secret(tenant, "token", value)
    sandbox = tenant.create(network_policy=policy(name, network_credential_rules=[credential(name, "token")]))

    def sent():
        assert sandbox.check(["curl", "-sSf", f"https://{name}"]) == f"hello from {name}"
        return list(origin.requests)[-1].headers["Authorization"]

    assert sent() == f"Bearer {value}"
    store_secret(elsewhere, "token", f"{value}-2")
    assert sent() == f"Bearer {value}-2"
    cluster.move(sandbox)
    assert sent() == f"Bearer {value}-2"

    change = {"network_policy": {"mode": "set", "policy": policy()}}
    assert tenant.finish(tenant.api.patch(sandbox.path, json=change))["state"] == "succeeded"
    assert "403" in sandbox.run(["curl", "-sSf", f"https://{name}"]).stderr

    def outcomes():
        lines = elsewhere.api.get(f"{sandbox.path}/egress-log").json()["data"]
        return {line["outcome"] for line in lines if line["host"] == name}

    wait_until(lambda: outcomes() == {"allowed", "refused"}, "the log has both")
    assert not [part for part in cluster.parts if value in part.log]


def test_a_template_that_one_node_built_runs_on_every_node(cluster, tenant, elsewhere):
    copy = {"copy": ["note"], "to": "/srv/", "upload": upload(tenant, {"note": "from the context"})}
    startup = {"start": "echo started >/dev/shm/up; sleep 9999", "ready": "test -e /dev/shm/up"}
    build(elsewhere, "app", copy, "echo built >/home/user/made", **startup)
    for node in cluster.nodes:
        sandbox = cluster.create_on(node, tenant, template="app")
        assert sandbox.check("cat made /dev/shm/up /srv/note") == "built\nstarted\nfrom the context"
        sandbox.delete()
    tenant.api.delete("/v1/templates/app").raise_for_status()


def test_fork_checkpoint_and_rollback(cluster, tenant):
    parent = tenant.create()
    counter = start_counter(parent)
    assert count(parent) == 1
    saved = succeed(parent, "checkpoint", label="one")["snapshot_id"]
    assert tenant.api.post(f"/v1/snapshots/{saved}:verify").json()["ok"]
    assert count(parent) == 2

    for child in succeed(parent, "fork", count=3)["results"]:
        assert count(via(Sandbox(tenant, child["sandbox_id"]), cluster.replicas[0])) == 3
    assert count(tenant.create(template=None, snapshot=saved)) == 2

    with follow(tenant, renewed(parent, counter)) as frames:
        succeed(parent, "rollback", snapshot_name="one")
        assert first(frames, "resync_required")["reason"] == "process_stream_reconnected"
    assert count(parent) == 2
    cluster.vm_of(parent)

    parent.check("echo kept >file")
    succeed(parent, "stop")
    succeed(parent, "start")
    assert parent.check("cat file") == "kept"
