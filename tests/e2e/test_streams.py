"""A session's two transports: server-sent events and the WebSocket."""

import base64
import contextlib
import json

import pytest
from harness import DEADLINE, Outcome, events
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

MIB = 1 << 20


def create(sandbox, kind="process", **body):
    response = sandbox.server.api.post(f"{sandbox.path}/{kind}-sessions", json=body)
    return response.raise_for_status().json()


def bearer(session):
    return {"Authorization": f"Bearer {session['attach']['token']}"}


@contextlib.contextmanager
def follow(server, session, last_event_id=None):
    headers = bearer(session) | ({} if last_event_id is None else {"Last-Event-ID": last_event_id})
    with server.api.stream("GET", session["attach"]["events_url"], headers=headers) as response:
        assert response.status_code == 200, response.read()
        assert response.headers["content-type"] == "text/event-stream"
        yield events(response)


def first(frames, kind):
    return next(frame for frame in frames if frame["type"] == kind)


@contextlib.contextmanager
def open_socket(server, session, transport="header"):
    token = session["attach"]["token"]
    options = {"header": {"additional_headers": bearer(session)}, "protocol": {"subprotocols": ["x", token]}}
    url = server.url.replace("http", "ws", 1) + session["attach"]["url"]
    with connect(
        url, proxy=None, max_queue=None, close_timeout=1, **options.get(transport, {})
    ) as connection:
        socket = Socket(connection)
        if transport == "frame":
            socket.send("attach", token=token)
        yield socket


class Socket:
    def __init__(self, connection):
        self.connection = connection
        self.seen = []

    def __iter__(self):
        with contextlib.suppress(ConnectionClosed):
            while True:
                self.seen.append(json.loads(self.connection.recv(DEADLINE)))
                yield self.seen[-1]

    def send(self, kind, **fields):
        self.connection.send(json.dumps({"type": kind, **fields}))

    def type(self, data, seq=1):
        self.send("input", seq=seq, data_base64=base64.b64encode(data).decode())

    def await_output(self, text):
        assert any(text in Outcome(self.seen).stdout for _ in self), self.seen

    def finish(self):
        list(self)
        assert self.seen[-1]["type"] == "closed"
        return Outcome(self.seen)


def test_one_request_starts_a_command_and_streams_it(sandbox):
    outcome = sandbox.run("echo $A; pwd >&2; exit 3", env={"A": "a"}, cwd="/tmp")
    kinds = [frame["type"] for frame in outcome.frames]
    assert kinds[:3] + kinds[-2:] == ["command", "attached", "process_started", "process_exited", "closed"]
    assert (outcome.stdout, outcome.stderr, outcome.exit_code) == ("a\n", "/tmp\n", 3)
    assert all((frame["id"] is not None) == ("data_base64" in frame) for frame in outcome.frames)


def test_a_timeout_ends_a_command(sandbox):
    assert (
        first(sandbox.run(["sleep", "600"], timeout="0.2s").frames, "process_exited")["status"] == "timed_out"
    )


@pytest.mark.parametrize(
    ("command", "fields", "reason"),
    [
        ("no-such-program", {}, "program_not_found"),
        ("/etc/passwd", {}, "program_not_executable"),
        ("true", {"cwd": "/nowhere"}, "bad_directory"),
        ("true", {"user": "nobody-at-all"}, "unknown_user"),
    ],
)
def test_a_command_that_cannot_start_says_why(sandbox, command, fields, reason):
    *_, error, closed = sandbox.run([command], **fields).frames
    assert (error["code"], error["retryable"], closed["reason"]) == ("process_not_started", False, "error")
    assert {"key": "reason", "value": reason} in error["details"]


def test_a_reader_continues_where_it_left_off_with_a_fresh_token(server, sandbox):
    script = "mkfifo go; echo one; cat go; echo three"
    session = create(sandbox, command=["sh", "-c", script])
    with follow(server, session) as frames:
        last = first(frames, "stdout")["id"]
    sandbox.check("echo two > go")

    renewed = server.api.post(f"{sandbox.path}/sessions/{session['id']}:token").json()
    with follow(server, renewed, last) as frames:
        assert Outcome(list(frames)).stdout == "two\nthree\n"
    with follow(server, renewed) as frames:
        whole = Outcome(list(frames))
    assert (whole.stdout, whole.stderr, whole.exit_code) == ("one\ntwo\nthree\n", "", 0)


