"""Guests' ports by host name and by routing headers, for clients that have no API key."""

import base64
import hashlib
import json
import socket
import uuid

import httpx
import pytest
from harness import DEADLINE, Sandbox, wait_until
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
from port_services import BLOCK, HTTP, HTTP_ON_IPV6, HTTP_ON_LOOPBACK, HTTPS, INTERPRETER
from websockets.sync.client import connect

TRAFFIC_TOKEN = "E2b-Traffic-Access-Token"
either_way = pytest.mark.parametrize("port", [HTTP, HTTP_ON_LOOPBACK], ids=["direct", "relayed"])


def create_for_e2b(server, **fields):
    """The sandbox, and E2B's description of it."""
    headers = {"X-API-Key": server.key}
    made = server.api.post(
        "/sandboxes", json={"templateID": "base", "timeout": 3600, **fields}, headers=headers
    )
    return Sandbox(server, f"sbx_{uuid.UUID(made.raise_for_status().json()['sandboxID'])}"), made.json()


@pytest.fixture(scope="module")
def made(server):
    sandbox, description = create_for_e2b(server, envVars={"A": "b"})
    with sandbox:
        yield start_services(sandbox), description


@pytest.fixture
def public(made):
    return made[0]


@pytest.fixture
def token(made):
    return made[1]["envdAccessToken"]


@pytest.fixture
def client(server):
    with stranger(server) as made:
        yield made


def seen(sandbox):
    with stranger(sandbox.server, by_name(sandbox, HTTP)) as client:
        return client.get("/seen").json()


@pytest.mark.short
@pytest.mark.parametrize("way", [by_name, by_headers])
@pytest.mark.parametrize("port", [HTTP, HTTP_ON_LOOPBACK, HTTP_ON_IPV6])
def test_a_request_arrives_as_it_was_sent(public, client, way, port):
    hop = {"Connection": "x-hop", "X-Hop": "1", "TE": "trailers", "X-Forwarded-Proto": "ftp", "X-Kept": "1"}
    got = client.request(
        "PROPFIND", "/a%2Fb//c?x=1&x=%20", content=b"body", headers=way(public, port) | hop
    ).json()
    assert (got["method"], got["target"]) == ("PROPFIND", "/a%2Fb//c?x=1&x=%20")
    assert got["body"] == hashlib.sha256(b"body").hexdigest()
    headers = got["headers"]
    assert (
        headers["host"]
        == headers["x-forwarded-host"]
        == way(public, port).get("Host", client.base_url.netloc.decode())
    )
    assert (headers["x-forwarded-for"], headers["x-forwarded-proto"], headers["x-kept"]) == (
        "127.0.0.1",
        "http",
        "1",
    )
    assert not {"x-hop", "te", "e2b-sandbox-id", "e2b-sandbox-port"} & headers.keys()


def test_a_url_that_the_api_would_refuse_is_the_services_to_judge(public, server):
    target = "/a" * 40 + "?q=100%&r=%00"
    with dial(server.url) as peer:
        peer.sendall(head(target, by_name(public, HTTP) | {"Connection": "close"}))
        assert json.dumps(target).encode() in read_to_end(peer)


def test_nothing_of_the_api_is_served_on_a_sandboxs_name(public, server, client):
    key = {"Authorization": f"Bearer {server.key}", "X-API-Key": server.key}
    for path in ("/v1/sandboxes", "/sandboxes", "/health", "/openapi.json", "/files?signature=v1_a&path=a"):
        assert client.get(path, headers=by_name(public, HTTP) | key).json()["target"] == path
        assert client.get(path, headers=by_name(public, 9) | key).status_code == 502
        assert client.get(path, headers=by_name(public, 65536) | key).status_code == 400
    assert client.get("/v1/sandboxes", headers=by_name(public, 49983) | key).status_code in (401, 404)
    assert client.get("/health", headers=by_name(public, 49983)).status_code == 204  # Not the guest's 200.
    for name, value in by_headers(public, HTTP).items():
        assert client.get("/health", headers={name: value}).status_code == 400


def test_the_two_502s_tell_a_missing_sandbox_from_a_port_where_nothing_listens(public, server, client):
    for port in (9, 1024):  # The second is the agent's, on its own link.
        reply = client.get("/", headers=by_name(public, port))
        assert reply.status_code == 502
        expected = {"message": "The sandbox is running but port is not open", "port": port, "code": 502}
        assert reply.json().items() >= (expected | {"sandboxId": e2b_id(public)}).items()
    missing = Sandbox(server, "0" * 32)
    assert client.get("/", headers=by_name(missing, HTTP)).json() == {
        "message": "The sandbox was not found",
        "sandboxId": missing.id,
        "code": 502,
    }


