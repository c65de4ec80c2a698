"""E2B's control plane, through its Python SDK."""

import datetime
import uuid

import httpx
import pytest
from e2b import Sandbox, SandboxException, SandboxNotFoundException, SandboxQuery, SandboxState, Secret
from harness import Sandbox as NativeSandbox
from harness import wait_until

pytestmark = pytest.mark.usefixtures("e2b")

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


@pytest.fixture
def create():
    """Sandbox.create, and all that it made is killed afterwards."""
    made = []

    def make(*arguments, **options):
        made.append(Sandbox.create(*arguments, **options))
        return made[-1]

    yield make
    for sandbox in made:
        sandbox.kill()


def native(server, sandbox):
    return NativeSandbox(server, f"sbx_{uuid.UUID(sandbox.sandbox_id)}")


def output(sandbox, command):
    return sandbox.commands.run(command).stdout.strip()


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.datetime.now(datetime.UTC)).total_seconds()


def listed(**query):
    pages, found = Sandbox.list(SandboxQuery(**query), limit=1), []
    while pages.has_next:
        found += [info.sandbox_id for info in pages.next_items()]
    return found


def test_a_sandbox_is_the_same_through_both_apis(server, create):
    metadata = {"a b": "c&d=e+f%", "ключ": str(uuid.uuid4())}
    sandbox = create(metadata=metadata, envs={"GREETING": "hello"}, timeout=600)
    info = sandbox.get_info()
    assert (info.template_id, info.metadata, info.state) == ("base", metadata, SandboxState.RUNNING)
    assert info.end_at - info.started_at == datetime.timedelta(seconds=600)
    assert listed(metadata=metadata) == [sandbox.sandbox_id]
    assert listed(metadata={**metadata, "a b": "c"}) == []

    sandbox.files.write("note", "from E2B")
    same = native(server, sandbox)
    assert same.check('cat note; echo " $GREETING"') == "from E2B hello"
    assert datetime.datetime.fromisoformat(same.get()["expires_at"]) == info.end_at

    assert sandbox.kill()
    assert not sandbox.kill()
    assert not sandbox.is_running()
    assert server.api.get(same.path).status_code == 404
    with pytest.raises(SandboxNotFoundException):
        sandbox.connect()


def test_connecting_to_a_native_sandbox_gives_it_no_end(server, sandbox):
    before = sandbox.get()
    connected = Sandbox.connect(uuid.UUID(sandbox.id.removeprefix("sbx_")).hex, timeout=1)
    assert output(connected, "echo hi") == "hi"
    assert sandbox.get()["updated_at"] == before["updated_at"]
    assert seconds_left(connected) > 3600
    assert connected.get_info().allow_internet_access is False


def test_a_pause_keeps_processes_and_tokens_and_without_memory_only_files(create):
    mark = {"test": str(uuid.uuid4())}
    sandbox = create(metadata=mark)
    pid = sandbox.commands.run("sleep 1000", background=True, timeout=0).pid
    boot = output(sandbox, f"echo kept > file; {BOOT_ID}")

    assert sandbox.pause()
    assert not sandbox.pause()
    assert not sandbox.is_running()
    assert listed(metadata=mark, state=[SandboxState.PAUSED]) == [sandbox.sandbox_id]
    assert listed(metadata=mark, state=[SandboxState.RUNNING]) == []
    Sandbox.connect(sandbox.sandbox_id, timeout=1000)
    assert 700 < seconds_left(sandbox) <= 1000
    assert [process.pid for process in sandbox.commands.list()] == [pid]
    assert output(sandbox, BOOT_ID) == boot

    assert sandbox.pause(keep_memory=False)
    sandbox.connect()
    assert sandbox.commands.list() == []
    assert output(sandbox, "cat file") == "kept"
    assert output(sandbox, BOOT_ID) != boot


def test_at_its_end_a_sandbox_is_killed_even_in_use(create):
    sandbox = create()
    command = sandbox.commands.run("sleep 1000", background=True, timeout=0)
    sandbox.set_timeout(1)
    with pytest.raises(SandboxException):
        command.wait()
    assert not sandbox.is_running()


def test_a_sandbox_that_paused_at_its_end_resumes_on_use_with_a_new_life(create):
    sandbox = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    sandbox.files.write("/dev/shm/note", "in memory")
    sandbox.set_timeout(0)
    wait_until(lambda: sandbox.get_info().state == SandboxState.PAUSED, "it pauses")
    assert sandbox.files.read("/dev/shm/note") == "in memory"
    assert sandbox.get_info().state == SandboxState.RUNNING
    assert 60 < seconds_left(sandbox) <= 300