def test_a_reader_that_comes_back_too_late_is_told_of_the_gap(server, sandbox):
    session = create(sandbox, command=["head", "-c", str(24 * MIB), "/dev/zero"])
    with follow(server, session) as frames:
        assert len(Outcome(list(frames)).output("stdout")) == 24 * MIB
    with follow(server, session, "1") as frames:
        late = list(frames)
    assert (late[2]["type"], late[2]["reason"]) == ("resync_required", "cursor_out_of_window")
    assert first(late, "process_exited")["output_truncated"]


def test_a_request_that_cannot_stream_starts_nothing(server, sandbox):
    session = create(sandbox, command=["true"])
    attach = session["attach"]
    for position in ("x", "-1", str(2**63)):
        refused = server.api.get(attach["events_url"], headers=bearer(session) | {"Last-Event-ID": position})
        assert (refused.status_code, refused.json()["error"]["code"]) == (400, "invalid_request")
    assert server.api.head(attach["events_url"], headers=bearer(session)).status_code == 405
    assert server.api.get(attach["url"], headers=bearer(session)).status_code == 400
    assert server.api.get(f"{sandbox.path}/sessions/{session['id']}").json()["state"] == "pending"

    body = {"command": ["true"], "pty": {"cols": 80, "rows": 24}}
    streamed = server.api.post(f"{sandbox.path}/commands", json=body, headers={"Accept": "text/event-stream"})
    assert (streamed.status_code, streamed.json()["details"]) == (400, [{"key": "field", "value": "pty"}])
    session = create(sandbox, **body)
    assert server.api.get(session["attach"]["events_url"], headers=bearer(session)).status_code == 400


def test_revoking_a_session_ends_its_streams_and_its_token(server, sandbox):
    session = create(sandbox, command=["sleep", "600"])
    with follow(server, session) as frames, open_socket(server, session) as socket:
        first(socket, "process_started")
        server.api.delete(f"{sandbox.path}/sessions/{session['id']}").raise_for_status()
        assert list(frames)[-1]["reason"] == socket.finish().frames[-1]["reason"] == "revoked"
    assert server.api.get(session["attach"]["events_url"], headers=bearer(session)).status_code == 401


def test_deleting_a_sandbox_ends_its_streams_with_an_error(server):
    with server.create() as doomed, follow(server, create(doomed, command=["sleep", "600"])) as frames:
        first(frames, "process_started")
        doomed.delete()
        error, closed = frames
    assert (error["code"], closed["reason"]) == ("backend_stream_error", "error")


def test_a_server_that_stops_tells_its_streams(new_server):
    server = new_server()
    session = create(server.create(), command=["sleep", "600"])
    with follow(server, session) as frames, open_socket(server, session) as socket:
        first(frames, "process_started")
        first(socket, "process_started")
        assert server.stop() == 0
        for error, closed in (frames, socket):
            assert (error["message"], closed["reason"]) == ("the server is stopping", "error")
        assert socket.connection.close_code == 1012


@pytest.mark.parametrize("transport", ["header", "protocol", "frame"])
def test_a_socket_feeds_standard_input_whichever_way_its_token_came(server, sandbox, transport):
    data = bytes(range(256)) * 1500
    with open_socket(server, create(sandbox, command=["cat"], stdin=True), transport) as socket:
        socket.type(data, seq=7)
        assert first(socket, "input_accepted")["seq"] == 7
        socket.type(b"end")
        socket.send("close_stdin", seq=8)
        outcome = socket.finish()
        assert (outcome.output("stdout"), outcome.exit_code) == (data + b"end", 0)
        assert socket.connection.close_code == 1000


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        ("{", "attach_frame_invalid"),
        ('{"type":"heartbeat"}', "attach_required"),
        ('{"type":"attach","token":"x"}', "invalid_token"),
        (json.dumps({"type": "attach", "token": "dpt_" + "0" * 64}), "unauthenticated"),
    ],
)
def test_a_socket_without_its_token_is_turned_away(server, sandbox, frame, code):
    session = create(sandbox, command=["true"])
    with open_socket(server, session, transport=None) as socket:
        socket.connection.send(frame)
        assert socket.finish().frames[0]["code"] == code
        assert socket.connection.close_code == 1008
    assert server.api.get(f"{sandbox.path}/sessions/{session['id']}").json()["state"] == "pending"


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (b"binary", "binary_client_frames_not_supported"),
        ('{"type":"other"}', "attach_frame_invalid"),
        ('{"type":"attach","token":""}', "already_attached"),
        ('{"type":"resize","cols":0,"rows":1}', "invalid_resize"),
    ],
)
def test_a_bad_frame_ends_the_stream(server, sandbox, frame, code):
    with open_socket(server, create(sandbox, command=["sleep", "600"])) as socket:
        socket.connection.send(frame)
        *_, error, closed = socket
    assert (error["code"], closed["reason"]) == (code, "error")


