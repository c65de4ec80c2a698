"""Commands and terminals through E2B's SDK. src/api/e2b/envd/envd_test.cc has what depends on time."""

import re
import signal

import httpx
import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxException,
    TimeoutException,
)
from envd_client import MIB, STREAM, client_for, frame, frames, output, resident, shell, stream
from harness import rounds, wait_until


@pytest.fixture(scope="module")
def box(e2b):
    with Sandbox.create(timeout=3600, envs={"OF_SANDBOX": "1", "OF_BOTH": "sandbox"}) as made:
        yield made


@pytest.fixture(scope="module")
def raw(server, box):
    with client_for(server, box) as client:
        yield client


def run(client, script):
    with stream(client, "Start", shell(script)) as response:
        return list(frames(response))


def is_running(client, marker):
    """Whether any process has `sleep MARKER` for its command line."""
    return output(run(client, f"pgrep -fx 'sleep {marker}'")) != b""


def gate(name):
    """Shell text that waits until the file `name` exists."""
    return f"until [ -e {name} ]; do sleep 0.1; done"


def test_a_command_has_its_streams_exit_code_user_and_variables(box):
    with pytest.raises(CommandExitException) as raised:
        box.commands.run(
            "echo $USER $PWD $OF_SANDBOX $OF_BOTH $E2B_SANDBOX $E2B_SANDBOX_ID; echo ü >&2; exit 3",
            user="root",
            cwd="/tmp",
            envs={"OF_BOTH": "command"},
        )
    assert raised.value.stdout == f"root /tmp 1 command true {box.sandbox_id}\n"
    assert (raised.value.stderr, raised.value.exit_code, raised.value.error) == ("ü\n", 3, "exit status 3")


def test_a_command_that_cannot_start_says_why(box, raw):
    with pytest.raises(InvalidArgumentException, match="/nowhere"):
        box.commands.run("true", cwd="/nowhere")
    with pytest.raises(AuthenticationException, match="invalid username: 'nobody-at-all'"):
        box.commands.run("true", user="nobody-at-all")
    with stream(raw, "Start", {"process": {"cmd": "no-such-program"}}) as response:
        [last] = frames(response)
    assert (response.status_code, last["error"]["code"]) == (200, "invalid_argument")


def test_every_byte_comes_before_the_end(raw):
    expected = "".join(f"{n}\n" for n in range(1, 30_001)).encode()
    for _ in range(rounds(10)):
        first, *data, end, last = run(raw, "seq 30000")
        assert "start" in first["event"]
        assert output(data) == expected
        assert (end["event"]["end"]["status"], last) == ("exit status 0", {})


def test_a_child_that_is_left_behind_holds_up_nothing_and_a_kill_still_finds_it(box, raw):
    handle = box.commands.run("sleep 3001 & echo hi", background=True)
    assert handle.wait().stdout == "hi\n"
    wait_until(lambda: is_running(raw, 3001), "the child runs")
    assert handle.kill() is False
    assert not is_running(raw, 3001)


def test_a_kill_takes_every_descendant(box, raw):
    handle = box.commands.run("setsid sleep 3002 & sleep 3003", background=True, envs={"OWN": "1"})
    wait_until(lambda: is_running(raw, 3002), "the child runs")
    [listed] = [process for process in box.commands.list() if process.pid == handle.pid]
    assert (listed.cmd, listed.args[:2], listed.envs) == ("/bin/bash", ["-l", "-c"], {"OWN": "1"})
    assert handle.kill() is True
    assert not is_running(raw, 3002)
    with pytest.raises(CommandExitException) as raised:
        handle.wait()
    assert (raised.value.exit_code, raised.value.error) == (-1, "signal: killed")
    assert handle.pid not in [process.pid for process in box.commands.list()]


def test_a_timeout_takes_every_descendant(raw):
    with stream(raw, "Start", shell("setsid sleep 3004 & sleep 3005"), **{"Connect-Timeout-Ms": "1000"}) as r:
        assert list(frames(r))[-1]["error"]["code"] == "deadline_exceeded"
    assert not is_running(raw, 3004)


