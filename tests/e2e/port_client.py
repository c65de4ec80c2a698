"""Ways to reach the services of port_services.py. No name is ever looked up."""

import socket
from pathlib import Path

import httpx
import port_services
from harness import DEADLINE


def start_services(sandbox):
    source = Path(port_services.__file__).read_bytes()
    sandbox.server.api.put(f"{sandbox.path}/files?path=services.py", content=source).raise_for_status()
    sandbox.check(
        "python3 services.py >log 2>&1 & "
        "until [ -e listening ]; do kill -0 $! || { cat log; exit 1; }; sleep .2; done"
    )
    return sandbox


def open_port(sandbox, port, **body):
    return sandbox.server.api.post(f"{sandbox.path}/ports/{port}/open", json=body).raise_for_status().json()


def close_port(sandbox, port):
    return sandbox.server.api.post(f"{sandbox.path}/ports/{port}/close").raise_for_status().json()


def e2b_id(sandbox):
    return sandbox.id.removeprefix("sbx_").replace("-", "")


def by_name(sandbox, port):
    return {"Host": f"{port}-{e2b_id(sandbox)}.example.test"}


def by_headers(sandbox, port):
    return {"E2b-Sandbox-Id": e2b_id(sandbox), "E2b-Sandbox-Port": str(port)}


def stranger(server, headers=None):
    """A client with no API key."""
    return httpx.Client(
        base_url=server.url, headers=headers, timeout=DEADLINE, trust_env=False, verify=server.trust()
    )


def dial(url):
    address = httpx.URL(url)
    return socket.create_connection((address.host, address.port), timeout=DEADLINE)


def head(target, headers, method="GET"):
    lines = "".join(f"{name}: {value}\r\n" for name, value in {"Host": "a", **headers}.items())
    return f"{method} {target} HTTP/1.1\r\n{lines}\r\n".encode("latin-1")


def read_until(peer, ending):
    received = b""
    while ending not in received:
        piece = peer.recv(1 << 16)
        assert piece, received
        received += piece
    return received


def read_to_end(peer):
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))


def say(reply, then_wait=False):
    """The target for which the service sends these bytes."""
    return f"/say{'-and-wait' if then_wait else ''}?{reply.encode().hex()}"


def endless_stream(server, headers, prefix=""):
    """A connection whose reply has begun, and which the service never ends."""
    peer = dial(server.url)
    peer.sendall(head(prefix + say("HTTP/1.1 200 OK\r\n\r\ndata: 1\n\n", then_wait=True), headers))
    read_until(peer, b"data: 1\n\n\r\n")
    return peer
