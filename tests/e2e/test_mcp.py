"""`airlock mcp`, through the official client."""

import base64
import contextlib
import json
import signal
import subprocess

import pytest
from anyio.from_thread import start_blocking_portal
from harness import AIRLOCK, DEADLINE, Sandbox, wait_until
from mcp import Client, StdioServerParameters

pytest_plugins = ["egress_fixtures"]

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 300


class Agent:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def begin(self, tool, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool, **arguments):
        result = self.begin(tool, **arguments).result(DEADLINE)
        assert not result.is_error, result.content
        return result

    def refusal(self, tool, **arguments):
        result = self.begin(tool, **arguments).result(DEADLINE)
        assert result.is_error, result.content
        return result.content[0].text

    def run(self, command, **arguments):
        result = self.call("run", command=command, **arguments)
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def output(self, command, **arguments):
        return self.run(command, **arguments)["stdout"].strip()


@contextlib.contextmanager
def connect(server, *flags, mode="auto"):
    program = StdioServerParameters(
        command=AIRLOCK, args=["mcp", *flags], env={"AIRLOCK_DATA_DIR": str(server.data_dir)}
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(program, mode=mode)) as client,
    ):
        yield Agent(portal, client)


def labelled(server, label):
    return server.api.get("/v1/sandboxes", params={"metadata": label}).json()["data"]


def checkpoints(server):
    snapshots = server.api.get("/v1/snapshots").json()["data"]
    return [snapshot for snapshot in snapshots if (snapshot["label"] or "").startswith("mcp-")]


@pytest.fixture(scope="module")
def agent(world, shared_client):
    with connect(shared_client.sandbox.server, "--max-sandboxes", "2") as connected:
        yield connected


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_both_generations_of_the_protocol_list_and_call_tools(egress_server, mode, version):
    with connect(egress_server, mode=mode) as agent:
        assert agent.client.protocol_version == version
        assert "no network" in agent.client.instructions
        tools = {tool.name: tool for tool in agent.portal.call(agent.client.list_tools).tools}
        assert {"run", "read_file", "write_file", "fork", "checkpoint", "rollback"} < tools.keys()
        assert tools["read_file"].annotations.read_only_hint and not tools["run"].annotations.read_only_hint
        assert agent.call("list_sandboxes").structured_content == {"sandboxes": []}


def test_a_command_gives_its_streams_and_its_exit_code(agent):
    outcome = agent.run(r"[[ $PWD == /etc ]] && printf 'é\xff\e[2J'; echo no >&2; exit 3", cwd="/etc")
    assert outcome == {"exit_code": 3, "stdout": "é\ufffd\x1b[2J", "stderr": "no\n"}
    assert agent.run("sleep 600", timeout_seconds=1)["timed_out"]
    assert "/nowhere" in agent.refusal("run", command="true", cwd="/nowhere")


def test_a_flood_of_output_keeps_its_ends(agent):
    output = agent.output("seq 200000")
    assert output.startswith("1\n2\n") and output.endswith("\n200000") and len(output) < 25_000
    assert "bytes are left out" in output


def test_files_are_written_listed_and_read_in_pages(agent):
    text = "a" + "€" * 20_000
    agent.call("write_file", path="new/a 'b'\n.txt", content=text)
    listing = agent.call("list_files", path="new").structured_content
    assert listing == {"entries": [{"name": "a 'b'\n.txt", "type": "file", "size": 60_001}]}
    first, remark = agent.call("read_file", path="new/a 'b'\n.txt").content
    offset = len(first.text.encode())
    assert str(offset) in remark.text
    [rest] = agent.call("read_file", path="new/a 'b'\n.txt", offset=offset).content
    assert first.text + rest.text == text
    assert "neither" in agent.refusal("read_file", path="/bin/ls")
    assert "missing" in agent.refusal("read_file", path="missing")


def test_an_image_is_shown(agent):
    agent.call("write_file", path="image.txt", content=base64.b64encode(PNG).decode())
    agent.run("base64 -d image.txt >image")
    [image] = agent.call("read_file", path="image").content
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", PNG)
    agent.run("truncate -s +3M image")
    assert "make a smaller one" in agent.refusal("read_file", path="image")


def test_a_fork_and_a_rollback_have_the_memory_and_the_processes(egress_server, agent):
    agent.run("echo before >/dev/shm/note; sleep 600 >log 2>&1 & echo $! >pid")
    for _ in range(2):
        agent.call("checkpoint", name="good")
    assert len(checkpoints(egress_server)) == 1
    agent.call("fork", name="copy")
    agent.run("echo after >/dev/shm/note; kill $(cat pid)")
    alive = "kill -0 $(cat pid) && cat /dev/shm/note"
    assert agent.output(alive, sandbox="copy") == "before"
    assert "has no checkpoint good" in agent.refusal("rollback", sandbox="copy", name="good")
    agent.call("delete_sandbox", name="copy")
    agent.call("rollback", name="good")
    assert agent.output(alive) == "before"