def test_the_deadline_of_a_connect_ends_only_its_stream(box):
    handle = box.commands.run("sleep 3006", background=True)
    with pytest.raises(TimeoutException):
        box.commands.connect(handle.pid, timeout=0.3).wait()
    assert handle.kill() is True


def test_input_comes_whole_and_in_order_by_either_way(box):
    handle = box.commands.run("cat", background=True, stdin=True)
    handle.send_stdin("one ")
    box.commands.stream_input(handle.pid, [f"{n} " for n in range(100)])
    handle.close_stdin()
    assert handle.wait().stdout == "one " + "".join(f"{n} " for n in range(100))
    with pytest.raises(NotFoundException):
        handle.send_stdin("late")

    handle = box.commands.run("wc -c", background=True, stdin=True)
    handle.send_stdin(b"x" * 3 * MIB)
    handle.close_stdin()
    assert int(handle.wait().stdout) == 3 * MIB


def test_streamed_input_reaches_the_process_while_the_request_is_open(box):
    handle = box.commands.run("read name; touch $name; cat", background=True, stdin=True)

    def lines():
        yield "was-read\n"
        wait_until(lambda: box.files.exists("was-read"), "the first line has been read")
        yield "second"

    box.commands.stream_input(handle.pid, lines())
    with pytest.raises(SandboxException, match="stdin"):
        box.pty.send_stdin(handle.pid, b"for a terminal")
    handle.close_stdin()
    assert handle.wait().stdout == "second"


def test_a_terminal_has_its_size_follows_a_resize_and_outlives_ctrl_c(box):
    terminal = box.pty.create(PtySize(rows=30, cols=100))
    events, seen = iter(terminal), bytearray()

    def expect(text):
        while text not in seen:
            seen.extend(next(events)[2] or b"")

    box.pty.send_stdin(terminal.pid, b"stty size; sh -c 'echo a$((1+1)); exec sleep 3007'\n")
    expect(b"30 100")
    expect(b"a2")
    box.pty.resize(terminal.pid, PtySize(rows=40, cols=120))
    box.pty.send_stdin(terminal.pid, b"\x03")
    box.pty.send_stdin(terminal.pid, b"stty size; exit 0\n")
    expect(b"40 120")
    assert terminal.wait().exit_code == 0


def start_and_leave(client, script, **headers):
    """Hangs up after the first output, and gives the pid."""
    with stream(client, "Start", shell(script), **headers) as response:
        messages = frames(response)
        pid = next(messages)["event"]["start"]["pid"]
        assert output([next(messages)]) == b"first\n"
    return pid


def test_a_client_that_comes_back_gets_what_it_missed_and_nothing_twice(box, raw):
    pid = start_and_leave(
        raw, f"echo first; {gate('go-1')}; echo missed; touch done-1; {gate('go-2')}; echo last"
    )
    box.files.write("go-1", "")
    wait_until(lambda: box.files.exists("done-1"), "it has written")
    handle = box.commands.connect(pid)
    box.files.write("go-2", "")
    assert handle.wait().stdout == "missed\nlast\n"

    again = box.commands.connect(pid).wait()
    assert (again.stdout, again.exit_code) == ("", 0)


def test_output_that_the_guest_had_to_drop_is_counted(box, raw):
    pid = start_and_leave(raw, f"echo first; {gate('go-3')}; head -c {6 * MIB} /dev/zero; touch done-3")
    box.files.write("go-3", "")
    wait_until(lambda: box.files.exists("done-3"), "it has written")
    result = box.commands.connect(pid).wait()
    dropped = re.fullmatch(r"\n\[airlock: (\d+) bytes of output were dropped.*\]\n", result.stderr)
    assert int(dropped[1]) + len(result.stdout) == 6 * MIB


def test_a_reader_that_stops_costs_the_server_nothing_and_silences_nobody(server, raw):
    size, before = 48 * MIB, resident(server)
    with stream(raw, "Start", shell(f"{gate('go-4')}; head -c {size} /dev/zero", tag="flood")) as stopped:
        unread = frames(stopped)
        next(unread)
        with stream(raw, "Connect", {"process": {"tag": "flood"}}) as reading:
            run(raw, "touch go-4")
            assert sum(len(output([message])) for message in frames(reading)) == size
        assert resident(server) - before < size / 4


