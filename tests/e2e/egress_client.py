"""A sandbox's network as its guest finds it, but from the host: an emulated guest is too slow for each case.

In the sandbox's namespace, TCP to any address reaches the gateway, and so does UDP to its resolver.
"""

import contextlib
import dataclasses
import functools
import socket
import ssl
import struct
import urllib.parse
from pathlib import Path

from containment.world import Namespace
from containment.world.journal import DEADLINE
from egress_wire import Http2, Wire

RESOLVER = "198.18.0.1"
GUEST_ROOTS = "/etc/ssl/certs/ca-certificates.crt"
TYPES = {"A": 1, "NS": 2, "MX": 15, "TXT": 16, "AAAA": 28, "SRV": 33, "HTTPS": 65, "ANY": 255}


def policy(*allow, deny=(), default="deny", **fields):
    """A policy's document. A rule that is a string stands for that domain."""

    def spelled(rules):
        return [{"domain": rule} if isinstance(rule, str) else rule for rule in rules]

    return {"egress": {"default_action": default, "allow": spelled(allow), "deny": spelled(deny)}, **fields}


def credential(host, secret, destination=None, **binding):
    """A credential rule: a bearer token, unless `binding` says otherwise."""
    return {
        "rule_id": f"for-{secret}",
        "destination": {"exact_host": host, **(destination or {})},
        "credential_header_bindings": [{"secret": secret, **(binding or {"scheme": "bearer"})}],
    }


def store_secret(server, name, value):
    return server.api.put(f"/v1/secrets/{name}", json={"value": value}).raise_for_status().json()


def assert_refused(reply, host, rule="default_action"):
    assert reply.status == 403, reply
    assert reply.headers["content-type"].startswith("text/plain")
    assert rule in reply.headers["x-airlock-rule"]
    assert host in reply.body.decode() and rule in reply.body.decode()


def dns_query(name, kind="A", number=1):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.rstrip(".").split("."))
    return struct.pack("!6H", number, 0x0100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, TYPES[kind], 1)


@dataclasses.dataclass
class Answer:
    code: int
    addresses: list

    @classmethod
    def parse(cls, query, reply):
        assert (reply[:2], reply[12 : len(query)]) == (query[:2], query[12:])
        at, addresses = len(query), []
        for _ in range(int.from_bytes(reply[6:8])):
            while 0 < reply[at] < 0xC0:
                at += 1 + reply[at]
            at += 2 if reply[at] else 1
            assert struct.unpack_from("!HH4xH", reply, at) == (1, 1, 4), "a record that is no IPv4 address"
            addresses.append(socket.inet_ntoa(reply[at + 10 : at + 14]))
            at += 14
        return cls(reply[3] % 16, addresses)

    @property
    def is_placeholder(self):
        return self.code == 0 and len(self.addresses) == 1 and self.addresses[0].startswith("198.18.")


@functools.cache
def tls_context(roots, protocols):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=roots)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(protocols)
    return context


class Client:
    """As a context manager, it closes all its connections."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self._vmm = None
        self._logged = 0
        self._wires = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        while self._wires:
            self._wires.pop().close()

    def set_policy(self, document):
        change = {"mode": "set", "policy": document} if document else {"mode": "inherit_template_default"}
        # Not `finish`: the policy must be in force with no more waiting than this.
        response = self.sandbox.server.api.patch(self.sandbox.path, json={"network_policy": change})
        assert response.status_code == 202, response.text

    def allow(self, *rules, **fields):
        self.set_policy(policy(*rules, **fields))

    def log(self):
        """The lines that are new since the last call."""
        lines = []
        while True:
            response = self.sandbox.server.api.get(
                f"{self.sandbox.path}/egress-log", params={"after": self._logged}
            )
            page = response.raise_for_status().json()
            lines += page["data"]
            self._logged = lines[-1]["seq"] if lines else self._logged
            if not page["next_cursor"] or not page["data"]:
                return lines

    @functools.cached_property
    def roots(self):
        """Those that the guest trusts."""
        return self.sandbox.check(["cat", GUEST_ROOTS])

    @contextlib.contextmanager
    def inside(self):
        if not Path(f"/proc/{self._vmm}/ns/net").exists():
            self._vmm = self.sandbox.vmm_pid()
        with Namespace.of(self._vmm) as namespace, namespace.entered():
            yield

    def connect(self, address, port, host=None):
        with self.inside():
            connection = socket.create_connection((address, port), DEADLINE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._wires.append(Wire(connection, host))
        return self._wires[-1]

    def lookup(self, name, kind="A", over="udp", server=RESOLVER):
        query = dns_query(name, kind)
        if over == "tcp":
            with contextlib.closing(self.connect(server, 53)) as wire:
                wire.send(len(query).to_bytes(2) + query)
                return Answer.parse(query, wire.read(int.from_bytes(wire.read(2))))
        with self.inside(), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.settimeout(DEADLINE)
            sender.sendto(query, (server, 53))
            return Answer.parse(query, sender.recv(65536))

    def dial(self, name, port):
        """Looks the name up, and connects."""
        answer = self.lookup(name)
        assert answer.addresses, f"{name} has no address: {answer}"
        return self.connect(answer.addresses[0], port, name if port in (80, 443) else f"{name}:{port}")

    def start_tls(self, wire, name, protocols=("http/1.1",), roots=None):
        context = tls_context(roots or self.roots, protocols)
        wire.socket = context.wrap_socket(wire.socket, server_hostname=name, suppress_ragged_eofs=False)
        return wire

    def open(self, url, **tls):
        parts = urllib.parse.urlsplit(url)
        wire = self.dial(parts.hostname, parts.port or {"http": 80, "https": 443}[parts.scheme])
        return self.start_tls(wire, parts.hostname, **tls) if parts.scheme == "https" else wire

    def open_http2(self, url):
        wire = self.open(url, protocols=("h2", "http/1.1"))
        assert url.startswith("http:") or wire.socket.selected_alpn_protocol() == "h2"
        return Http2(wire)

    def request(self, url, method="GET", headers=None, body=b"", **tls):
        """On a connection of its own. The URL's path is sent as it is written."""
        with contextlib.closing(self.open(url, **tls)) as wire:
            return wire.request("/" + "".join(url.split("/", 3)[3:]), method, headers, body)
