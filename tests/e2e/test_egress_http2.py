"""HTTP/2 through the gateway: over TLS, and plain by prior knowledge."""

import pytest
from egress_client import Client, policy
from egress_wire import BROKEN, Http2, Truncated
from h2 import events
from h2.errors import ErrorCodes
from harness import wait_until

pytest_plugins = ["egress_fixtures"]

OK = {":status": "200"}
MOST_HTTP2_CONNECTIONS = 32
STREAM_WINDOW = 1 << 20


@pytest.fixture
def puppet(client, sites):
    made = sites.puppet("h2")
    client.allow({"domain": made.name, "methods": ["GET", "POST"], "path_prefixes": ["/public"]})
    return made


@pytest.fixture
def near(client, puppet, scheme):
    return client.open_http2(f"{scheme}://{puppet.name}")


def begin(near, puppet, **options):
    """One request: its stream at our end, the origin's end, and its stream there."""
    ours = near.ask("/public", **options)
    far, theirs, _ = puppet.accept()
    return ours, far, theirs


def assert_next_to_arrive_is_a_new_request(near, far):
    near.ask("/public/last")
    assert far.next_request()[1][":path"] == "/public/last"


def test_headers_and_data_pass_at_once_in_both_directions_and_trailers_come_back(near, puppet, scheme):
    ours = near.ask("/public/a?b=c", "POST", {"te": "trailers", "x-note": "up"}, end=False)
    far, theirs, request = puppet.accept()
    pseudo = {":method": "POST", ":scheme": scheme, ":authority": puppet.name, ":path": "/public/a?b=c"}
    assert request == pseudo | {"te": "trailers", "x-note": "up"}

    far.send_headers(theirs, {":status": "103"})
    assert near.wait(events.InformationalResponseReceived, ours)
    far.send_headers(theirs, OK | {"x-note": "down"})
    assert near.reply_to(ours) == OK | {"x-note": "down"}
    for byte in (b"a", b"b", b"c"):
        near.send(ours, byte)
        assert far.read(theirs, 1) == byte
        far.send(theirs, byte.upper())
        assert near.read(ours, 1) == byte.upper()

    near.send(ours, b"", end=True)
    assert far.read(theirs) == b""
    far.send_headers(theirs, {"x-sum": "7"}, end=True)
    assert near.wait(events.TrailersReceived, ours).headers == [("x-sum", "7")]
    assert near.read(ours) == b""


def test_a_requests_trailers_are_dropped_since_nobody_has_judged_them(near, puppet):
    ours, far, theirs = begin(near, puppet, method="POST", end=False)
    near.send_headers(ours, {"authorization": "late"}, end=True)
    assert isinstance(far.wait((events.TrailersReceived, events.StreamEnded), theirs), events.StreamEnded)


def test_spaces_around_a_value_are_dropped_and_the_reply_is_not(near, puppet):
    ours, far, theirs = begin(near, puppet)
    far.send_headers(theirs, OK | {"x-note": " untidy "})
    assert near.reply_to(ours)["x-note"] == "untidy"


def test_streams_are_answered_in_any_order(near, puppet):
    _, far, _ = begin(near, puppet)
    ours = {f"/public/{number}": near.ask(f"/public/{number}") for number in range(20)}
    for theirs, request in reversed([far.next_request() for _ in ours]):
        far.send_headers(theirs, OK)
        far.send(theirs, request[":path"].encode(), end=True)
        assert near.read(ours[request[":path"]]) == request[":path"].encode()


