"""Ports on /v1: opening and closing them, port sessions, and `airlock port-forward`."""

import base64
import contextlib
import hashlib
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from socket import SHUT_WR

import httpx
import pytest
from harness import AIRLOCK, DEADLINE, Sandbox, wait_until
from port_client import (
    by_headers,
    by_name,
    close_port,
    dial,
    e2b_id,
    endless_stream,
    head,
    open_port,
    read_to_end,
    read_until,
    say,
    start_services,
    stranger,
)
from port_services import (
    BLOCK,
    ECHO,
    ECHO_ON_LOOPBACK,
    HTTP,
    HTTP_ON_IPV6,
    HTTP_ON_LOOPBACK,
    INTERPRETER,
    MUTE_ON_LOOPBACK,
    SPEAKER,
    SPEAKER_ON_LOOPBACK,
)
from test_streams import bearer, create, open_socket
from websockets.sync.client import connect


@pytest.fixture(scope="module")
def box(server):
    with server.create() as made:
        yield start_services(made)


@pytest.fixture
def client(server):
    with stranger(server) as made:
        yield made


def port_session(sandbox, port, protocol):
    return create(sandbox, "port", port=port, protocol=protocol)


def seen(sandbox):
    session = port_session(sandbox, HTTP, "http")
    return sandbox.server.api.get(session["attach"]["url"] + "/seen", headers=bearer(session)).json()


@pytest.mark.parametrize("way", [by_name, by_headers])
def test_a_closed_port_answers_as_a_sandbox_that_does_not_exist(box, server, client, way):
    missing = Sandbox(server, "0" * 32)
    token = {"E2b-Traffic-Access-Token": open_port(box, 1)["traffic_token"]}
    closed, unknown = (client.get("/", headers=way(each, HTTP_ON_IPV6) | token) for each in (box, missing))
    assert closed.status_code == unknown.status_code == 502
    assert closed.headers == unknown.headers
    assert closed.text.replace(e2b_id(box), missing.id) == unknown.text


def test_a_port_is_private_when_opened_and_narrowing_it_ends_the_connections_that_it_shuts_out(
    box, server, client
):
    opened = open_port(box, HTTP)
    name = {"Host": httpx.URL(opened["exposure"]["url"]).netloc.decode()}
    shown = name | {"E2b-Traffic-Access-Token": opened["traffic_token"]}
    assert (
        opened["exposure"].items() >= {"port": HTTP, "visibility": "private", "desired_state": "open"}.items()
    )
    assert client.get("/", headers=name).status_code == 403

    assert open_port(box, HTTP, visibility="public")["traffic_token"] is None
    with endless_stream(server, name) as anonymous, endless_stream(server, shown) as known:
        open_port(box, HTTP, visibility="private")
        assert read_to_end(anonymous) == b""
        assert client.get("/", headers=shown).status_code == 200
        known.setblocking(False)
        with pytest.raises(BlockingIOError):
            known.recv(1)
        known.settimeout(DEADLINE)
        closed = close_port(box, HTTP)["exposure"]
        assert read_to_end(known) == b""
    assert client.get("/", headers=shown).status_code == 502
    assert (closed["desired_state"], closed["url"]) == ("closed", None)
    listed = server.api.get(f"{box.path}/ports").json()
    assert closed in listed["exposures"] and listed["other_ports"] == "closed"


def test_a_replayed_open_gives_its_first_reply_and_opens_nothing(box, server, client):
    def send(port):
        body, key = {"visibility": "public"}, {"Idempotency-Key": "once"}
        return server.api.post(f"{box.path}/ports/{port}/open", json=body, headers=key)

    first = send(HTTP_ON_LOOPBACK).raise_for_status().json()
    close_port(box, HTTP_ON_LOOPBACK)
    assert send(HTTP_ON_LOOPBACK).json() == first
    assert client.get("/", headers=by_name(box, HTTP_ON_LOOPBACK)).status_code == 502
    assert send(HTTP).json()["code"] == "idempotency_conflict"


def test_what_is_no_port_or_is_the_servers_own_is_refused(box, server):
    refused = [server.api.post(f"{box.path}/ports/{port}/open") for port in (0, 65536, "x", 49983)]
    for port, protocol in ((0, "tcp"), (65536, "tcp"), (49983, "http"), (INTERPRETER, "tcp")):
        refused.append(
            server.api.post(f"{box.path}/port-sessions", json={"port": port, "protocol": protocol})
        )
    for reply in refused:
        assert (reply.status_code, reply.json()["details"][0]["value"]) == (400, "port")