def test_calls_at_once_cannot_pass_the_limit(agent):
    agent.run("true")
    calls = {name: agent.begin("create_sandbox", name=name) for name in "abc"}
    [made] = [name for name, call in calls.items() if not call.result(DEADLINE).is_error]
    assert "you may have 2 sandboxes" in agent.refusal("fork", name="more")
    agent.call("delete_sandbox", name=made)


def test_no_other_sandbox_can_be_named(agent, shared_client):
    other = shared_client.sandbox
    assert "there is no sandbox" in agent.refusal("run", sandbox=other.id, command="true")
    assert "there is no sandbox" in agent.refusal("delete_sandbox", name=other.id)
    assert "there is no sandbox" in agent.refusal("fork", sandbox=other.id, name="copy")
    assert "a name is" in agent.refusal("create_sandbox", name=f"../{other.id}")
    assert other.get()["state"] == "running"


def test_a_cancelled_command_is_killed_while_others_go_on(agent):
    call = agent.begin("run", command="sleep 12345")
    wait_until(lambda: agent.output("pgrep -xf 'sleep 12345'"), "it runs")
    call.cancel()
    wait_until(lambda: not agent.output("pgrep -xf 'sleep 12345'"), "it is killed", deadline=60)


def test_the_policy_holds_in_a_fork_and_refusals_are_told_once(egress_server, sites):
    allowed, other = sites.origin(), sites.origin()
    with connect(egress_server, "--allow", allowed.name) as agent:
        for tool in ("create_sandbox", "fork"):
            assert "has no argument" in agent.refusal(tool, name="x", network_policy={"egress": {}})
        agent.call("fork", name="copy")
        outcome = agent.run(f"curl -sf http://{allowed.name} http://{other.name}", sandbox="copy")
        assert outcome["stdout"] == f"hello from {allowed.name}\n"
        assert f"--allow 'GET {other.name}:80'" in outcome["network"][0]
        assert "network" not in agent.run("true", sandbox="copy")
    assert list(other.requests) == []


def test_at_the_end_it_deletes_what_it_made_and_nothing_else(egress_server):
    with egress_server.create(name="lent", metadata={"test": "end"}) as lent:
        with connect(egress_server, "--sandbox", "lent") as agent:
            agent.call("write_file", path="note", content="from the agent")
            before = len(checkpoints(egress_server))
            agent.call("checkpoint", name="one")
            agent.call("fork", name="copy")
            assert "was lent" in agent.refusal("delete_sandbox", name="main")
            [copy] = [each for each in labelled(egress_server, "test=end") if each["id"] != lent.id]
            kept = Sandbox(egress_server, egress_server.cli("fork", copy["id"]).stdout.strip())
        with kept:
            wait_until(
                lambda: {each["id"] for each in labelled(egress_server, "test=end")} == {lent.id, kept.id},
                "only the agent's own is gone",
                deadline=60,
            )
        assert len(checkpoints(egress_server)) == before
        assert lent.check("cat note") == "from the agent"


@pytest.mark.parametrize(("flags", "left"), [([], 0), (["--keep"], 1)])
def test_a_signal_during_a_call_ends_it_likewise(egress_server, flags, left):
    call = {"name": "run", "arguments": {"command": "sleep 600"}}
    command = [AIRLOCK, "mcp", "-l", "test=signal", *flags]
    with subprocess.Popen(command, env=egress_server.environment, stdin=subprocess.PIPE, text=True) as mcp:
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        print(json.dumps(request), file=mcp.stdin, flush=True)
        wait_until(lambda: labelled(egress_server, "test=signal"), "it has a sandbox")
        mcp.terminate()
        assert mcp.wait(DEADLINE) == 128 + signal.SIGTERM
    wait_until(lambda: len(labelled(egress_server, "test=signal")) == left, "it is as asked", deadline=60)
    egress_server.cli("rm", "-l", "test=signal")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--policy", "-"], "standard input carries the protocol"),
        (["--sandbox", "any", "--deny", "all"], "keeps its own network policy"),
        (["--sandbox", "missing"], 'no sandbox has the name or the id "missing"'),
    ],
)
def test_options_that_could_not_hold_are_refused(egress_server, flags, words):
    outcome = egress_server.cli("mcp", *flags)
    assert (outcome.returncode, outcome.stdout) == (1, "")
    assert words in outcome.stderr
