"""A database, a bucket or a replica that is away or wrongly named, and peers that do not belong."""

import contextlib
import re
import secrets
import socket
import ssl
import time
import uuid

import pytest
from clients import answered, is_retryable
from harness import DEADLINE, wait_until
from parts import Node, Replica, answers
from test_leases import settled_sandbox, wait_until_usable
from test_suspend import act, count, start_counter, succeed


def take_away(cluster, part, how):
    part.kill() if how == "killed" else cluster.cut(part)


def assert_told_to_retry(reply):
    assert reply.status_code == 503 and is_retryable(reply), reply.text


@pytest.mark.parametrize("how", ["killed", "cut-off"])
def test_without_the_database_clients_are_told_to_retry_and_no_node_is_lost(cluster, how):
    tenant = cluster.new_tenant()
    sandbox = settled_sandbox(cluster, tenant)
    vm = cluster.vm_of(sandbox)
    take_away(cluster, cluster.database, how)
    end = time.monotonic() + 1.3 * cluster.lease
    for replica in cluster.replicas:
        api = tenant.via(replica).api
        assert_told_to_retry(api.post("/v1/sandboxes", json={"template": "base"}))
        assert_told_to_retry(api.get("/v1/sandboxes"))
        wait_until(lambda api=api: api.get("/health").status_code == 503, "it is unhealthy")
        assert answers(f"{replica.url}/health/live")
        assert re.search(r"database.*(unreachable|reach)|reach.*database", replica.log), replica.log
    time.sleep(max(0, end - time.monotonic()))
    assert vm.is_frozen

    cluster.start()
    wait_until_usable(sandbox)
    assert (count(sandbox), cluster.vm_of(sandbox)) == (2, vm)
    assert list(tenant.sandboxes()) == [sandbox.id]
    assert all(len(replica.log.splitlines()) < 300 for replica in cluster.replicas), (
        "the outage floods the log"
    )


@pytest.mark.parametrize("how", ["killed", "cut-off"])
def test_without_the_bucket_clients_are_told_to_retry_and_nothing_is_harmed(cluster, how):
    tenant = cluster.new_tenant().via(cluster.replicas[1])
    running, asleep = settled_sandbox(cluster, tenant), tenant.create()
    start_counter(asleep)
    vm = cluster.vm_of(running)
    saved = succeed(asleep, "suspend")["snapshot_id"]
    take_away(cluster, cluster.bucket, how)

    for sandbox, action in ((running, "suspend"), (asleep, "wake")):
        operation = act(sandbox, action)
        assert operation["terminal_error_code"] == "capacity_unavailable", operation
        assert "bucket" in operation["terminal_error"]["message"]
    assert_told_to_retry(tenant.api.post(f"{asleep.path}/files:stat", json={"path": "/"}))
    e2b = {"headers": {"X-API-Key": tenant.key}}
    assert tenant.api.post(f"/sandboxes/{uuid.UUID(running.id[4:]).hex}/pause", **e2b).status_code == 503
    assert_told_to_retry(tenant.api.post(f"/v1/snapshots/{saved}:verify"))
    assert "bucket" in vm.node.log
    assert (running.get()["state"], asleep.get()["state"]) == ("running", "suspended")
    assert (count(running), cluster.vm_of(running)) == (2, vm)

    cluster.start()
    for sandbox, action in ((running, "suspend"), (running, "wake"), (asleep, "wake")):
        path = f"{sandbox.path}:{action}"
        reply = wait_until(lambda path=path: answered(lambda: tenant.api.post(path)), "the bucket is found")
        assert tenant.finish(reply)["state"] == "succeeded"
    assert (count(running), count(asleep)) == (3, 1)