@either_way
def test_large_bodies_pass_whole_in_both_directions(public, client, port):
    expected = hashlib.sha256(BLOCK * 16).hexdigest()
    headers = by_name(public, port)
    assert hashlib.sha256(client.get("/blocks?16", headers=headers).content).hexdigest() == expected
    assert client.put("/", headers=headers, content=BLOCK * 16).json()["body"] == expected
    assert client.put("/", headers=headers, content=iter([BLOCK] * 16)).json()["body"] == expected


@either_way
def test_a_reply_flows_while_its_request_still_does(public, server, port):
    with dial(server.url) as peer:
        headers = by_name(public, port) | {"Transfer-Encoding": "chunked", "Expect": "100-continue"}
        peer.sendall(head("/mirror", headers, "POST"))
        assert read_until(peer, b"200 OK").startswith(b"HTTP/1.1 100 Continue\r\n\r\n")
        for word in (b"one", b"two"):
            peer.sendall(b"3\r\n%b\r\n" % word)
            read_until(peer, b"3\r\n%b\r\n" % word)
        peer.sendall(b"0\r\n\r\n")
        assert read_to_end(peer) == b"0\r\n\r\n"


@either_way
def test_an_early_reply_reaches_a_client_that_is_still_sending(public, client, port):
    target = say("HTTP/1.1 413 No\r\nContent-Length: 4\r\n\r\nless")
    reply = client.post(target, headers=by_name(public, port), content=BLOCK * 16)
    assert (reply.status_code, reply.text) == (413, "less")


@either_way
def test_a_client_that_leaves_ends_its_stream_in_the_guest(public, server, port):
    endless_stream(server, by_name(public, port) | {"X-Name": str(port)}).close()
    wait_until(lambda: f"ended {port}" in seen(public), "the service hears of it")


@either_way
def test_an_upgrade_carries_raw_bytes_and_the_end_of_each_direction(public, server, port):
    with dial(server.url) as peer:
        peer.sendall(
            head("/", by_name(public, port) | {"Connection": "Upgrade", "Upgrade": "echo"}) + b"\0early"
        )
        assert read_until(peer, b"\r\n\r\nfirst\0early").startswith(b"HTTP/1.1 101 ")
        peer.sendall(b"late")
        peer.shutdown(socket.SHUT_WR)
        assert read_to_end(peer) == b"lateafter the end"


def test_no_upgrade_hands_the_guest_a_connection_that_goes_on_with_requests(public, client):
    headers = by_headers(public, HTTP) | {"Connection": "Upgrade", "Upgrade": "h2c"}
    assert "upgrade" not in client.get("/", headers=headers).json()["headers"]
    assert client.get(say("HTTP/1.1 101 OK\r\nUpgrade: h2c\r\n\r\n"), headers=headers).status_code == 502


FORGED = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged"


