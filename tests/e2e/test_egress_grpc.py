"""A real gRPC client and server on either side of the gateway.

gRPC makes its sockets on threads of its own, in whichever namespace those began. So each end uses a Unix
socket, and its bytes, TLS and all, are relayed to where they belong.
"""

import concurrent.futures
import contextlib
import dataclasses
import hashlib
import queue
import random
import socket
import threading

import grpc
import pytest
from containment.world.journal import DEADLINE
from containment.world.service import Service
from egress_wire import relay

pytest_plugins = ["egress_fixtures"]

ANY_SIZE = [("grpc.max_receive_message_length", -1)]


class Echo(grpc.GenericRpcHandler):
    def __init__(self):
        self.called = []
        self.ended = threading.Event()

    def service(self, details):
        self.called.append(details.method)
        if details.method.endswith("/Chat"):
            return grpc.stream_stream_rpc_method_handler(self.chat)
        return grpc.unary_unary_rpc_method_handler(self.say)

    @staticmethod
    def say(request, context):
        context.send_initial_metadata([("first", dict(context.invocation_metadata()).get("note", ""))])
        context.set_trailing_metadata([("last-bin", b"\0\xff")])
        if request == b"fail":
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "as asked")
        return request

    def chat(self, requests, context):
        context.add_callback(self.ended.set)
        return (request.upper() for request in requests)


@dataclasses.dataclass
class Rig:
    name: str
    echo: Echo
    channel: grpc.Channel


@pytest.fixture
def rig(world, client, sites, scheme, tmp_path):
    name, echo, port = sites.new_name(), Echo(), 50051
    client.allow(name)
    near, far = tmp_path / "near", tmp_path / "far"
    options = [*ANY_SIZE, ("grpc.default_authority", f"{name}:{port}"), ("grpc.enable_retries", 0)]

    server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), [echo], options=ANY_SIZE)
    if scheme == "https":
        issued = world.authority.issue(name)
        pair = (issued.key.read_bytes(), issued.file.read_bytes())
        server.add_secure_port(f"unix:{far}", grpc.ssl_server_credentials([pair]))
        channel = grpc.secure_channel(
            f"unix:{near}", grpc.ssl_channel_credentials(client.roots.encode()), options
        )
    else:
        server.add_insecure_port(f"unix:{far}")
        channel = grpc.insecure_channel(f"unix:{near}", options)

    def to_server(connection, _):
        with socket.socket(socket.AF_UNIX) as onward:
            onward.connect(str(far))
            relay(connection, onward)

    def to_gateway(listener):
        while True:
            with listener.accept()[0] as connection, contextlib.closing(client.dial(name, port)) as onward:
                relay(connection, onward.socket)

    relays = sites.keep(Service(world.internet))
    relays.serve_tcp(sites.place(name), port, to_server)
    relays.spawn(socket.create_server(str(near), family=socket.AF_UNIX), to_gateway)
    server.start()
    with channel:
        yield Rig(name, echo, channel)
    server.stop(None).wait(DEADLINE)


def test_a_call_has_its_metadata_its_trailers_and_its_status(rig):
    say = rig.channel.unary_unary("/test.Echo/Say")
    reply, call = say.with_call(b"hello", DEADLINE, [("note", "from the client")])
    assert reply == b"hello"
    assert dict(call.initial_metadata())["first"] == "from the client"
    assert dict(call.trailing_metadata())["last-bin"] == b"\0\xff"

    failure = say.future(b"fail", DEADLINE).exception()
    assert (failure.code(), failure.details()) == (grpc.StatusCode.FAILED_PRECONDITION, "as asked")


def test_large_calls_at_once_arrive_whole(rig):
    say = rig.channel.unary_unary("/test.Echo/Say")
    messages = [random.randbytes(6 << 20) for _ in range(4)]
    calls = [say.future(message, DEADLINE) for message in messages]
    for call, message in zip(calls, messages, strict=True):
        assert hashlib.sha256(call.result()).digest() == hashlib.sha256(message).digest()


@pytest.mark.parametrize("ending", ["finish", "cancel"])
def test_a_stream_goes_in_turns_and_its_end_reaches_the_server(rig, ending):
    outgoing = queue.Queue()
    replies = rig.channel.stream_stream("/test.Echo/Chat")(iter(outgoing.get, None), 2 * DEADLINE)
    for word in (b"one", b"two", b"three"):
        outgoing.put(word)
        assert next(replies) == word.upper()
    assert not rig.echo.ended.is_set()

    if ending == "cancel":
        replies.cancel()
    outgoing.put(None)
    assert rig.echo.ended.wait(DEADLINE)
    if ending == "finish":
        assert (list(replies), replies.code()) == ([], grpc.StatusCode.OK)
    assert rig.channel.unary_unary("/test.Echo/Say")(b"still here", DEADLINE) == b"still here"


def test_a_path_rule_picks_among_methods(rig, client):
    client.allow({"domain": rig.name, "path_prefixes": ["/test.Echo/Say"]})
    failure = rig.channel.unary_unary("/test.Echo/Erase").future(b"", DEADLINE).exception()
    assert failure.code() == grpc.StatusCode.PERMISSION_DENIED
    assert rig.channel.unary_unary("/test.Echo/Say")(b"allowed", DEADLINE) == b"allowed"
    assert rig.echo.called == ["/test.Echo/Say"]
