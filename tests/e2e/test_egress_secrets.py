"""Secrets that the gateway adds to requests, and keeps from the guest."""

import base64
import secrets
import time

import pytest
from egress_client import credential, policy, store_secret
from egress_wire import chunk, take
from h2.events import TrailersReceived

pytest_plugins = ["egress_fixtures"]

NAME = "token"


@pytest.fixture
def secret(egress_server):
    value = f"s3cr3t-{secrets.token_hex(12)}"
    store_secret(egress_server, NAME, value)
    return value


def grant(client, site, *others, **options):
    rules = [credential(site.name, NAME, **options)]
    client.allow(site.name, *(other.name for other in others), network_credential_rules=rules)


def tokens(origin):
    return [request.headers.get_all("Authorization") for request in origin.requests]


def basic(username, secret):
    return base64.b64encode(f"{username}:{secret}".encode()).decode()


def test_a_bearer_token_goes_with_any_method_and_replaces_the_guests_own(client, sites, secret):
    origin = sites.origin()
    grant(client, origin)
    wire = client.open(f"https://{origin.name}")
    methods = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "REPORT")
    for method in methods:
        own = {"Authorization": "Bearer mine", "authorization": "Basic again", "Connection": "authorization"}
        assert wire.request(method=method, headers=own if method != "GET" else {}).status == 200
    assert tokens(origin) == [[f"Bearer {secret}"]] * len(methods)


def test_a_secret_can_be_a_password_or_any_header_and_be_named_by_its_id(
    egress_server, client, sites, secret
):
    origin = sites.origin()
    rule = credential(origin.name, NAME, scheme="basic", username="robot")
    identity = egress_server.api.get(f"/v1/secrets/{NAME}").json()["id"]
    rule["credential_header_bindings"].append(
        {"header_name": "X-Api-Key", "credential_reference_id": identity}
    )
    client.allow(origin.name, network_credential_rules=[rule])
    client.request(f"https://{origin.name}")
    headers = origin.requests.wait().headers
    assert (headers["Authorization"], headers["X-Api-Key"]) == (f"Basic {basic('robot', secret)}", secret)


def test_it_goes_only_over_tls_to_its_own_host_and_port(world, client, sites, secret):
    name = sites.new_name()
    origin = sites.origin(name, f"below.{name}", other := sites.new_name())
    origin.listen(8443, world.authority.issue(name))
    client.allow(name, f"below.{name}", other, network_credential_rules=[credential(name, NAME)])
    for url in (f"http://{name}", f"https://{name}:8443", f"https://below.{name}", f"https://{other}"):
        assert client.request(url).status == 200
    client.request(f"https://{other}", headers={"Host": name})
    client.request(f"https://{name}", headers={"Host": other})
    client.request(f"https://{name}:8443", headers={"Host": name})
    client.request(f"http://{name}", headers={"Host": f"{name}:443"})
    assert tokens(origin) == [None] * len(origin.requests)


def test_it_is_not_sent_in_the_clear_to_port_443(world, client, sites, secret):
    echo = sites.echo(port=443)
    grant(client, echo)
    wire = client.dial(echo.name, 443)
    wire.ask()
    assert secret.encode() not in echo.received.wait().data


def test_it_keeps_to_its_path_and_methods(client, sites, secret):
    origin = sites.origin()
    rule = credential(origin.name, NAME, {"path_prefix": "/ours"}) | {"supported_http_methods": ["GET"]}
    client.allow(origin.name, network_credential_rules=[rule])
    wire = client.open(f"https://{origin.name}")
    for target in ("/ours/a", "/theirs/../ours/b", "/oursx", "/ours/../theirs", "/ours/..%2ftheirs"):
        wire.request(target)
    wire.request("/ours/c", "POST")
    assert [each.target for each in origin.requests if each.headers["Authorization"]] == [
        "/ours/a",
        "/ours/b",
    ]
    assert len(origin.requests) == 6


