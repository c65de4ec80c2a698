"""The client commands, as a person or a script uses them."""

import contextlib
import fcntl
import http.server
import json
import os
import pty
import select
import signal
import socket
import subprocess
import termios
import threading
import urllib.parse
import uuid

import pytest
from harness import AIRLOCK, DEADLINE, wait_until

SOME_ID = "sbx_00000000-0000-4000-8000-000000000000"
PATIENT = ("--stop-timeout", str(DEADLINE))  # The usual five seconds are too few for a guest on a slow host.


def airlock(*arguments, **variables):
    """Runs the program with no environment but `variables`."""
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": DEADLINE}
    return subprocess.run([AIRLOCK, *arguments], env=variables, **options)


def scripted(reply, *arguments):
    """Runs the program against a server that says what no honest one would.

    `reply(target)` gives a JSON value, or bytes for a download that breaks off after them.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = reply(self.path)
            broken = isinstance(answer, bytes)
            body = answer if broken else json.dumps(answer).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body) + broken))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as stand_in:
        threading.Thread(target=stand_in.serve_forever, args=(0.01,)).start()
        try:
            return airlock(
                *arguments, AIRLOCK_URL=f"http://127.0.0.1:{stand_in.server_port}", AIRLOCK_API_KEY="k"
            )
        finally:
            stand_in.shutdown()


def output(done):
    assert (done.returncode, len(done.stderr)) == (0, 0), done.stderr
    return done.stdout


def assert_error(done, status, words):
    assert done.returncode == status, done.stderr
    assert done.stderr.startswith("airlock: "), done.stderr
    assert done.stderr.count("\n") == 1, done.stderr
    assert words in done.stderr


@contextlib.contextmanager
def started(server, *arguments, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([AIRLOCK, *arguments], env=server.environment, **{**pipes, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def label(server):
    """Marks this test's sandboxes on the shared server."""
    text = f"test={uuid.uuid4()}"
    yield text
    output(server.cli("rm", "-l", text))


