"""`airlock migrate`: from one machine to a cluster."""

import contextlib
import json
import os
import sqlite3
import subprocess

import pytest
from harness import DEADLINE, Sandbox, Server
from parts import spell
from test_suspend import count, start_counter, succeed
from test_upgrade import FIXTURES, PUBLIC_URL

ARCHIVES = sorted(FIXTURES.glob("*.tar.xz"))


def prepare(cluster):
    """Starts the database and the bucket alone, and gives the machine that is to become the first node."""
    for part in (cluster.database, cluster.bucket):
        part.launch()
    for part in (cluster.database, cluster.bucket):
        part.wait_until_ready()
    return cluster.nodes[0]


def run_on(node, *arguments):
    command = [node.cluster.program, *arguments, "--data-dir", node.data_dir]
    environment = os.environ | node.environment
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=3 * DEADLINE)


def migrate(node, **changes):
    database, bucket = node.cluster.database, node.cluster.bucket
    options = {"database": database.url, "bucket": bucket.url, "s3_endpoint": bucket.endpoint}
    outcome = run_on(node, "migrate", *spell(options | changes))
    assert database.password not in outcome.stdout + outcome.stderr
    return outcome


def assert_says(outcome, status, words):
    assert (outcome.returncode, words in outcome.stderr) == (status, True), outcome.stderr


def use_keys_of(node):
    cluster = node.cluster
    cluster.master_key.write_text((node.data_dir / "master-key").read_text())
    cluster.api_key_file.write_text((node.data_dir / "api-key").read_text())
    cluster.key = cluster.api_key_file.read_text().strip()
    for replica in cluster.replicas:
        replica.client.key = cluster.key
        replica.client.api.headers["Authorization"] = f"Bearer {cluster.key}"


def unpack(archive, node):
    """make_fixture.py says what is in one. Today's images stand in for its own."""
    subprocess.run(["tar", "-xf", archive, "--numeric-owner", "-C", node.data_dir], check=True)
    made = json.loads((node.data_dir / "made.json").read_text())
    blobs = node.data_dir / "images/blobs"
    today = dict(line.split()[:2] for line in (node.data_dir / "images/manifest").read_text().splitlines())
    for name, digest in made["images"].items():
        if not (blobs / digest).exists():
            os.link(blobs / today[name], blobs / digest)
    use_keys_of(node)
    return made


def records_of(node):
    path = node.data_dir / "state/airlock.db"
    with contextlib.closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
        return list(database.iterdump())


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_the_data_of_each_earlier_version_migrates_whole(new_cluster, archive):
    cluster = new_cluster(replicas=1, nodes=1, replica_flags=("--public-url", PUBLIC_URL))
    node = prepare(cluster)
    made = unpack(archive, node)
    before = records_of(node)
    assert_says(migrate(node), 0, "serve --role node")
    assert records_of(node) == before

    client = cluster.start().operator
    for path, then in made["records"].items():
        now = client.api.get(path, headers={"X-API-Key": client.key}).json()
        assert {name: now[name] for name in then} == then
    for state, key in made.get("keys", {}).items():
        reply = client.api.get("/v1/whoami", headers={"Authorization": f"Bearer {key['secret']}"})
        assert reply.status_code == (200 if state == "active" else 401)
    for name in ("suspended", "stopped"):
        with Sandbox(client, made[name]) as sandbox:
            succeed(sandbox, "start")
            assert sandbox.check("cat file; echo $KEPT").split() == [name, "yes"]
    if "template" in made:
        with client.create(template=made["template"]) as sandbox:
            assert sandbox.check("cat file") == "in the template"


def test_a_sandbox_that_ran_on_the_machine_wakes_with_its_memory_on_another_node(new_cluster):
    cluster = new_cluster(replicas=1, nodes=2)
    node = prepare(cluster)
    server = Server(node.data_dir, "--vmm", "qemu", "--allow-emulation", "--pool", "0", "--on-exit", "keep")
    try:
        sandbox = server.start().create()
        start_counter(sandbox)
        assert_says(migrate(node), 1, "stop it first")
        assert server.stop() == 0
        assert_says(migrate(node), 1, "has VMs that are running")
        server.flags = server.flags[:-2]
        server.start()
        assert count(sandbox) == 1
    finally:
        if server.running:
            server.stop()
    use_keys_of(node)
    assert_says(migrate(node), 0, "Migrated")

    cluster.start()
    moved = Sandbox(cluster.operator, sandbox.id)
    with cluster.cordoned(node):
        assert count(moved) == 2
        assert cluster.vm_of(moved).node is cluster.nodes[1]