def test_it_does_not_follow_a_redirect(client, sites, secret):
    other = sites.origin()
    target = {"Location": f"https://{other.name}/"}
    origin = sites.origin(handler=lambda exchange: exchange.reply(status=307, headers=target))
    grant(client, origin, other)
    assert client.sandbox.check(["curl", "-sS", "--location-trusted", f"https://{origin.name}"]).endswith(
        other.name
    )
    assert (tokens(origin), tokens(other)) == ([[f"Bearer {secret}"]], [None])


def test_a_rotation_reaches_a_connection_that_is_open(egress_server, client, sites, secret):
    origin = sites.origin(
        handler=lambda exchange: exchange.reply(exchange.request.headers["Authorization"].encode())
    )
    grant(client, origin)
    wire = client.open(f"https://{origin.name}")
    wire.request()
    store_secret(egress_server, NAME, "the-next-value")
    assert wire.request().body == b"Bearer **************"
    client.allow(origin.name)
    wire.request(headers={"Authorization": "mine"})
    assert tokens(origin) == [[f"Bearer {secret}"], ["Bearer the-next-value"], ["mine"]]


def test_an_echo_is_masked_throughout_a_reply_in_each_of_its_forms(client, sites, secret):
    puppet = sites.puppet()
    grant(client, puppet, scheme="basic", username="robot")
    near = client.open(f"https://{puppet.name}")
    near.ask(headers={"Accept-Encoding": "gzip, br"})
    far, request = puppet.accept()
    assert request.headers["accept-encoding"] == "identity"

    echo = f"{secret} and {basic('robot', secret)}."
    masked = f"{'*' * len(secret)} and {'*' * len(basic('robot', secret))}."
    far.answer({"Link": echo}, status="103 Early Hints")
    body = chunk(echo.encode()) + f"0\r\nX-Last: {echo}\r\n\r\n".encode()
    far.answer({"X-Echo": echo, "Transfer-Encoding": "chunked"}, body, f"401 Not {secret}")
    assert near.read_head().headers["link"] == masked
    reply = near.read_message()
    assert (reply.headers["x-echo"], reply.body.decode()) == (masked, masked)
    assert secret not in reply.line + repr(reply.trailers)


def assert_masked_wherever_it_is_cut(secret, send, receive):
    """The line before each cut must arrive before more is sent, so the two parts cannot come together."""
    secret = secret.encode()
    for cut in range(1, len(secret)):
        send(b"\n" + secret[:cut])
        assert receive(1) == b"\n"
        time.sleep(0.1 if cut == 1 else 0)  # Not even a pause lets it through.
        send(secret[cut:] + b"\n")
        assert receive(len(secret) + 1) == b"*" * len(secret) + b"\n"


def assert_a_conversation_goes_on(secret, send, receive):
    """A sender that pauses is heard to its last byte, whether or not that might begin a secret."""
    secret = secret.encode()
    for words in (b"hello", secret[:10]):
        send(words)
        assert receive(len(words)) == words
    send(secret[10:] + b" " + secret)
    assert receive(2 * len(secret) - 9) == b"*" * (len(secret) - 10) + b" " + b"*" * len(secret)


LONG = 1 << 20


@pytest.mark.parametrize(
    ("headers", "check"),
    [
        ({"Content-Length": LONG}, assert_masked_wherever_it_is_cut),
        ({"Transfer-Encoding": "chunked"}, assert_a_conversation_goes_on),
        ({}, assert_a_conversation_goes_on),
    ],
    ids=["of known length", "chunked", "until the end"],
)
def test_an_echo_is_masked_in_a_body_that_comes_in_pieces(client, sites, secret, headers, check):
    puppet, frame = sites.puppet(), chunk if "Transfer-Encoding" in headers else bytes
    grant(client, puppet)
    near = client.open(f"https://{puppet.name}")
    near.ask()
    far, _ = puppet.accept()
    far.answer(headers)
    body = near.pieces(near.read_head())
    check(secret, lambda data: far.send(frame(data)), lambda size: take(body, size))


