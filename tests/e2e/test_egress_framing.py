"""Messages that two parsers could read differently, and heads that are too large."""

import pytest
from egress_wire import BROKEN, Truncated, chunk, head

pytest_plugins = ["egress_fixtures"]

LONGEST_HEAD = 64 << 10
MOST_HEADERS = 100

AMBIGUOUS = {
    "a length and chunks": "Content-Length: 5\r\nTransfer-Encoding: chunked",
    "chunks and a length": "Transfer-Encoding: chunked\r\nContent-Length: 5",
    "two lengths": "Content-Length: 5\r\nContent-Length: 0",
    "a list of lengths": "Content-Length: 5, 0",
    "a signed length": "Content-Length: +5",
    "a length in hex": "Content-Length: 0x5",
    "a length that overflows": f"Content-Length: {2**64 + 5}",
    "chunked, but not last": "Transfer-Encoding: chunked, gzip",
    "chunked twice": "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
    "nearly chunked": "Transfer-Encoding: xchunked",
    "a space before the colon": "Transfer-Encoding : chunked",
    "a folded line": "X-Note: a\r\n Transfer-Encoding: chunked",
    "a lone CR": "X-Note: a\rContent-Length: 5",
    "a NUL": "X-Note: a\0b",
    "a second host": "Host: other.example.com",
}


@pytest.fixture
def puppet(client, sites):
    made = sites.puppet()
    client.allow(made.name)
    return made


def test_an_ambiguous_request_gets_400_ends_its_connection_and_reaches_nobody(client, sites, scheme):
    origin = sites.origin()
    client.allow(origin.name)
    statuses = {}
    for name, lines in AMBIGUOUS.items():
        wire = client.open(f"{scheme}://{origin.name}")
        assert wire.request("/sound").status == 200
        hidden = head("GET /hidden HTTP/1.1", {"Host": origin.name})
        wire.send(f"POST /odd HTTP/1.1\r\nHost: {origin.name}\r\n{lines}\r\n\r\n0\r\n\r\n".encode() + hidden)
        statuses[name] = wire.read_message().status
        assert statuses[name] != 400 or wire.rest() == b"", name
    assert statuses == dict.fromkeys(AMBIGUOUS, 400)
    assert {request.target for request in origin.requests} == {"/sound"}


def test_http_1_0_has_no_chunks(client, puppet):
    wire = client.open(f"https://{puppet.name}")
    wire.send(head("POST / HTTP/1.0", {"Host": puppet.name, "Transfer-Encoding": "chunked"}) + chunk(b""))
    assert (wire.read_message().status, len(puppet.heads)) == (400, 0)


@pytest.mark.parametrize(
    "bad",
    [
        b"-1\r\n",
        b"0x1\r\nx\r\n",
        b"1\nx\r\n",
        b"1\r\nxyz\r\n",
        b"1;a\nb\r\nx\r\n",
        b"1" + b"0" * 16 + b"\r\n",
    ],
)
def test_a_bad_chunk_never_lets_its_request_end(client, puppet, bad):
    near = client.open(f"https://{puppet.name}")
    near.ask(method="POST", headers={"Transfer-Encoding": "chunked"})
    far, _ = puppet.accept()
    near.send(bad + chunk(b"") + head("GET /hidden HTTP/1.1", {"Host": puppet.name}))
    arrived = far.rest()
    assert b"0\r\n\r\n" not in arrived and b"hidden" not in arrived
    assert near.rest()[:12] in (b"", b"HTTP/1.1 400")


@pytest.mark.parametrize(
    "reply",
    [
        head("HTTP/1.1 200 OK", [("Content-Length", 5), ("Content-Length", 0)]),
        head("HTTP/1.1 200 OK", {"Content-Length": 5, "Transfer-Encoding": "chunked"}),
        head("HTTP/1.1 101 Switching Protocols", {"Connection": "upgrade", "Upgrade": "websocket"}),
        head("SSH-2.0-Other"),
    ],
    ids=["two lengths", "a length and chunks", "an upgrade that was not asked for", "not HTTP"],
)
def test_an_ambiguous_reply_becomes_502(client, puppet, reply):
    near = client.open(f"https://{puppet.name}")
    near.ask()
    far, _ = puppet.accept()
    far.send(reply + chunk(b""))
    assert near.read_message().status == 502


def test_a_connection_header_cannot_strip_the_framing(client, puppet):
    near = client.open(f"https://{puppet.name}")
    hidden = head("GET /hidden HTTP/1.1", {"Host": "other.example.com"})
    near.ask(method="POST", headers={"Connection": "content-length, host"}, body=hidden)
    far, request = puppet.accept()
    assert (request.headers["host"], far.read_body(request).body) == (puppet.name, hidden)


def padded(line, first, size=None, count=None):
    """A head of `size` bytes, or with `count` headers."""
    if count:
        return head(line, first | {f"X-{number}": "x" for number in range(count - len(first))})
    return head(line, first | {"X-Pad": "x" * (size - len(head(line, first | {"X-Pad": ""})))})


@pytest.mark.parametrize(("measure", "limit"), [("size", LONGEST_HEAD), ("count", MOST_HEADERS)])
def test_a_requests_head_may_reach_the_limit_and_not_pass_it(client, puppet, scheme, measure, limit):
    def send(amount):
        wire = client.open(f"{scheme}://{puppet.name}")
        wire.send(padded("GET / HTTP/1.1", {"Host": puppet.name}, **{measure: amount}))
        return wire

    near = send(limit)
    puppet.accept()[0].answer({"Content-Length": 0})
    assert near.read_message().status == 200

    near = send(limit + 1)
    try:
        assert near.read_message().status == 431
    except (Truncated, *BROKEN):
        assert scheme == "http"  # With no whole head, nothing shows that it is HTTP.
    assert len(puppet.heads) == 1


@pytest.mark.parametrize(("measure", "limit"), [("size", LONGEST_HEAD), ("count", MOST_HEADERS)])
def test_a_replys_head_may_reach_the_limit_and_not_pass_it(client, puppet, measure, limit):
    for amount, status in ((limit, 200), (limit + 1, 502)):
        near = client.open(f"https://{puppet.name}")
        near.ask()
        far, _ = puppet.accept()
        far.send(padded("HTTP/1.1 200 OK", {"Content-Length": 0, "Connection": "close"}, **{measure: amount}))
        assert near.read_message().status == status