def test_an_http_session_reaches_a_closed_port_and_shows_the_guest_no_token(box, server, client):
    session = port_session(box, HTTP_ON_IPV6, "http")
    assert (session["kind"], session["target_port"], session["target_protocol"]) == (
        "port",
        HTTP_ON_IPV6,
        "http",
    )
    url = session["attach"]["url"]
    for rest, target in (
        ("", "/"),
        ("?token=theirs", "/?token=theirs"),
        ("/", "/"),
        ("/a/b%2F/?c", "/a/b%2F/?c"),
    ):
        reply = client.patch(url + rest, headers=bearer(session))
        assert (reply.json()["method"], reply.json()["target"]) == ("PATCH", target)
        assert "dpt_" not in reply.text and reply.json()["headers"]["x-forwarded-prefix"] == url

    moved = say("HTTP/1.1 302 Go\r\nLocation: /login\r\nSet-Cookie: a=b\r\n\r\n")
    headers = client.get(url + moved, headers=bearer(session)).headers
    assert (headers["location"], headers.get("set-cookie")) == (url + "/login", None)
    assert (headers["content-security-policy"], headers["x-content-type-options"]) == ("sandbox", "nosniff")

    token = session["attach"]["token"]
    with connect(server.url.replace("http", "ws", 1) + url, proxy=None, subprotocols=[token]) as opened:
        assert "sec-websocket-protocol" not in json.loads(opened.recv(DEADLINE))
        assert opened.subprotocol == token and "set-cookie" not in opened.response.headers


def test_the_proxy_takes_only_the_token_of_its_own_http_session(box, server, client):
    session, other = port_session(box, INTERPRETER, "http"), port_session(box, ECHO, "tcp")
    url = session["attach"]["url"]
    assert client.get(url).status_code == 401
    assert server.api.get(url).status_code == 400
    assert client.get(url, headers=bearer(other)).status_code == 403
    assert client.get(f"/v1/sessions/{other['id']}/proxy", headers=bearer(other)).status_code == 400
    assert client.post(url + "/execute", headers=bearer(session)).status_code == 401
    with open_socket(
        server, {"attach": session["attach"] | {"url": url.replace("proxy", "attach")}}
    ) as socket:
        assert [frame["type"] for frame in socket] == ["error", "closed"]


def test_a_session_says_when_nothing_listens_or_no_reply_comes(box, server, client):
    session = port_session(box, 9, "http")
    error = client.get(session["attach"]["url"], headers=bearer(session)).json()["error"]
    assert (error["details"][0]["value"], error["retryable"]) == ("port_not_open", True)
    session = port_session(box, HTTP, "http")
    reply = client.post(session["attach"]["url"] + say(""), headers=bearer(session))
    assert (reply.status_code, reply.json()["error"]["retryable"]) == (502, False)


def test_a_tcp_session_carries_bytes_and_the_end_of_each_direction(box, server):
    with open_socket(server, port_session(box, ECHO, "tcp"), "frame") as socket:
        socket.send("input", seq=1, data_base64=base64.b64encode(b"\0\xff").decode())
        socket.send("close_stdin")
        frames = list(socket)
    output = b"".join(base64.b64decode(frame["data_base64"]) for frame in frames if frame["type"] == "stdout")
    assert output == b"\0\xffafter the end"
    others = [frame["type"] for frame in frames if frame["type"] != "stdout"]
    assert others == ["attached", "input_accepted", "stdout_closed", "closed"]


def test_revoking_a_session_ends_its_streams(box, server, client):
    web, raw = port_session(box, HTTP, "http"), port_session(box, ECHO, "tcp")
    with (
        endless_stream(server, bearer(web), web["attach"]["url"]) as peer,
        open_socket(server, raw) as socket,
    ):
        assert next(iter(socket))["type"] == "attached"
        for session in (web, raw):
            server.api.delete(f"{box.path}/sessions/{session['id']}").raise_for_status()
        assert read_to_end(peer) == b""
        assert list(socket) == [{"type": "closed", "reason": "revoked"}]
    assert client.get(web["attach"]["url"], headers=bearer(web)).status_code == 401


def test_visitors_that_take_all_of_a_sandboxs_connections_keep_no_command_out(box, server, client):
    open_port(box, MUTE_ON_LOOPBACK, visibility="public")
    headers = by_name(box, MUTE_ON_LOOPBACK)

    def relayed():
        return int(box.check(f"ss -Htn state established dport = {MUTE_ON_LOOPBACK} | wc -l"))

    with contextlib.ExitStack() as peers:
        for _ in range(512):
            peers.enter_context(dial(server.url)).sendall(head("/", headers))
        wait_until(lambda: relayed() == 512, "all are relayed")
        assert client.get("/", headers=headers).status_code == 429
        close_port(box, MUTE_ON_LOOPBACK)
        wait_until(lambda: relayed() == 0, "the guest has dropped them")


