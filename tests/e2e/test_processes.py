"""Processes in a real guest, and an agent that outlasts them."""

import concurrent.futures
import re

import pytest
from harness import Outcome, wait_until
from test_streams import MIB, create, first, follow, open_socket

# Binds a port, and stays. It says so on its output, which its parent may have left.
LISTEN = """python3 -c '
import socket, time
server = socket.create_server(("", 8123))
print("listening", flush=True)
time.sleep(900)'"""

# The template has no nft. This is: add table inet f; add chain inet f HOOK { policy drop }, for both hooks.
DROP_ALL_PACKETS = """
import socket, struct

def attribute(kind, value):
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)

def message(kind, body=b"", flags=0):
    return struct.pack("IHHII", 20 + len(body), kind, 1 | flags, 0, 0) + b"\\1\\0\\0\\x0a" + body

table, create = attribute(1, b"f\\0"), 0x404
batch = message(16) + message(0xA00, table, create)
for hook in (1, 3):
    place = attribute(0x8004, attribute(1, hook.to_bytes(4)) + attribute(2, bytes(4)))
    batch += message(0xA03, table + attribute(3, b"%d\\0" % hook) + place + attribute(5, bytes(4)), create)
netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)
netlink.send(batch + message(17))
assert [netlink.recv(999)[16:20] for _ in range(3)] == [bytes(4)] * 3
"""


def shell(sandbox, script, **fields):
    return create(sandbox, command=["bash", "-c", script], **fields)


def process_path(sandbox, session):
    return f"{sandbox.path}/processes/{session['id']}"


def kill(sandbox, session):
    sandbox.server.api.post(f"{process_path(sandbox, session)}:kill").raise_for_status()


def read(sandbox, path):
    """Through the agent alone, with no new process."""
    return sandbox.server.api.get(f"{sandbox.path}/files", params={"path": path}).raise_for_status().text


def assert_no_listener_is_left(sandbox):
    assert ":1FBB " not in read(sandbox, "/proc/net/tcp")
    assert sandbox.run(["pgrep", "-f", "create_server|sleep 901"]).exit_code == 1


def test_short_commands_deliver_every_byte_before_one_exit(sandbox):
    def run(number):
        size = number * 4099
        outcome = sandbox.run(f"printf %{size}s ''; printf {number} >&2; exit {number}")
        assert (len(outcome.stdout), outcome.stderr, outcome.exit_code) == (size, str(number), number)
        assert [frame["type"] for frame in outcome.frames[-2:]] == ["process_exited", "closed"]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(60)))


def test_a_process_starts_with_a_clean_slate(sandbox):
    assert sandbox.check(["ls", "/proc/self/fd"]).split() == ["0", "1", "2", "3"]  # The last is ls's own.
    status = sandbox.check(["cat", "/proc/self/status"])
    assert re.findall(r"(?:SigBlk|SigIgn|CapEff):\t(\w+)", status) == ["0" * 16] * 3
    assert sandbox.check("cat /proc/self/oom_score_adj; umask; pwd").split() == ["0", "0022", "/home/user"]
    assert sandbox.run("echo reopened > /dev/stderr").stderr == "reopened\n"
    assert sandbox.run(["sudo", "true"]).stderr == ""


def test_a_command_gets_its_user_with_groups_its_directory_and_its_environment(sandbox):
    sandbox.check("echo extra:x:4242:daemon,nobody >> /etc/group", user="root")
    assert sandbox.check(["id", "-Gn"], user="nobody") == "nogroup extra"
    script = 'echo "$PWD|$USER|$HOME|$LANG|$A"'
    found = sandbox.check(script, user="root", cwd="/tmp", env={"A": "b c", "LANG": "C"})
    assert found == "/tmp|root|/root|C|b c"


def test_a_background_child_neither_holds_up_the_exit_nor_dies_of_writing(sandbox):
    child = "cat gate; head -c 1000000 /dev/zero && echo late >&2 && echo survived > fate"
    assert sandbox.check(f"mkfifo gate fate; ({child}) & echo hi") == "hi"
    assert sandbox.check("echo > gate; cat fate", timeout="2m") == "survived"