@pytest.fixture
def refusing_url():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["run", "--allow", "exa mple..com", "--", "true"], 125, "--allow"),
        (["run", "--deny", "pypi", "true"], 125, "--deny"),
        (["run", "--secret", "TOKEN", "true"], 125, "NAME@HOST"),
        (["run", "--policy", "/no/such", "true"], 125, "/no/such"),
        (["run", "--policy", "a", "--policy", "b", "true"], 125, "--policy"),
        (["run", "-i", "--policy", "-", "true"], 125, "standard input"),
        (["secret", "set", "TOKEN", "value"], 1, "standard input"),
        (["secret", "set", "TOKEN=value"], 1, "standard input"),
        (["secret", "get", "TOKEN"], 1, "set NAME"),
        (["egress", "log"], 1, "log SANDBOX"),
        (["egress", "set", "a"], 1, "--none"),
        (["egress", "set", "a", "--none", "--allow", "pypi"], 1, "--none"),
        (["egress", "show", "a", "--deny", "a.test"], 1, "egress set"),
        (["egress", "ceiling", "--secret", "A@a.test"], 1, "--secret"),
        (["run", "--memory", "512", "true"], 125, "--memory"),
        (["run", "--cpus", "1.5", "true"], 125, "--cpus"),
        (["run", "--timeout", "soon", "true"], 125, "--timeout"),
        (["run", "--stop-timeout", "0", "true"], 125, "--stop-timeout"),
        (["run", "-e", "A B=1", "true"], 125, "--env"),
        (["run", "--env-file", "/no/such", "true"], 125, "/no/such"),
        (["run", "-it", "sh"], 125, "not a terminal"),
        (["run", "--bogus", "true"], 125, "--bogus; see airlock run --help"),
        (["run", "--alow", "pypi", "--", "true"], 125, "did you mean --allow?"),
        (["create", "--nmae=dev"], 2, "no option --nmae; did you mean --name?"),
        (["ls", "-qa"], 2, "no option -a; see"),
        (["crate"], 2, 'did you mean "create"?'),
        (["build", "."], 2, 'did you mean "template build"?'),
        (["nonsense"], 2, "see airlock --help"),
        (["run"], 125, "command"),
        (["exec"], 125, "usage"),
        (["create", "-l", "team"], 1, "KEY=VALUE"),
        (["rm"], 1, "--filter"),
        (["suspend"], 1, "--filter"),
        (["create", "--idle-timeout", "soon"], 1, "--idle-timeout"),
        (["create", "--checkpoint-keep", "2"], 1, "--checkpoint-every"),
        (["create", "--snapshot", "a", "--template", "base"], 1, "--template"),
        (["fork", "-n", "many", "a"], 2, "--count"),
        (["rollback", "a"], 2, "usage"),
        (["snapshot", "rm"], 1, "rm SNAPSHOT"),
        (["cp", "a", "b"], 1, "SANDBOX:PATH"),
        (["serve", "--watchdog", "0"], 2, "--watchdog"),
        (["lss\n"], 2, "not a command"),
        (["ls"], 1, "sudo airlock serve --data-dir"),
        (["env"], 1, "sudo airlock serve --data-dir"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(tmp_path, arguments, status, words):
    assert_error(airlock(*arguments, AIRLOCK_DATA_DIR=str(tmp_path)), status, words)
    assert list(tmp_path.iterdir()) == []


def test_a_server_whose_port_is_taken_names_the_way_out(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = airlock("serve", "--data-dir", tmp_path, "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert_error(done, 1, "another program is using that port; choose another with --listen")
    assert list(tmp_path.iterdir()) == []


def test_version_and_help():
    assert output(airlock("--version")).startswith("airlock 0.")
    assert "inspect" in output(airlock("--help"))
    assert "--env-file" in output(airlock("run", "--help"))


def test_the_flag_then_the_url_then_the_directory_choose_the_server(server, refusing_url):
    elsewhere = {"AIRLOCK_URL": refusing_url, "AIRLOCK_API_KEY": "wrong"}
    output(airlock("--data-dir", server.data_dir, "ls", **elsewhere))
    assert_error(airlock("ls", AIRLOCK_DATA_DIR=str(server.data_dir), **elsewhere), 1, "refused")
    output(airlock("ls", AIRLOCK_URL=server.url + "/", AIRLOCK_API_KEY=server.key))
    assert_error(airlock("ls", AIRLOCK_URL=server.url, AIRLOCK_API_KEY="wrong"), 1, "API key")
    assert_error(
        airlock("ls", AIRLOCK_URL=server.url, AIRLOCK_DATA_DIR=str(server.data_dir)), 1, "AIRLOCK_API_KEY"
    )
    assert_error(
        airlock("ls", AIRLOCK_URL=server.url.replace("http", "https"), AIRLOCK_API_KEY="k"),
        1,
        "does not speak TLS",
    )


def test_env_points_every_client_at_the_server(server):
    shell = subprocess.run(
        ["sh", "-c", output(server.cli("env")) + "env"], env={}, capture_output=True, text=True
    )
    variables = dict(line.split("=", 1) for line in output(shell).splitlines())
    for name in ("AIRLOCK_URL", "SPACE_API_URL", "SPACE_DATA_PLANE_URL", "E2B_API_URL", "E2B_SANDBOX_URL"):
        assert variables[name] == server.url
    for name in ("AIRLOCK_API_KEY", "SPACE_API_TOKEN"):
        assert variables[name] == server.key
    assert variables["E2B_API_KEY"] == "e2b_" + server.key.removeprefix("alk_")
    assert (
        server.cli(
            "ls", env={"AIRLOCK_URL": server.url, "AIRLOCK_API_KEY": variables["E2B_API_KEY"]}
        ).returncode
        == 0
    )
    assert variables["E2B_DOMAIN"].startswith("localhost:")


def test_run_passes_on_options_streams_and_status_and_deletes_its_sandbox(server, label, tmp_path):
    (tmp_path / "env").write_bytes(b'\xef\xbb\xbf# saved on Windows\r\nexport A="a b"\r\nB=file\r\n')
    flags = ["-l", label, "--env-file", tmp_path / "env", "-e", "B=[x,y]", "-w", "/tmp", "-u", "root"]
    script = 'echo "$A|$B|$PWD|$(id -un)"; printf "<%s>" "$@" >&2; cat; exit 7'
    done = server.cli("run", *flags, "sh", "-c", script, "sh", "[a,b]", "", "--", "--help", input="unsent")
    assert (done.returncode, done.stdout, done.stderr) == (
        7,
        "a b|[x,y]|/tmp|root\n",
        "<[a,b]><><--><--help>",
    )
    assert output(server.cli("ls", "-q", "-l", label)) == ""


def test_run_deletes_its_sandbox_when_the_program_is_missing(server, label):
    assert_error(server.cli("run", "-l", label, "--", "no-such-program"), 127, "no-such-program")
    assert output(server.cli("ls", "-q", "-l", label)) == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_run_passes_on_a_signal_and_deletes_its_sandbox(server, label, number):
    script = "trap 'echo caught; exit 3' INT TERM; echo ready; while :; do sleep 0.1; done 2>/dev/null"
    with started(server, "run", *PATIENT, "-l", label, "sh", "-c", script) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        assert process.communicate(timeout=DEADLINE)[0] == b"caught\n"
        assert process.returncode == 3
    assert output(server.cli("ls", "-q", "-l", label)) == ""


def test_run_deletes_its_sandbox_when_its_pipe_closes(server, label):
    with started(server, "run", "-l", label, "yes") as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert process.wait(DEADLINE) == 128 + signal.SIGPIPE
        assert process.stderr.read() == b""
    assert output(server.cli("ls", "-q", "-l", label)) == ""


def test_run_can_be_interrupted_while_nobody_reads_its_output(server, label):
    reader, writer = os.pipe()
    with started(server, "run", "-l", label, "yes", stdout=writer) as process:
        wait_until(lambda: not select.select([], [writer], [], 0)[1], "the pipe is full")
        process.terminate()
        assert process.wait(DEADLINE) == 128 + signal.SIGTERM
    os.close(reader)
    os.close(writer)
    wait_until(lambda: not output(server.cli("ls", "-q", "-l", label)), "it is gone")


def test_run_deletes_a_sandbox_that_is_still_being_created(server, label):
    # A new size has to boot, which takes a while.
    with started(server, "run", *PATIENT, "-l", label, "--memory", "777m", "sleep", "300") as process:
        wait_until(lambda: output(server.cli("ls", "-q", "-l", label)), "it is listed")
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE) == 128 + signal.SIGINT
    wait_until(lambda: not output(server.cli("ls", "-q", "-l", label)), "it is gone")


def test_a_command_whose_sandbox_is_deleted_does_not_pass_for_a_success(server, label):
    with started(server, "run", "-l", label, "sh", "-c", "echo ready; exec sleep 300", text=True) as process:
        assert process.stdout.readline() == "ready\n"
        output(server.cli("rm", "-l", label))
        assert process.wait(DEADLINE) == 125
        assert process.stderr.read().count("airlock: ") == 1


def test_exec_has_dockers_exit_statuses(server, sandbox):
    assert server.cli("exec", sandbox.id, "sh", "-c", "kill -9 $$").returncode == 137
    assert_error(server.cli("exec", sandbox.id, "/etc/passwd"), 126, "/etc/passwd")
    assert_error(server.cli("exec", sandbox.id, "-w", "/no/such", "--", "true"), 125, "/no/such")
    assert_error(server.cli("exec", "--timeout", "0.2", sandbox.id, "sleep", "300"), 124, "--timeout")
    assert_error(server.cli("exec", SOME_ID, "true"), 125, "sandbox")


def test_all_output_is_written_by_one_thread(server, sandbox):
    with started(server, "exec", sandbox.id, "head", "-c", "4M", "/dev/zero") as process:
        threads = set()
        for _ in range(3):
            process.stdout.read(1 << 20)
            threads.add(frozenset(os.listdir(f"/proc/{process.pid}/task")))
        assert len(threads) == 1
        assert len(process.stdout.read()) == 1 << 20


def test_piped_input_arrives_byte_for_byte(server, sandbox):
    data = os.urandom(6 << 20)
    assert output(server.cli("exec", "-i", sandbox.id, "cat", input=data, text=False)) == data
    assert output(server.cli("exec", "-i", sandbox.id, "head", "-c3", input=data, text=False)) == data[:3]


def test_input_waits_for_a_command_that_does_not_read_and_a_second_signal_kills_it(server, sandbox):
    script = "trap 'echo ignored' INT; echo $$; while :; do sleep 0.1; done"
    with started(
        server, "exec", *PATIENT, "-i", sandbox.id, "sh", "-c", script, stdin=subprocess.PIPE, bufsize=0
    ) as process:
        pid = int(process.stdout.readline())
        os.set_blocking(process.stdin.fileno(), False)
        sent = 0
        while select.select([], [process.stdin], [], 1)[1]:
            sent += process.stdin.write(bytes(1 << 16)) or 0
            assert sent < 128 << 20
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == b"ignored\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE) == 128 + signal.SIGINT
    wait_until(lambda: sandbox.run(f"kill -0 {pid}").exit_code != 0, "the command is gone")


class Terminal:
    def __init__(self):
        self.ours, self.theirs = pty.openpty()
        self.seen = b""

    def start(self, server, *arguments):
        def take_control():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.theirs)
        return started(server, *arguments, start_new_session=True, preexec_fn=take_control, **streams)

    def type(self, keys):
        os.write(self.ours, keys)

    def expect(self, text):
        while text not in self.seen:
            assert select.select([self.ours], [], [], DEADLINE)[0], self.seen
            self.seen += os.read(self.ours, 4096)
        self.seen = self.seen.partition(text)[2]

    @property
    def mode(self):
        return termios.tcgetattr(self.theirs)


@pytest.fixture
def terminal():
    made = Terminal()
    yield made
    os.close(made.ours)
    os.close(made.theirs)


def test_a_terminal_is_raw_follows_resizes_and_is_restored(server, sandbox, terminal):
    termios.tcsetwinsize(terminal.ours, (31, 101))
    usual = terminal.mode
    with terminal.start(server, "exec", "-it", sandbox.id) as process:
        terminal.expect(b"$ ")
        assert terminal.mode != usual
        terminal.type(b"stty size\r")
        terminal.expect(b"31 101")
        termios.tcsetwinsize(terminal.ours, (40, 120))
        terminal.type(b"sh -c 'until stty size | grep ^4; do sleep 0.1; done; exec sleep 300'\r")
        terminal.expect(b"40 120")
        terminal.type(b"\x03")
        terminal.expect(b"$ ")
        terminal.type(b"exit 5\r")
        assert process.wait(DEADLINE) == 5
    assert terminal.mode == usual


def test_a_terminal_is_restored_after_a_signal_and_after_an_error(server, sandbox, terminal):
    usual = terminal.mode
    with terminal.start(
        server, "exec", "-it", sandbox.id, "sh", "-c", "echo ready; exec sleep 300"
    ) as process:
        terminal.expect(b"ready")
        process.terminate()
        assert process.wait(DEADLINE) == 128 + signal.SIGTERM
    assert terminal.mode == usual
    with terminal.start(server, "exec", "-it", sandbox.id, "no-such-program") as process:
        assert process.wait(DEADLINE) == 127
    assert terminal.mode == usual


def test_sandboxes_are_listed_named_and_removed(server, label):
    name = f"twin\x1b[2J\x9b{uuid.uuid4()}"
    first = output(server.cli("create", "--name", name, "-l", label, "-l", "n=1", "-e", "A=kept")).strip()
    assert output(server.cli("exec", name, "printenv", "A")) == "kept\n"
    second = json.loads(output(server.cli("create", "--name", name, "-l", label, "--json")))["id"]

    assert output(server.cli("ls", "-q", "-l", label)).split() == [second, first]
    listed = output(server.cli("ls", "--json", "--filter", f"label={label}", "--filter", "n=1"))
    assert [(record["id"], record["name"]) for record in json.loads(listed)] == [(first, name)]
    table = output(server.cli("ls", "-l", label))
    assert table.splitlines()[2].split()[::2] == [
        first[:12],
        "running",
        json.loads(listed)[0]["created_at"][:19] + "Z",
    ]
    details = output(server.cli("inspect", first[4:12]))
    assert first in details
    assert "1024 MiB" in details
    assert not {"\x1b", "\x9b"} & set(listed + table + details)

    assert_error(server.cli("rm", name), 1, f"{second}, {first}")
    for nothing in ("", "sbx_"):
        assert_error(server.cli("inspect", nothing), 1, "no sandbox")
    done = server.cli("rm", "no-such-sandbox", first[:12])
    assert_error(done, 1, "no-such-sandbox")
    assert done.stdout.split() == [first]
    assert output(server.cli("rm", "-f", first)) == ""
    assert output(server.cli("rm", "-l", label)).split() == [second]


def test_a_refused_create_names_the_field(server):
    assert_error(server.cli("create", "--memory", "1m"), 1, "memory_mib")
    assert_error(server.cli("run", "--template", "no-such-template", "true"), 125, "no-such-template")


def test_ls_follows_cursors_to_the_end():
    pages = {"": (["a"], "p2"), "cursor=p2": ([], "p3"), "cursor=p3": (["b"], None)}

    def reply(target):
        ids, cursor = pages[urllib.parse.urlsplit(target).query]
        return {"data": [{"id": one} for one in ids], "next_cursor": cursor}

    assert output(scripted(reply, "ls", "-q")) == "a\nb\n"