def test_a_socket_outlasts_what_its_process_cannot_take_but_not_a_frame_past_the_limit(server, sandbox):
    with open_socket(server, create(sandbox, command=["sleep", "600"])) as socket:
        for frame, code in [
            ('{"type":"resize","cols":1,"rows":1}', "resize_not_supported"),
            ('{"type":"input","seq":1,"data_base64":"aGkK"}', "input_not_supported"),
        ]:
            socket.connection.send(frame)
            assert first(socket, "error")["code"] == code
        socket.connection.send('{"type":"heartbeat","seq":5}'.ljust(MIB // 2))
        assert first(socket, "control_accepted")["seq"] == 5
        with contextlib.suppress(ConnectionClosed):
            socket.connection.send(" " * (MIB // 2 + 1))
        assert list(socket) == []
        assert socket.connection.close_code == 1009


def test_input_that_is_not_read_holds_up_neither_output_nor_signals(server, sandbox):
    script = "trap 'echo heard' USR1; echo ready; while :; do sleep 600 & wait; done"
    with open_socket(server, create(sandbox, command=["sh", "-c", script], stdin=True)) as socket:
        socket.await_output("ready")
        socket.type(b"x" * 200_000)  # More than a pipe holds.
        socket.send("signal", seq=2, signal=10)
        socket.await_output("heard")
        socket.send("signal", seq=3, signal=9)
        assert socket.finish().exit_code == 137


def test_input_waits_for_a_slow_process_and_none_is_lost(server, sandbox):
    with open_socket(server, create(sandbox, command=["sh", "-c", "sleep 1; wc -c"], stdin=True)) as socket:
        for seq in range(600):
            socket.type(b"x" * 4096, seq)
        socket.send("close_stdin", seq=600)
        outcome = socket.finish()
    assert outcome.stdout == f"{600 * 4096}\n"
    assert [frame["seq"] for frame in outcome.frames if frame["type"] == "input_accepted"] == list(range(600))


def test_a_terminal_has_its_size_follows_a_resize_and_outlives_its_socket(server, sandbox):
    session = create(sandbox, "terminal", size={"cols": 100, "rows": 30})
    assert session["attach"]["events_url"] is None
    with open_socket(server, session) as socket:
        socket.type(b"stty size\n")
        socket.await_output("30 100")
        socket.send("resize", cols=120, rows=40)
        socket.type(b"stty size\n")
        socket.await_output("40 120")
        socket.type(b"code=7\n")
        socket.send("close")
        assert socket.finish().frames[-1]["reason"] == "client_closed"
    with open_socket(server, session) as socket:
        socket.type(b"exit $code\n")
        assert socket.finish().exit_code == 7


def test_a_watch_reports_changes_and_admits_that_it_has_no_replay(server, sandbox):
    sandbox.check("mkdir -p /tmp/watched/below")
    session = create(sandbox, "file-watch", path="/tmp/watched", recursive=True)
    with follow(server, session) as frames:
        first(frames, "attached")
        sandbox.check("mkdir /tmp/watched/below/new")
        event = first(frames, "file_event")
        assert (event["path"], event["kind"]) == ("/tmp/watched/below/new", "created")
    with follow(server, session, event["id"]) as frames:
        assert first(frames, "resync_required")["reason"] == "cursor_replay_unavailable"
        sandbox.check("rmdir /tmp/watched/below/new")
        assert first(frames, "file_event")["kind"] == "removed"

    missing = create(sandbox, "file-watch", path="/nowhere")
    assert server.api.get(missing["attach"]["events_url"], headers=bearer(missing)).status_code == 404