def test_streams_that_are_not_read_hold_up_no_other(near, puppet):
    _, far, stalled = begin(near, puppet)
    for _ in range(6):  # Together they have more than the connection's window.
        far.send_headers(stalled, OK)
        for _ in range(STREAM_WINDOW // 16384):
            far.send(stalled, bytes(16384))
        near.ask("/public")
        stalled, _ = far.next_request()

    ours = near.ask("/public/other")
    theirs, _ = far.next_request()
    far.send_headers(theirs, OK)
    far.send(theirs, b"moving", end=True)
    assert near.read(ours) == b"moving"


def test_a_reset_from_either_end_reaches_the_other_and_spares_the_connection(near, puppet):
    ours, far, theirs = begin(near, puppet)
    near.state.reset_stream(ours, ErrorCodes.CANCEL)
    near.flush()
    assert far.wait(events.StreamReset, theirs).error_code == ErrorCodes.CANCEL

    ours = near.ask("/public")
    theirs, _ = far.next_request()
    far.state.reset_stream(theirs, ErrorCodes.REFUSED_STREAM)
    far.flush()
    assert near.wait(events.StreamReset, ours).error_code == ErrorCodes.REFUSED_STREAM
    assert_next_to_arrive_is_a_new_request(near, far)


def test_a_truncated_reply_stays_truncated(near, puppet):
    ours, far, theirs = begin(near, puppet)
    far.send_headers(theirs, OK)
    far.send(theirs, b"part")
    assert near.read(ours, 4) == b"part"
    far.wire.close()
    with pytest.raises((Truncated, *BROKEN)):
        near.read(ours)


def test_each_stream_is_checked_and_a_refusal_spares_the_others(near, puppet):
    _, far, _ = begin(near, puppet)
    for path, method, host in [
        ("/private", "GET", puppet.name),
        ("/public/../private", "GET", puppet.name),
        ("/public/%2e%2e%2fprivate", "GET", puppet.name),
        ("/public", "DELETE", puppet.name),
        ("/public", "GET", "other.example.com"),
    ]:
        stream = near.ask(path, method, {":authority": host})
        reply = near.reply_to(stream)
        assert (reply[":status"], "x-airlock-rule" in reply) == ("403", True), (path, method, host)
        assert host in near.read(stream).decode()
    assert_next_to_arrive_is_a_new_request(near, far)


def test_an_authority_that_is_allowed_must_still_be_the_server_name(client, sites):
    puppet, other = sites.puppet("h2"), sites.puppet("h2")
    client.allow(puppet.name, other.name)
    near = client.open_http2(f"https://{puppet.name}")
    _, far, _ = begin(near, puppet)
    reply = near.reply_to(near.ask(headers={":authority": other.name}))
    assert (reply[":status"], reply["x-airlock-rule"]) == (
        "403",
        "gateway: authority differs from the server name",
    )
    assert_next_to_arrive_is_a_new_request(near, far)
    assert len(other.heads) == 0


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example.com"},
        {":authority": None, "host": "other.example.com"},
        {":authority": None},
        {":path": "https://other.example.com/public"},
        {":path": "/public HTTP/1.1\r\nHost: other.example.com\r\nX:"},
        {"x-note": "a\r\nhost: other.example.com"},
        {"transfer-encoding": "chunked"},
        {":method": "CONNECT", ":scheme": None, ":path": None},
    ],
    ids=repr,
)
def test_a_request_that_could_name_another_site_reaches_nobody(client, sites, headers):
    puppet = sites.puppet("h2")
    client.allow(puppet.name)
    near = client.open_http2(f"https://{puppet.name}")
    stream = near.ask("/public", headers=headers)
    end = near.wait((events.ResponseReceived, events.StreamReset, events.ConnectionTerminated), stream)
    assert not isinstance(end, events.ResponseReceived) or dict(end.headers)[":status"].startswith("4")
    assert len(puppet.heads) == 0


def test_a_denied_name_is_refused_in_http_2_as_well(client, sites, scheme):
    puppet = sites.puppet("h2")
    client.allow("other.example.com")
    near = Http2(client.open(f"{scheme}://{puppet.name}", protocols=("h2",)))
    stream = near.ask()
    reply = near.reply_to(stream)
    assert (reply[":status"], reply["x-airlock-rule"]) == ("403", "default_action")
    assert puppet.name in near.read(stream).decode()
    assert len(puppet.heads) == 0


def test_a_client_that_offers_both_versions_reaches_an_origin_that_has_only_the_first(client, sites):
    origin = sites.origin()
    client.allow(origin.name)
    wire = client.open(f"https://{origin.name}", protocols=("h2", "http/1.1"))
    assert wire.socket.selected_alpn_protocol() == "http/1.1"
    assert wire.request().status == 200


def test_past_the_limit_on_http_2_connections_the_first_version_is_offered(egress_server, client, sites):
    puppet = sites.puppet("h2")
    url = f"https://{puppet.name}"
    with egress_server.create(network_policy=policy(puppet.name)) as sandbox, Client(sandbox) as fresh:

        def offered():
            wire = fresh.open(url, protocols=("h2", "http/1.1"), roots=client.roots)
            return wire.socket.selected_alpn_protocol()

        held = [
            Http2(fresh.open(url, protocols=("h2",), roots=client.roots))
            for _ in range(MOST_HTTP2_CONNECTIONS)
        ]
        for near in held:
            begin(near, puppet)
        assert offered() == "http/1.1"
        held[0].wire.close()
        wait_until(lambda: offered() == "h2", "there is room for another")