def test_an_echo_is_masked_across_chunks_and_a_mere_beginning_is_not_lost(client, sites, secret):
    puppet = sites.puppet()
    grant(client, puppet)
    near = client.open(f"https://{puppet.name}")
    near.ask()
    far, _ = puppet.accept()
    letters = b"".join(chunk(letter.encode()) for letter in secret + secret[:10])
    far.answer({"Transfer-Encoding": "chunked"}, letters + chunk(b""))
    assert near.read_message().body.decode() == "*" * len(secret) + secret[:10]


def test_an_echo_is_masked_in_a_websocket(client, sites, secret):
    puppet, upgrade = sites.puppet(), {"Connection": "Upgrade", "Upgrade": "websocket"}
    grant(client, puppet)
    near = client.open(f"https://{puppet.name}")
    near.ask(headers=upgrade)
    far, _ = puppet.accept()
    far.answer(upgrade, status="101 Switching Protocols")
    assert near.read_head().status == 101
    assert_a_conversation_goes_on(secret, far.send, near.read)


def test_in_http_2_it_is_added_and_masked_as_well(client, sites, secret):
    puppet = sites.puppet("h2")
    grant(client, puppet)
    near = client.open_http2(f"https://{puppet.name}")
    ours = near.ask(headers={"authorization": "Bearer mine", "accept-encoding": "gzip"})
    far, theirs, request = puppet.accept()
    assert (request["authorization"], request["accept-encoding"]) == (f"Bearer {secret}", "identity")

    far.send_headers(theirs, {":status": "200", "x-echo": secret})
    assert near.reply_to(ours)["x-echo"] == "*" * len(secret)
    assert_a_conversation_goes_on(
        secret, lambda data: far.send(theirs, data), lambda size: near.read(ours, size)
    )
    far.send(theirs, secret[:10].encode())
    far.send_headers(theirs, {"x-last": secret}, end=True)
    assert near.read(ours) == secret[:10].encode()
    assert near.wait(TrailersReceived).headers == [("x-last", "*" * len(secret))]

    ours = near.ask()
    theirs, _ = far.next_request()
    far.send_headers(theirs, {":status": "200", "content-length": str(LONG)})
    assert_masked_wherever_it_is_cut(
        secret, lambda data: far.send(theirs, data), lambda size: near.read(ours, size)
    )


def test_it_is_masked_in_a_reply_to_a_request_that_did_not_carry_it(client, sites, secret):
    """An origin may show later what it was sent before."""
    origin = sites.origin(handler=lambda exchange: exchange.reply(secret.encode()))
    grant(client, origin, destination={"path_prefix": "/ours"})
    assert client.request(f"https://{origin.name}/history").body == b"*" * len(secret)


@pytest.mark.parametrize(
    "fault", ["no such secret", "no interception", "an exemption", "not allowed", "Host"]
)
def test_a_credential_rule_that_could_not_take_effect_fails_the_create(egress_server, secret, fault):
    host = "api.example.com"
    rule = credential(host, NAME)
    document = {
        "no such secret": policy(host, network_credential_rules=[credential(host, "missing")]),
        "no interception": policy(host, network_credential_rules=[rule], tls_interception="off"),
        "an exemption": policy(
            host, network_credential_rules=[rule], tls_interception_exemptions=[{"domain": host}]
        ),
        "not allowed": policy("other.example.com", network_credential_rules=[rule]),
        "Host": policy(host, network_credential_rules=[credential(host, NAME, header_name="Host")]),
    }[fault]
    response = egress_server.api.post("/v1/sandboxes", json={"template": "base", "network_policy": document})
    assert response.status_code == 400, response.text
    assert "network_credential_rules" in response.text