@contextlib.contextmanager
def forwarded(sandbox, *ports):
    """The local URL for each port."""
    command = [AIRLOCK, "port-forward", sandbox.id, *(f"0:{port}" for port in ports)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=sandbox.server.environment, **pipes) as process:
        try:
            yield process, [f"tcp://{process.stdout.readline().split()[0]}" for _ in ports]
        finally:
            process.terminate()
        assert process.wait(DEADLINE) == 128 + signal.SIGTERM


def send_and_finish(peer, data):
    peer.sendall(data)
    peer.shutdown(SHUT_WR)


@pytest.mark.parametrize("ports", [(ECHO, SPEAKER), (ECHO_ON_LOOPBACK, SPEAKER_ON_LOOPBACK)], ids=str)
def test_port_forward_carries_any_tcp_with_either_side_ending_first(box, ports):
    data = BLOCK * 8 + str(ports).encode()
    with forwarded(box, *ports) as (_, (echo, speaker)), ThreadPoolExecutor() as pool:
        assert echo.startswith("tcp://127.0.0.1:")
        with dial(echo) as peer:
            pool.submit(send_and_finish, peer, data)
            assert read_to_end(peer) == data + b"after the end"
        with dial(speaker) as peer:
            assert read_to_end(peer) == b"hello"
            send_and_finish(peer, data)
        wait_until(lambda: hashlib.sha256(data).hexdigest() in seen(box), "all of it has arrived")


def test_port_forward_outlasts_its_token_and_a_suspend_and_revokes_its_session(box, server):
    def echoed(peer):
        peer.sendall(b"ping")
        return read_until(peer, b"ping")

    with forwarded(box, ECHO_ON_LOOPBACK) as (_, [url]), contextlib.ExitStack() as peers:
        path = f"{box.path}/sessions/{server.api.get(f'{box.path}/sessions').json()['data'][0]['id']}"
        for _ in range(16):  # Enough to retire the one that it has.
            server.api.post(f"{path}:token").raise_for_status()
        many = [peers.enter_context(dial(url)) for _ in range(40)]
        assert [echoed(peer) for peer in many] == [b"ping"] * 40

        assert server.finish(server.api.post(f"{box.path}:suspend"))["state"] == "succeeded"
        with pytest.raises(ConnectionResetError):
            many[0].recv(1)
        assert echoed(peers.enter_context(dial(url))) == b"ping"
    assert server.api.get(path).json()["state"] == "revoked"


def test_port_forward_says_what_is_wrong(box, server):
    with forwarded(box, 9) as (process, [url]), dial(url) as peer:
        with pytest.raises(ConnectionResetError):
            peer.recv(1)
        assert process.stderr.readline() == "airlock: port 9: nothing in the sandbox listens on port 9\n"
        taken = server.cli("port-forward", box.id, f"{httpx.URL(url).port}:80")
        assert (taken.returncode, "another program is using that port" in taken.stderr) == (1, True)
    for wrong in ("0", "80:", "65536", "1:2:3", "http"):
        refused = server.cli("port-forward", box.id, wrong)
        assert (refused.returncode, "must be PORT or LOCAL:PORT" in refused.stderr) == (1, True)


def test_over_tls_ports_and_sessions_outlast_the_server_and_a_forks_child_has_neither(new_server):
    server = new_server("--tls")
    with start_services(server.create()) as sandbox:
        opened, session = open_port(sandbox, HTTP), port_session(sandbox, HTTP_ON_LOOPBACK, "http")
        assert opened["exposure"]["url"].startswith("https://")
        assert server.stop() == 0
        server.start()

        token = {"E2b-Traffic-Access-Token": opened["traffic_token"]}
        shown = by_name(sandbox, HTTP) | token
        with stranger(server) as client:
            assert client.get("/", headers=shown).json()["headers"]["x-forwarded-proto"] == "https"
            assert client.get(session["attach"]["url"], headers=bearer(session)).status_code == 200
            with server.trust().wrap_socket(dial(server.url)) as peer:
                peer.sendall(head("/", shown | {"Connection": "Upgrade", "Upgrade": "echo"}))
                read_until(peer, b"first")
                forked = server.finish(server.api.post(f"{sandbox.path}:fork"))
                peer.sendall(b"still here")
                read_until(peer, b"still here")
            with Sandbox(server, forked["result"]["results"][0]["sandbox_id"]) as child:
                child.wait_for_state("running")
                assert client.get("/", headers=by_name(child, HTTP) | token).status_code == 502
                open_port(child, HTTP)
                assert client.get("/", headers=by_name(child, HTTP) | token).status_code == 403

        with forwarded(sandbox, ECHO) as (_, [url]), dial(url) as peer:
            send_and_finish(peer, b"")
            assert read_to_end(peer) == b"after the end"
