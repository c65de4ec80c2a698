"""HTTP/1 through the gateway, plain and over TLS. Where order matters, the test plays both ends in turn."""

import concurrent.futures
import hashlib
import random

import pytest
from egress_wire import BROKEN, Truncated, chunk, head, take

pytest_plugins = ["egress_fixtures"]

CHUNKED = {"Transfer-Encoding": "chunked"}


def describe(exchange):
    request = exchange.request
    exchange.reply(f"{request.method} {request.target} ".encode() + request.body)


@pytest.fixture
def origin(client, sites):
    made = sites.origin(handler=describe)
    client.allow(made.name)
    return made


@pytest.fixture
def puppet(client, sites):
    made = sites.puppet()
    client.allow(made.name)
    return made


@pytest.fixture
def near(client, puppet, scheme):
    """The client's end of a connection to the puppet."""
    return client.open(f"{scheme}://{puppet.name}")


def test_a_request_and_its_reply_arrive_as_they_were_sent(near, puppet):
    sent = [("host", puppet.name), ("x-twice", "1"), ("x-twice", "2"), ("x-empty", ""), ("x-latin", "\xe9")]
    near.send(head("PROPFIND /a/../b//c%2fd?e=%zz&f HTTP/1.1", sent))
    far, request = puppet.accept()
    assert (request.line, request.fields) == ("PROPFIND /a/../b//c%2fd?e=%zz&f HTTP/1.1", sent)

    answered = [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("content-length", "3")]
    far.answer(answered, b"tea", "418 I'm a teapot")
    reply = near.read_message()
    assert (reply.status, sorted(reply.fields), reply.body) == (418, sorted(answered), b"tea")


def test_one_connection_carries_many_requests_to_one_connection(client, origin, scheme):
    wire = client.open(f"{scheme}://{origin.name}")
    for number in range(5):
        assert (
            wire.request(f"/{number}", "POST", body=b"x" * number).body.decode().startswith(f"POST /{number}")
        )
    assert len({request.peer for request in origin.requests}) == 1

    assert wire.request(headers={"Connection": "close"}).status == 200
    assert wire.rest() == b""


def test_pipelined_requests_are_answered_in_order(client, origin, scheme):
    wire = client.open(f"{scheme}://{origin.name}")
    host = {"Host": origin.name}
    wire.send(
        head("GET /1 HTTP/1.1", host)
        + (head("POST /2 HTTP/1.1", host | {"Content-Length": 3}) + b"two")
        + (head("PUT /3 HTTP/1.1", host | CHUNKED) + chunk(b"three") + chunk(b""))
        + head("GET /4 HTTP/1.1", host)
    )
    assert [wire.read_message().body for _ in range(4)] == [
        b"GET /1 ",
        b"POST /2 two",
        b"PUT /3 three",
        b"GET /4 ",
    ]


def test_a_request_that_comes_a_byte_at_a_time_is_put_together(client, origin, scheme):
    wire = client.open(f"{scheme}://{origin.name}")
    for byte in head("POST / HTTP/1.1", {"Host": origin.name} | CHUNKED) + chunk(b"slow") + chunk(b""):
        wire.send(bytes([byte]))
    assert wire.read_message().body == b"POST / slow"


def test_chunks_may_have_extensions_and_trailers(near, puppet):
    near.ask(method="POST", headers=CHUNKED)
    near.send(b"3;note=x\r\none\r\n00A\r\n0123456789\r\n0\r\n\r\n")
    far, request = puppet.accept()
    assert far.read_body(request).body == b"one0123456789"

    far.answer(CHUNKED, b"3;note=y\r\ntwo\r\n0\r\nX-Sum: 7\r\n\r\n")
    assert near.read_message().body == b"two"


@pytest.mark.parametrize(
    ("method", "status", "framing"),
    [
        ("HEAD", 200, {"Content-Length": "1000"}),
        ("HEAD", 200, CHUNKED),
        ("GET", 204, {}),
        ("GET", 304, {"Content-Length": "1000"}),
    ],
)
def test_a_reply_that_can_have_no_body_is_not_waited_for(near, puppet, method, status, framing):
    near.ask(method=method)
    far, _ = puppet.accept()
    far.answer(framing, status=f"{status} Fine")
    reply = near.read_head()
    assert (reply.status, reply.headers.get("content-length")) == (status, framing.get("Content-Length"))

    near.ask("/next")
    assert far.read_head().line == "GET /next HTTP/1.1"
    far.answer({"Content-Length": 4}, b"next")
    assert near.read_message().body == b"next"


def test_interim_replies_are_passed_on_and_a_body_follows_its_100(near, puppet):
    near.ask(method="PUT", headers={"Expect": "100-continue", "Content-Length": 4})
    far, request = puppet.accept()
    far.answer({}, status="100 Continue")
    assert near.read_head().status == 100
    near.send(b"body")
    assert far.read_body(request).body == b"body"

    far.answer({"Link": "</style>"}, status="103 Early Hints")
    hints = near.read_head()
    assert (hints.status, hints.headers["link"]) == (103, "</style>")
    far.answer({"Content-Length": 0}, status="201 Created")
    assert near.read_message().status == 201


