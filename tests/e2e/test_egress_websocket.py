"""WebSocket, and upgrades that must not become tunnels."""

import random
import socket
import threading

import pytest
import websockets.sync.client
import websockets.sync.server
from containment.world.journal import DEADLINE
from egress_client import assert_refused

pytest_plugins = ["egress_fixtures"]

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def greet_and_echo(connection):
    connection.send("welcome")
    for message in connection:
        connection.send(message)


@pytest.fixture
def echo_url(world, sites, scheme):
    name = sites.new_name()
    port, tls = (443, world.authority.issue(name).server_context()) if scheme == "https" else (80, None)
    listener = world.internet.call(socket.create_server, (sites.place(name), port))
    with websockets.sync.server.serve(greet_and_echo, sock=listener, ssl=tls, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"{scheme}://{name}"


def test_messages_pass_both_ways_until_a_clean_close(client, echo_url):
    name = echo_url.partition("//")[2]
    client.allow(name)
    # TLS, if any, has begun already.
    with websockets.sync.client.connect(
        f"ws://{name}/chat", sock=client.open(echo_url).socket, max_size=None, open_timeout=DEADLINE
    ) as connection:
        assert connection.recv(DEADLINE) == "welcome"
        for message in ("text", b"", random.randbytes(1 << 20)):
            connection.send(message)
            assert connection.recv(DEADLINE) == message
        assert connection.ping().wait(DEADLINE)
    assert connection.close_code == 1000
    assert ("WEBSOCKET", "/chat") in [(line["method"], line["path"]) for line in client.log()]


def test_what_comes_together_with_the_101_is_not_lost(client, sites):
    puppet = sites.puppet()
    client.allow(puppet.name)
    near = client.open(f"https://{puppet.name}")
    near.ask(headers=UPGRADE)
    far, _ = puppet.accept()
    far.answer({"Connection": "Upgrade", "Upgrade": "websocket"}, b"\x81\x02hi", "101 Switching Protocols")
    assert (near.read_head().status, near.read(4)) == (101, b"\x81\x02hi")


def test_a_rule_for_get_allows_no_websocket_unless_it_says_so(client, sites):
    origin = sites.origin()
    url = f"https://{origin.name}"
    client.allow({"domain": origin.name, "methods": ["GET"]})
    assert_refused(client.request(url, headers=UPGRADE), origin.name)
    assert len(origin.requests) == 0

    client.allow({"domain": origin.name, "methods": ["GET", "WEBSOCKET"]})
    assert client.request(url, headers=UPGRADE).status == 200
    assert origin.requests.wait().headers["Upgrade"] == "websocket"


def test_after_an_upgrade_that_is_turned_down_requests_are_still_checked(client, sites, scheme):
    origin = sites.origin()
    client.allow({"domain": origin.name, "path_prefixes": ["/chat"]})
    wire = client.open(f"{scheme}://{origin.name}")
    wire.ask("/chat", headers=UPGRADE)
    wire.ask("/private")
    assert wire.read_message().status == 200
    assert_refused(wire.read_message(), origin.name)
    assert [request.target for request in origin.requests] == ["/chat"]


def test_an_upgrade_to_another_protocol_is_not_offered_to_the_origin(client, sites, scheme):
    """After one to h2c, no request would be checked."""
    origin = sites.origin()
    client.allow(origin.name)
    headers = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    assert client.request(f"{scheme}://{origin.name}", headers=headers).status == 200
    assert "Upgrade" not in origin.requests.wait().headers


def test_connect_opens_no_tunnel(client, sites, scheme):
    origin = sites.origin()
    client.allow(origin.name)
    wire = client.open(f"{scheme}://{origin.name}")
    assert wire.request("/first").status == 200
    assert 400 <= wire.request(f"{origin.name}:443", "CONNECT").status < 500
    assert [request.method for request in origin.requests] == ["GET"]