def test_a_malformed_call_is_refused_and_runs_nothing(box, raw):
    request = frame(shell("touch malformed"))
    for body in (request[:-1], request + request, b"\x01" + request[1:], b"", frame([])):
        with raw.stream("POST", "/process.Process/Start", content=body, headers=STREAM) as response:
            [last] = frames(response)
        assert last["error"]["code"] in ("invalid_argument", "unimplemented")
    binary = {"Content-Type": "application/connect+proto"}
    assert raw.post("/process.Process/Start", content=request, headers=binary).status_code == 415
    assert not box.files.exists("malformed")


def test_the_routes_that_no_sdk_calls_answer_or_say_why_not(raw):
    assert raw.get("/envs").json()["OF_SANDBOX"] == "1"
    assert [raw.post(path).status_code for path in ("/files/compose", "/init", "/envs")] == [501, 404, 405]


def test_without_the_token_nothing_runs_and_only_health_answers(server, box, raw):
    routing = {name: value for name, value in raw.headers.items() if name.startswith("e2b-")}
    with httpx.Client(base_url=server.url, headers=routing, trust_env=False) as stranger:
        for headers in ({}, {"X-Access-Token": server.key}, {"X-API-Key": server.key}):
            with stream(stranger, "Start", shell("touch by-stranger"), **headers) as response:
                assert response.status_code == 401
        assert stranger.get("/health").status_code == 204
        unknown = stranger.get("/health", headers={"E2b-Sandbox-Id": "0" * 32})
        assert (unknown.status_code, unknown.json()["message"]) == (502, "The sandbox was not found")
    assert not box.files.exists("by-stranger")


def test_a_page_of_any_origin_may_call(server, raw):
    preflight = httpx.options(f"{server.url}/process.Process/Start", trust_env=False)
    assert (preflight.status_code, preflight.headers["Access-Control-Allow-Headers"]) == (
        204,
        "*, Authorization",
    )
    for response in (preflight, raw.get("/health")):
        assert response.headers["Access-Control-Allow-Origin"] == "*"


def test_a_stream_outlasts_a_fork_and_breaks_at_a_pause_or_a_kill(e2b):
    with Sandbox.create() as box:
        handle = box.commands.run(f"{gate('go-1')}; echo kept", background=True, timeout=0)
        [child] = box.fork(timeout=300)
        with child:
            assert [process.pid for process in child.commands.list()] == [handle.pid]
        box.files.write("go-1", "")
        assert handle.wait().stdout == "kept\n"

        handle = box.commands.run(f"{gate('go-2')}; echo resumed; touch done", background=True, timeout=0)
        box.pause()
        with pytest.raises(TimeoutException, match="killed or reached its end of life"):
            handle.wait()
        with pytest.raises(TimeoutException, match="was not found"):
            box.commands.run("true")
        box.connect()
        box.files.write("go-2", "")
        wait_until(lambda: box.files.exists("done"), "it has written")
        assert box.commands.connect(handle.pid).wait().stdout == "resumed\n"

        handle = box.commands.run("sleep 3008", background=True)
        box.kill()
        with pytest.raises(TimeoutException, match="killed or reached its end of life"):
            handle.wait()


def test_a_call_to_a_sandbox_that_resumes_by_itself_goes_through(e2b):
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as box:
        box.pause()
        assert box.commands.run("echo awake").stdout == "awake\n"


def test_a_deadline_holds_with_neither_client_nor_server(new_server):
    server = new_server()
    box = Sandbox.create(**server.e2b_options)
    with client_for(server, box) as client:
        pid = start_and_leave(
            client, "setsid sleep 3009 & echo first; sleep 3010", **{"Connect-Timeout-Ms": "4000"}
        )
    server.stop(signal.SIGKILL)
    server.start()
    with client_for(server, box) as client:
        with stream(client, "Connect", {"process": {"pid": pid}}) as response:
            assert list(frames(response))[-2]["event"]["end"]["status"] == "signal: killed"
        assert not is_running(client, 3009)
    Sandbox.kill(box.sandbox_id, **server.e2b_options)