@pytest.mark.parametrize(
    "method, reply, status, body",
    [
        ("GET", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok" + FORGED, 200, b"ok"),
        (
            "GET",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nA: b\r\n\r\n" + FORGED,
            200,
            b"ok",
        ),
        ("GET", "HTTP/1.0 200 OK\r\n\r\nok", 200, b"ok"),
        ("GET", "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 100 Go\r\n\r\nHTTP/1.1 201 OK\r\n\r\nok", 201, b"ok"),
        ("GET", f"HTTP/1.1 204 OK\r\nContent-Length: {len(FORGED)}\r\n\r\n{FORGED}", 204, b""),
        ("GET", "HTTP/1.1 304 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + FORGED, 304, b""),
        ("HEAD", f"HTTP/1.1 200 OK\r\nContent-Length: {len(FORGED)}\r\n\r\n{FORGED}", 200, b""),
        ("HEAD", "HTTP/1.0 200 OK\r\n\r\n" + FORGED, 200, b""),
        (
            "GET",
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
            502,
            None,
        ),
        ("GET", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nok!", 502, None),
        ("GET", "HTTP/1.1 200 OK\r\nA: b\rSet-Cookie: c=d\r\n\r\n", 502, None),
        ("GET", "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n" + FORGED, 502, None),
        ("GET", "HTTP/1.1 099 OK\r\n\r\n" + FORGED, 502, None),
        ("GET", "SSH-2.0-x\r\n\r\n", 502, None),
        ("GET", "", 502, None),
    ],
)
def test_no_reply_of_a_guests_spills_into_the_next_on_its_connection(
    public, client, method, reply, status, body
):
    first = client.request(method, say(reply), headers=by_headers(public, HTTP))
    assert first.status_code == status
    assert body in (None, first.content)
    if method == "HEAD":
        assert first.headers.get("content-length") == (str(len(FORGED)) if "1.1" in reply[:8] else None)
    second = client.get("/health")
    assert second.json() == {"status": "ok"}
    assert second.extensions["network_stream"] is first.extensions["network_stream"]


@pytest.mark.parametrize(
    "framing", ["Content-Length: 9\r\n\r\nok", "Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"]
)
def test_a_reply_that_breaks_off_never_looks_whole(public, client, framing):
    with pytest.raises(httpx.RemoteProtocolError):
        client.get(say(f"HTTP/1.1 200 OK\r\n{framing}"), headers=by_name(public, HTTP))


def test_a_guest_sees_none_of_our_credentials_and_all_of_its_applications(public, server, client, token):
    digits = server.key.removeprefix("alk_")
    ours = [server.key, f"e2b_{digits}", f"dpt_{digits}", token, f"trt_{digits}"]
    for secret in ours:
        basic = base64.b64encode(f"me:{secret}".encode()).decode()
        for authorization in (f"Bearer {secret}", f"Basic {basic}"):
            headers = dict.fromkeys(["X-API-Key", "X-Access-Token", "X-Other", TRAFFIC_TOKEN], secret)
            headers |= {"Authorization": authorization, "Cookie": f"a=1; b={secret}; c=3"}
            got = client.get("/", headers=by_headers(public, HTTP) | headers)
            assert secret[4:] not in got.text and basic not in got.text and e2b_id(public) not in got.text
            assert got.json()["headers"]["cookie"] == "a=1; c=3"
        assert client.get(f"/?key={secret}", headers=by_name(public, HTTP)).status_code == 400
    theirs = {"authorization": "Bearer theirs", "x-api-key": "e2b_" + "a" * 40, "x-access-token": "theirs"}
    assert client.get("/", headers=by_name(public, HTTP) | theirs).json()["headers"].items() >= theirs.items()


def test_a_websocket_keeps_its_own_subprotocol_and_loses_ours(public, server, token):
    url = f"ws://{by_name(public, HTTP)['Host']}/"
    with connect(url, sock=dial(server.url), subprotocols=[token, "chat"], close_timeout=1) as opened:
        assert opened.subprotocol == json.loads(opened.recv(DEADLINE))["sec-websocket-protocol"] == "chat"


LASTING = {
    "Set-Cookie": "a=b; Path=/; dOmain = example.test; Secure",
    "Service-Worker-Allowed": "/",
    "Strict-Transport-Security": "max-age=1000",
    "Clear-Site-Data": '"*"',
    "Alt-Svc": 'h2=":1"',
    "Content-Security-Policy": "sandbox allow-scripts allow-same-origin",
    "X-Content-Type-Options": "sniff",
    "Cache-Control": "max-age=1000",
}
PAGE = say(
    "HTTP/1.1 200 OK\r\n" + "".join(f"{name}: {value}\r\n" for name, value in LASTING.items()) + "\r\n"
)


def test_on_the_apis_origin_a_guests_page_runs_nothing_and_leaves_nothing(public, client):
    headers = client.get(PAGE, headers=by_headers(public, HTTP)).headers
    assert {name: headers[name] for name in LASTING if name in headers} == {
        "Content-Security-Policy": "sandbox",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }


def test_on_its_own_name_a_guests_page_is_free_but_reaches_no_other_name(public, client):
    headers = client.get(PAGE, headers=by_name(public, HTTP)).headers
    expected = {name: value for name, value in LASTING.items() if name not in ("Clear-Site-Data", "Alt-Svc")}
    expected["Set-Cookie"] = "a=b; Path=/; Secure"
    assert {name: headers[name] for name in LASTING if name in headers} == expected


@pytest.mark.parametrize("way", [by_name, by_headers])
def test_a_preview_url_alone_runs_nothing(public, server, client, token, way):
    start = json.dumps({"process": {"cmd": "touch", "args": ["/tmp/ran"]}}).encode()
    for wrong in ({}, {"X-Access-Token": "sbt_" + "0" * 64}):
        envd = way(public, 49983) | wrong
        framed = {"content": b"\0" + len(start).to_bytes(4) + start}
        connect_json = {"Content-Type": "application/connect+json"}
        assert client.post("/process.Process/Start", headers=envd | connect_json, **framed).status_code == 401
        assert client.get("/files?path=/etc/passwd", headers=envd).status_code == 401
        assert client.post("/files?path=/tmp/ran", headers=envd, files={"file": b"x"}).status_code == 401
        for target in (
            "/execute",
            "/execute/?a",
            "//execute",
            "/EXECUTE",
            "/%65xecute",
            "/%2565xecute",
            "/%u0065xecute",
            "/a/../execute",
            "/execute;a",
            "/exe\xc2\xadcute",
            "http://a/execute",
        ):
            with dial(server.url) as peer:
                peer.sendall(head(target, way(public, INTERPRETER) | wrong, "POST"))
                assert read_until(peer, b"\r\n")[9:12] in (b"400", b"401"), target
        for header in ("X-Original-URL", "X_Rewrite_URL", "Upgrade"):
            headers = way(public, INTERPRETER) | wrong | {header: "execute"}
            assert client.post("/", headers=headers).status_code == 401
    assert not [target for target in seen(public) if "cute" in target.lower() and "allowed" not in target]
    assert public.run("test -e /tmp/ran").exit_code == 1

    assert client.post("/contexts", headers=way(public, INTERPRETER)).status_code == 200
    allowed = client.post("/execute?allowed", headers=way(public, INTERPRETER) | {"X-Access-Token": token})
    assert allowed.json()["target"] == "/execute?allowed" and token not in allowed.text


def test_only_a_request_to_run_code_gets_the_sandboxs_variables(public, client, token):
    def variables(port, target, **headers):
        forged = {"Airlock-Variables": "forged", "Airlock_Variables": "forged"}
        got = client.post(target, headers=by_name(public, port) | forged | headers).json()["headers"]
        return [value for name, value in got.items() if "variables" in name.lower()]

    shown = {"X-Access-Token": token}
    assert variables(INTERPRETER, "/execute?allowed", **shown) == [base64.b64encode(b"A=b\0").decode()]
    assert variables(INTERPRETER, "/contexts") == []
    assert variables(HTTP, "/execute?allowed", **shown) == []


def test_a_guest_has_no_way_to_the_host_by_the_link_that_ingress_uses(public, server):
    with endless_stream(server, by_name(public, HTTP)):
        source = public.check(f"ss -Htn state established sport = {HTTP}").split()[-1]
        assert source.startswith("198.18.0.1:")
        public.server.api.patch(
            public.path, json={"network_policy": {"mode": "inherit_template_default"}}
        ).raise_for_status()
        assert public.run(["curl", "-m", "60", f"http://{source}"]).exit_code == 7  # Refused.


def test_a_private_sandbox_wakes_only_for_its_token_and_shows_the_masked_host(server, client, tmp_path):
    network = {"allowPublicTraffic": False, "maskRequestHost": "inside:${PORT}", "httpsPorts": [HTTPS]}
    sandbox, description = create_for_e2b(
        server, network=network, autoPause=True, autoResume={"enabled": True}
    )
    with sandbox:
        sandbox.check(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=any "
            "-keyout identity.pem -out certificate.pem && cat certificate.pem >>identity.pem"
        )
        start_services(sandbox)
        shown = {TRAFFIC_TOKEN: description["trafficAccessToken"]}
        assert client.get("/tls", headers=by_name(sandbox, HTTPS) | shown).json()["target"] == "/tls"
        with endless_stream(server, by_name(sandbox, HTTP) | shown | {"X-Name": "at the suspend"}) as peer:
            assert server.finish(server.api.post(f"{sandbox.path}:suspend"))["state"] == "succeeded"
            assert read_to_end(peer) == b""  # And so no last chunk.

        for wrong in (
            {},
            {TRAFFIC_TOKEN: "trt_" + "0" * 64},
            {TRAFFIC_TOKEN: description["envdAccessToken"]},
        ):
            assert client.get("/", headers=by_name(sandbox, HTTP) | wrong).status_code == 403
        assert client.post("/execute", headers=by_name(sandbox, INTERPRETER) | shown).status_code == 401
        assert sandbox.get()["state"] == "suspended"

        headers = client.get("/", headers=by_name(sandbox, HTTP) | shown).json()["headers"]
        assert (headers["host"], headers["x-forwarded-host"]) == (
            f"inside:{HTTP}",
            by_name(sandbox, HTTP)["Host"],
        )
        assert "ended at the suspend" in client.get("/seen", headers=by_name(sandbox, HTTP) | shown).json()


def test_closing_a_port_of_a_public_sandbox_leaves_its_others(public, client):
    close_port(public, HTTP_ON_IPV6)
    assert "was not found" in client.get("/", headers=by_name(public, HTTP_ON_IPV6)).text
    assert client.get("/", headers=by_name(public, HTTP)).status_code == 200
    open_port(public, HTTP_ON_IPV6, visibility="public")


def test_a_paused_sandbox_that_may_not_wake_is_not_found(public, server, client):
    assert server.finish(server.api.post(f"{public.path}:pause"))["state"] == "succeeded"
    reply = client.get("/", headers=by_name(public, HTTP))
    assert (reply.status_code, reply.json()["message"]) == (502, "The sandbox was not found")
    assert server.finish(server.api.post(f"{public.path}:resume"))["state"] == "succeeded"
    assert client.get("/", headers=by_name(public, HTTP)).status_code == 200


def test_a_malformed_url_under_a_host_that_is_nearly_a_sandboxs_is_refused(server):
    with dial(server.url) as peer:
        peer.sendall(head("/%zz", {"Host": "80-x..", "Connection": "close"}))
        assert read_to_end(peer).startswith(b"HTTP/1.1 400 ")
    assert server.api.get("/health").is_success