def test_orphans_are_reaped_and_their_cgroups_removed(sandbox):
    pid, cgroup = sandbox.check("sleep 900 & echo $!; cut -d: -f3 /proc/self/cgroup").split()
    sandbox.check(f"test -d /sys/fs/cgroup{cgroup} && kill {pid}")
    gone = f"test ! -e /proc/{pid} && test ! -e /sys/fs/cgroup{cgroup}"
    wait_until(lambda: sandbox.run(gone).exit_code == 0, "the orphan has left nothing")


@pytest.mark.parametrize(("command", "fields"), [(["no-such-program"], {}), (["true"], {"cwd": "/no/such"})])
def test_a_start_that_fails_ends_in_one_error(sandbox, command, fields):
    frames = sandbox.run(command, **fields).frames
    (ending,) = [frame for frame in frames if frame["type"] in ("error", "process_exited")]
    assert "No such file or directory" in ending["message"]


def test_a_kill_leaves_no_descendant_and_frees_its_port(server, sandbox):
    session = shell(sandbox, f"(setsid {LISTEN} &); sleep 901")
    with follow(server, session) as frames:
        first(frames, "stdout")
        assert ":1FBB " in read(sandbox, "/proc/net/tcp")
        kill(sandbox, session)
        assert first(frames, "process_exited")["status"] == "signaled"
    assert_no_listener_is_left(sandbox)


def test_a_timeout_leaves_no_descendant(sandbox):
    outcome = sandbox.run(f"trap '' TERM; (setsid {LISTEN} &); sleep 901", timeout="3s")
    assert first(outcome.frames, "process_exited")["status"] == "timed_out"
    assert_no_listener_is_left(sandbox)


def test_a_reader_that_never_reads_does_not_silence_another(server, sandbox):
    # Until its sockets are full, the stalled reader may be the faster, and leave the other a gap.
    script = f"mkfifo go; echo; cat go; head -c {24 * MIB} /dev/zero; echo full; head -c {8 * MIB} /dev/zero"
    session = shell(sandbox, script)
    with follow(server, session) as stalled, follow(server, session) as frames:
        first(stalled, "stdout")
        first(frames, "stdout")
        sandbox.check(": > go")
        outcome = Outcome(list(frames))
    assert outcome.exit_code == 0
    before, _, after = outcome.stdout.partition("full\n")
    assert len(after) == 8 * MIB
    assert len(before) == 24 * MIB or any(frame["type"] == "resync_required" for frame in outcome.frames)


def test_output_that_nobody_reads_is_bounded_and_a_late_reader_is_told(server, sandbox):
    session = shell(sandbox, f"mkfifo start; echo; cat start; head -c {64 * MIB} /dev/zero; echo end; exit 5")
    with follow(server, session) as frames:
        cursor = first(frames, "stdout")["id"]
    sandbox.check(": > start")
    path = process_path(sandbox, session)
    assert wait_until(lambda: server.api.get(path).json().get("exit_code"), "it ends") == 5
    held_kib = int(re.search(r"RssAnon:\s*(\d+)", read(sandbox, "/proc/1/status"))[1])
    assert held_kib * 1024 < 32 * MIB

    with follow(server, session, cursor) as frames:
        first(frames, "resync_required")
        outcome = Outcome(list(frames))
    assert outcome.stdout.endswith("\0end\n")
    assert len(outcome.stdout) <= 4 * MIB
    assert first(outcome.frames, "process_exited")["output_truncated"]


def test_a_background_command_is_found_reattached_and_remembered(server, sandbox):
    session = shell(sandbox, "mkfifo later; echo one; cat later; exit 9")
    with follow(server, session) as frames:
        pid = first(frames, "process_started")["pid"]
        first(frames, "stdout")
    running = server.api.get(f"{sandbox.path}/processes").json()["data"]
    assert [process["process_id"] for process in running if process["pid"] == pid] == [session["id"]]
    sandbox.check("echo two > later")
    for _ in range(2):
        with follow(server, session) as frames:
            outcome = Outcome(list(frames))
        assert (outcome.stdout, outcome.exit_code) == ("one\ntwo\n", 9)