def test_forks_and_snapshots_have_the_state_but_not_the_identity(server, create):
    source = create(envs={"ROLE": "source"})
    source.files.write("/dev/shm/note", "in memory")
    name = f"saved-{uuid.uuid4().hex[:8]}"
    snapshot = source.create_snapshot(name=name)
    assert (snapshot.snapshot_id, snapshot.names) == (f"{name}:default", [f"{name}:default"])
    [fork] = source.fork(timeout=120)
    with fork:
        for copy, role in ((fork, "source"), (create(name, envs={"ROLE": "new"}), "new")):
            said = output(copy, 'cat /dev/shm/note; echo " $E2B_SANDBOX_ID $ROLE"')
            assert said == f"in memory {copy.sandbox_id} {role}"
            headers = {"E2b-Sandbox-Id": copy.sandbox_id, "E2b-Sandbox-Port": "49983"}
            for owner, status in ((copy, 200), (source, 401)):
                token = {"X-Access-Token": owner._envd_access_token}
                reply = httpx.get(f"{server.url}/files?path=/dev/shm/note", headers=headers | token)
                assert reply.status_code == status

    assert [each.snapshot_id for each in source.list_snapshots().next_items()] == [snapshot.snapshot_id]
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)
    with pytest.raises(SandboxException, match=f"404: template {name} does not exist"):
        create(name)


def test_metrics_and_logs_tell_what_really_happened(server, create):
    sandbox = create(allow_internet_access=False)
    before = sandbox.get_metrics()[-1]
    assert 0 < before.mem_used < before.mem_total <= sandbox.get_info().memory_mb << 20
    fill = "fallocate -l 100M on-disk; fallocate -l 100M /dev/shm/in-memory; getent hosts refused.example"
    sandbox.commands.run(f"{fill}; timeout 60 sha1sum /dev/zero", background=True)

    def shows_the_load():
        now = sandbox.get_metrics()[-1]
        grown = min(now.disk_used - before.disk_used, now.mem_used - before.mem_used)
        return grown > 90 << 20 and now.cpu_used_pct > 50 / now.cpu_count

    wait_until(shows_the_load, "the metrics show the load")

    def messages():
        reply = server.api.get(f"/sandboxes/{sandbox.sandbox_id}/logs", headers={"X-API-Key": server.key})
        return [(line["fields"]["logger"], line["message"]) for line in reply.json()["logEntries"]]

    wait_until(lambda: any("refused.example" in text for _, text in messages()), "the refusal is logged")
    assert messages()[0] == ("sandbox", "create by request succeeded")
    assert {logger for logger, _ in messages()} == {"sandbox", "process", "network"}


def test_a_sandbox_runs_on_through_a_restart_with_its_tokens_and_its_end(new_server):
    server = new_server(start=False)
    server.listen = "127.0.0.1:18062"
    server.start()
    sandbox = Sandbox.create(timeout=900, **server.e2b_options)
    sandbox.files.write("/dev/shm/note", "in memory")
    end = sandbox.get_info().end_at
    assert server.stop() == 0
    server.start()
    assert (sandbox.get_info().state, sandbox.get_info().end_at) == (SandboxState.RUNNING, end)
    assert sandbox.files.read("/dev/shm/note") == "in memory"
    assert sandbox.get_info().end_at == end
    assert sandbox.kill()


def test_secrets_are_write_only_and_shared_with_v1(server):
    made = Secret.create("Test_Key", "first value", metadata={"team": "a"})
    assert (made.name, made.version, made.metadata) == ("test_key", 1, {"team": "a"})
    rotated = Secret.update(made.secret_id, "second value")
    assert (rotated.version, rotated.metadata) == (2, {"team": "a"})
    assert server.api.get("/v1/secrets/test_key").json()["version"] == 2
    assert "value" not in server.api.get("/secrets", headers={"X-API-Key": server.key}).text
    assert Secret.destroy("test_key")
    assert not Secret.destroy("test_key")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"template": "base", "mcp": {"exa": {}}}, "mcp"),
        ({"mcp": {"exa": {}}}, "mcp"),
        ({"volume_mounts": {"/mnt": "data"}}, "volumeMounts"),
    ],
)
def test_what_is_missing_is_refused_by_name(options, named):
    with pytest.raises(SandboxException, match=f"{named} is not supported"):
        Sandbox.create(**options)