def test_a_refusal_or_a_failure_leaves_nothing_and_replicas_that_run_take_up_what_comes(new_cluster):
    cluster = new_cluster(replicas=1, nodes=1)
    node, database = prepare(cluster), cluster.database
    made = unpack(ARCHIVES[-1], node)

    def refused(words, **changes):
        assert_says(migrate(node, **changes), 1, words)
        assert database.rows("SELECT id FROM sandboxes UNION SELECT id FROM nodes") == []
        assert not (node.data_dir / "state/node-id").exists()

    cluster.replicas[0].start()
    cluster.settle()
    cluster.wait_until_served(cluster.operator)
    refused("--bucket", bucket=None)
    refused("--database", database=database.url.replace("/airlock:", "/nobody:"))
    refused("wrong master key", master_key=cluster.secret_file("other-key", "ab" * 32))

    for table, change, undo, words in (
        ("cluster", "value = 'x' || value", "value = substr(value, 2)", "another master key"),
        ("api_keys", "origin = 'issued'", "origin = 'bootstrap'", "the database is in use"),
    ):
        which = "name = 'master_key'" if table == "cluster" else "true"
        database.rows(f"UPDATE {table} SET {change} WHERE {which}")
        refused(words)
        database.rows(f"UPDATE {table} SET {undo} WHERE {which}")
    database.rows("INSERT INTO nodes (id, name) VALUES ('node_early', 'early')")
    assert_says(migrate(node), 1, "node early has joined")
    database.rows("DELETE FROM nodes")
    assert cluster.bucket.names("manifests") == set()

    def record_as(state):
        with contextlib.closing(sqlite3.connect(node.data_dir / "state/airlock.db")) as records, records:
            records.execute("UPDATE sandboxes SET state = ? WHERE id = ?", (state, made["stopped"]))

    record_as("running")
    refused("is recorded as running")
    record_as("stopped")

    database.rows("ALTER TABLE lives ADD CONSTRAINT broken CHECK (false)")
    refused("safe to run this again")
    database.rows("ALTER TABLE lives DROP CONSTRAINT broken")
    assert_says(migrate(node), 0, "Copying the records")

    # As if it had been killed just after its commit.
    node_id, state = node.id, node.data_dir / "state"
    draft = state / "scratch/migration"
    draft.mkdir(0o700)
    os.chown(draft, state.stat().st_uid, state.stat().st_gid)
    (state / "node-id").rename(draft / "node-id")
    for _ in range(2):
        assert_says(migrate(node), 0, "nothing was copied now")
        assert node.id == node_id

    database.rows("CREATE DATABASE other")
    assert_says(migrate(node, database=database.url.rpartition("/")[0] + "/other"), 1, "is a node's")
    for command in (("backup", cluster.folder / "backup"), ("rotate-key",)):
        assert_says(run_on(node, *command), 1, "is a node's")

    stopped = Sandbox(cluster.start().operator, made["stopped"])
    succeed(stopped, "start")
    assert stopped.check("cat file") == "stopped"


def test_a_migration_that_was_killed_does_not_pass_for_complete_once_a_server_has_run(new_cluster):
    cluster = new_cluster(replicas=1, nodes=1)
    node = prepare(cluster)
    state = node.data_dir / "state"

    def serve_and_create(tenant):
        server = Server(node.data_dir, "--vmm", "qemu", "--allow-emulation", "--pool", "0")
        try:
            assert_says(server.start().cli("tenant", "create", tenant), 0, "")
        finally:
            if server.running:
                server.stop()

    serve_and_create("early")
    cluster.database.rows("CREATE TABLE tenants (in_the_way integer)")
    assert_says(migrate(node), 1, "tenants")
    (draft,) = state.rglob("node-id")
    cluster.database.rows("DROP TABLE tenants")
    assert_says(migrate(node), 0, "Migrated")

    # As if it had been killed just after its commit. What the server does next is not in the cluster.
    draft.parent.mkdir(0o700)
    os.chown(draft.parent, state.stat().st_uid, state.stat().st_gid)
    (state / "node-id").rename(draft)
    serve_and_create("late")
    assert_says(migrate(node), 1, "the database is in use")
    assert not (state / "node-id").exists()