def test_a_terminal_has_its_size_at_once_and_ctrl_c_ends_only_the_foreground_job(server, sandbox):
    command = ["bash", "-c", "stty size; PS1='ready> ' exec bash --norc"]
    session = create(sandbox, "terminal", command=command, size={"cols": 91, "rows": 33})
    with open_socket(server, session) as terminal:
        terminal.await_output("ready>")
        assert "33 91" in Outcome(terminal.seen).stdout
        terminal.type(b"sleep 902 & sh -c 'echo in front $((1+1)); exec sleep 903'\n")
        terminal.await_output("in front 2")
        terminal.seen.clear()
        terminal.send("resize", cols=50, rows=20)
        terminal.type(b"\x03")
        terminal.await_output("ready>")
        terminal.type(b"echo status $?; stty size; kill $! && exit 4\n")
        outcome = terminal.finish()
    assert "status 130" in outcome.stdout
    assert "20 50" in outcome.stdout
    assert outcome.exit_code == 4


@pytest.fixture(scope="module")
def abused(server):
    with server.create() as made:
        yield made


def test_the_agent_answers_during_a_fork_bomb_and_can_kill_it(server, abused):
    bomb = b"#include <unistd.h>\nint main() { for (;;) if (fork() < 0) sleep(1); }"
    server.api.put(f"{abused.path}/files?path=bomb.c", content=bomb).raise_for_status()
    session = shell(abused, "cc -static bomb.c -o bomb && exec ./bomb")
    with follow(server, session) as frames:
        first(frames, "process_started")
        events = "/sys/fs/cgroup/workloads/pids.events"
        wait_until(lambda: read(abused, events).split() != ["max", "0"], "the limit is reached")
        kill(abused, session)
        assert first(frames, "process_exited")["status"] == "signaled"
    assert abused.check("echo alive") == "alive"
    assert abused.run(["pgrep", "-x", "bomb"]).exit_code == 1


def test_a_workload_that_runs_out_of_memory_dies_alone(server, abused):
    bystander = shell(abused, "mkfifo release; echo; cat release")
    with follow(server, bystander) as frames:
        first(frames, "stdout")
        limit = int(read(abused, "/sys/fs/cgroup/workloads/memory.max"))
        assert abused.run(["dd", "if=/dev/zero", "of=/dev/null", f"bs={limit}", "count=1"]).exit_code == 137
        assert "\noom 0\n" not in read(abused, "/sys/fs/cgroup/workloads/memory.events")
        abused.check("echo alive > release")
        assert Outcome(list(frames)).stdout == "alive\n"


def test_a_workload_can_neither_see_nor_dial_the_agent(sandbox):
    assert sandbox.check("ls /sys/class/net").split() == ["eth0", "lo"]
    namespaces = sandbox.check("readlink /proc/self/ns/net /proc/1/task/*/ns/net || true", user="root")
    assert len(set(namespaces.split())) == 1
    for address in ("127.0.0.1", "198.18.0.2", "198.19.0.2"):
        assert sandbox.run(
            ["bash", "-c", f": < /dev/tcp/{address}/1024"], user="root", timeout="5s"
        ).exit_code


def test_a_workloads_firewall_and_links_do_not_cut_the_agent_off(server):
    with server.create() as sandbox:
        sandbox.check(["python3", "-c", DROP_ALL_PACKETS], user="root")
        assert "not permitted" in sandbox.run(["bash", "-c", "echo > /dev/udp/127.0.0.1/9"]).stderr
        assert "nf_tables" in read(sandbox, "/proc/modules")  # The kernel loaded it by itself.
        sandbox.check("ip link set eth0 down && ip link set lo down", user="root")
        assert sandbox.check("echo alive") == "alive"