def test_a_node_that_restarts_without_its_bucket_keeps_its_sandboxes(cluster):
    sandbox = settled_sandbox(cluster)
    vm = cluster.vm_of(sandbox)
    cluster.bucket.kill()
    vm.node.stop()
    vm.node.launch()
    time.sleep(1.3 * cluster.lease)
    assert "trying on" in vm.node.log and not vm.is_frozen
    cluster.start()
    wait_until_usable(sandbox)
    assert (count(sandbox), cluster.vm_of(sandbox)) == (2, vm)


def last_words(part, **changes):
    """Of a server that must refuse to start."""
    part.mark_log(str(list(changes)))
    part.launch(part.command_with(**changes))
    assert part.process.wait(DEADLINE) in (1, 2), part.log
    return part.log.splitlines()[-1]


def test_no_request_is_put_in_doubt_by_a_connection_to_a_replica_that_has_since_hung(cluster):
    owner, other = cluster.replicas
    tenant = cluster.new_tenant(owner).via(other)
    assert tenant.sandboxes() == {}
    owner.hang()
    try:
        reply = tenant.api.post(f"/v1/tenants/{tenant.tenant}/keys", json={"name": "late", "role": "member"})
    finally:
        owner.go_on()
    assert reply.is_success or is_retryable(reply), reply.text


def test_a_replica_that_cannot_start_names_the_setting(cluster):
    url, password = cluster.database.url, cluster.database.password
    with contextlib.closing(Replica(cluster, 9)) as replica:
        for wrong in (url.replace(":5432", ":1"), url.replace(password, f"{password}x"), f"{url}-missing"):
            assert "--database" in last_words(replica, database=wrong)
            assert password not in replica.log
        other_key = cluster.secret_file("other-key", secrets.token_hex(32))
        assert re.search("master.key", last_words(replica, master_key=other_key))
        assert "--advertise" in last_words(replica, cluster_listen="0.0.0.0:8081", advertise=None)
        assert "--lease" in last_words(replica, lease=5)


def test_a_node_that_cannot_start_names_the_setting(cluster):
    with contextlib.closing(Node(cluster, 9)) as node:
        assert "--s3-endpoint" in last_words(node, s3_endpoint=f"http://{cluster.bucket.address}:1")
        assert "--bucket" in last_words(node, bucket="not-a-url")
        node.environment["AWS_SECRET_ACCESS_KEY"] = "not-the-secret"
        assert "AWS_" in last_words(node)
        assert "not-the-secret" not in node.log


def reply_to(address, tls):
    """What comes back for a request, until the peer hangs up."""
    host, port = address.split(":")
    with (
        socket.create_connection((host, int(port)), DEADLINE) as plain,
        contextlib.suppress(ssl.SSLError, ConnectionError),
        tls.wrap_socket(plain) if tls else plain as peer,
    ):
        peer.sendall(b"GET /health HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
        return peer.recv(1000)
    return b""


@pytest.mark.short
def test_a_peer_without_the_clusters_certificate_gets_no_reply(cluster, world):
    anonymous, foreign = (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) for _ in range(2))
    for context in (anonymous, foreign):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    certificate = world.authority.issue("airlock")
    foreign.load_cert_chain(certificate.file, certificate.key)
    assert reply_to(cluster.replicas[0].url.removeprefix("http://"), None).startswith(b"HTTP/1.1 200")
    for part in (cluster.replicas[0], cluster.nodes[0]):
        assert reply_to(part.cluster_address, None)[:12] in (b"", b"HTTP/1.1 400")
        for tls in (anonymous, foreign):
            assert reply_to(part.cluster_address, tls) == b""


def test_a_node_with_another_master_key_does_not_join(cluster):
    other_key = cluster.secret_file("other-key", secrets.token_hex(32))
    with contextlib.closing(Node(cluster, 9)) as node:
        node.launch(node.command_with(master_key=other_key, bucket=f"{cluster.bucket.url}-other"))
        wait_until(lambda: re.search("master.key", node.log), "it says what may be wrong")
        assert not node.is_ready()
        assert len(cluster.operator.api.get("/v1/nodes").json()["data"]) == len(cluster.nodes)