def test_an_origin_may_turn_down_a_body_that_is_still_to_come(near, puppet):
    near.ask(method="PUT", headers={"Expect": "100-continue", "Content-Length": 1 << 30})
    far, _ = puppet.accept()
    far.answer({"Content-Length": 3, "Connection": "close"}, b"big", "413 Too Large")
    far.close()
    reply = near.read_message()
    assert (reply.status, reply.body) == (413, b"big")


def test_an_http_1_0_client_gets_a_reply_that_it_can_read(client, origin, scheme):
    wire = client.open(f"{scheme}://{origin.name}")
    wire.send(head("GET /old HTTP/1.0", {"Host": origin.name}))
    reply = wire.read_message()
    assert (reply.body, reply.headers.get("transfer-encoding")) == (b"GET /old ", None)
    assert wire.rest() == b""


def test_an_origin_is_asked_in_http_1_1_and_an_older_client_is_spared_what_it_lacks(near, puppet):
    near.send(head("GET /old HTTP/1.0", {"Host": puppet.name}))
    far, request = puppet.accept()
    assert request.line == "GET /old HTTP/1.1"
    far.send(head("HTTP/1.1 103 Early Hints") + head("HTTP/1.1 200 OK", CHUNKED) + chunk(b"new") + chunk(b""))
    reply = near.read_message()
    assert (reply.status, reply.body, reply.headers.get("transfer-encoding")) == (200, b"new", None)


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_reply_may_end_with_its_connection(near, puppet, version):
    near.ask()
    far, _ = puppet.accept()
    far.send(head(f"HTTP/{version} 200 OK") + b"until the end")
    far.close()
    assert near.read_message().body == b"until the end"


@pytest.mark.parametrize(
    ("framing", "part", "ending"),
    [
        ({"Content-Length": 100}, b"part", "close"),
        (CHUNKED, chunk(b"part"), "close"),
        (CHUNKED, b"64\r\npart", "close"),
        ({}, b"part", "reset"),
    ],
    ids=["counted", "between chunks", "in a chunk", "until the end"],
)
def test_a_truncated_reply_stays_truncated(near, puppet, framing, part, ending):
    near.ask()
    far, _ = puppet.accept()
    far.answer(framing, part)
    body = near.pieces(near.read_head())
    assert take(body, 4) == b"part"
    getattr(far, ending)()
    with pytest.raises((Truncated, *BROKEN)):
        list(body)


@pytest.mark.parametrize(("framing", "part"), [({"Content-Length": 100}, b"part"), (CHUNKED, chunk(b"part"))])
def test_a_truncated_request_stays_truncated(near, puppet, framing, part):
    near.ask(method="POST", headers=framing)
    near.send(part)
    far, request = puppet.accept()
    body = far.pieces(request)
    assert take(body, 4) == b"part"
    near.close()
    with pytest.raises((Truncated, *BROKEN)):
        list(body)


def test_an_origin_that_hangs_up_with_no_reply_is_never_taken_for_a_success(near, puppet):
    near.ask(method="POST", body=b"once")
    far, request = puppet.accept()
    far.read_body(request)
    far.close()
    assert near.rest()[:12] in (b"", b"HTTP/1.1 502")
    assert len(puppet.heads) == 1


def test_a_client_that_leaves_ends_the_origins_connection(near, puppet):
    near.ask()
    far, _ = puppet.accept()
    far.answer(CHUNKED, chunk(b"first"))
    assert take(near.pieces(near.read_head()), 5) == b"first"
    near.reset()
    assert far.rest() == b""


@pytest.mark.parametrize("is_chunked", [True, False], ids=["chunked", "counted"])
def test_each_byte_is_passed_on_at_once_in_both_directions_of_one_exchange(near, puppet, is_chunked):
    """Neither end says more until the other has heard, so anything that buffers would hang."""
    framing, frame = (CHUNKED, chunk) if is_chunked else ({"Content-Length": 5}, bytes)
    near.ask(method="POST", headers=framing)
    far, request = puppet.accept()
    far.answer(framing)
    up, down = far.pieces(request), near.pieces(near.read_head())
    for byte in (b"a", b"b", b"c", b"d", b"e"):
        near.send(frame(byte))
        assert next(up) == byte
        far.send(frame(byte.upper()))
        assert next(down) == byte.upper()
    near.send(frame(b""))
    assert list(up) == []
    far.send(frame(b""))
    assert list(down) == []


@pytest.mark.parametrize("is_chunked", [True, False], ids=["chunked", "counted"])
def test_large_bodies_arrive_whole_in_both_directions(near, puppet, is_chunked):
    data = random.randbytes(24 << 20)
    framing, frame = (CHUNKED, chunk) if is_chunked else ({"Content-Length": len(data)}, bytes)

    def send_body(wire):
        for start in range(0, len(data), 100_003):
            wire.send(frame(data[start : start + 100_003]))
        wire.send(frame(b""))

    def assert_passes(sender, receiver, message):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(send_body, sender)
            assert hashlib.sha256(receiver.read_body(message).body).digest() == hashlib.sha256(data).digest()

    near.ask(method="POST", headers=framing)
    far, request = puppet.accept()
    assert_passes(near, far, request)
    far.answer(framing)
    assert_passes(far, near, near.read_head())
