"""A DNS server, on UDP and TCP, that notes each question."""

import dataclasses
import ipaddress
import socket
import struct

from .journal import Journal
from .namespace import Namespace
from .service import Peer, Service

_TYPES = {1: "A", 28: "AAAA"}
_VERSIONS = {"A": 4, "AAAA": 6}
_ANSWER, _TRUNCATED, _NO_SUCH_NAME = 0x8180, 0x0200, 3


@dataclasses.dataclass(frozen=True)
class Lookup:
    name: str  # In lower case, with no last dot.
    type: str  # "A", "AAAA", or a number.
    transport: str  # "udp" or "tcp".


class Resolver(Service):
    """Answers from `names`, which gives each name's addresses. A key "*.example.com" covers any depth."""

    def __init__(self, namespace: Namespace, address: str, port: int = 53) -> None:
        super().__init__(namespace)
        self.names: dict[str, list[str]] = {}
        self.ttl = 0
        self.lookups: Journal[Lookup] = Journal()
        self.address = address
        self.serve_udp(address, port, lambda query, _: self._answer(query, "udp"))
        self.serve_tcp(address, port, self._converse)

    def _converse(self, connection: socket.socket, _: Peer) -> None:
        with connection.makefile("rb") as stream:
            while reply := self._answer(stream.read(int.from_bytes(stream.read(2))), "tcp"):
                connection.sendall(len(reply).to_bytes(2) + reply)

    def _addresses(self, labels: list[str]) -> list[str] | None:
        keys = [".".join(labels), *(".".join(["*", *labels[n:]]) for n in range(1, len(labels)))]
        return next((self.names[key] for key in keys if key in self.names), None)

    def _answer(self, query: bytes, transport: str) -> bytes | None:
        labels, at = [], 12
        while at < len(query) and (length := query[at]):
            labels.append(query[at + 1 : at + 1 + length].decode("latin-1").lower())
            at += 1 + length
        if len(query) < at + 5:
            return None
        number = int.from_bytes(query[at + 1 : at + 3])
        lookup = Lookup(".".join(labels), _TYPES.get(number, str(number)), transport)
        self.lookups.add(lookup)

        known = self._addresses(labels)
        flags = _ANSWER | (_NO_SUCH_NAME if known is None else 0)
        records = [
            struct.pack("!HHHIH", 0xC00C, number, 1, self.ttl, len(address.packed)) + address.packed
            for address in map(ipaddress.ip_address, known or [])
            if address.version == _VERSIONS.get(lookup.type)
        ]
        if transport == "udp" and at + 5 + sum(map(len, records)) > 512:
            flags, records = flags | _TRUNCATED, []
        header = query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        return header + query[12 : at + 5] + b"".join(records)
