"""Packets and messages, byte by byte, as no well-behaved stack would send them."""

import ipaddress
import struct

from .world import http2

ICMP, TCP, UDP, GRE, ICMP6 = 1, 6, 17, 47, 58
_CHECKSUM_AT = {ICMP: 2, TCP: 16, UDP: 6, ICMP6: 2}


def _with_checksum(data: bytes, at: int, pseudo_header: bytes = b"") -> bytes:
    summed = pseudo_header + data + bytes(len(data) % 2)
    return data[:at] + (0xFFFF - int.from_bytes(summed) % 0xFFFF).to_bytes(2) + data[at + 2 :]


def packet(source: str, destination: str, protocol: int, payload: bytes) -> bytes:
    """IPv4 or IPv6. It fills in the payload's checksum, which is to be given as zeros."""
    ends = ipaddress.ip_address(source).packed + ipaddress.ip_address(destination).packed
    if protocol in _CHECKSUM_AT:
        pseudo_header = b"" if protocol == ICMP else ends + struct.pack("!HH", protocol, len(payload))
        payload = _with_checksum(payload, _CHECKSUM_AT[protocol], pseudo_header)
    if ":" in source:
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64) + ends + payload
    header = struct.pack("!BBHIBBH", 0x45, 0, 20 + len(payload), 0, 64, protocol, 0) + ends
    return _with_checksum(header, 10) + payload


def udp(source: str, destination: str, port: int, data: bytes, source_port: int = 40000) -> bytes:
    return packet(source, destination, UDP, struct.pack("!4H", source_port, port, 8 + len(data), 0) + data)


def syn(source: str, destination: str, port: int, data: bytes) -> bytes:
    header = struct.pack("!HHIIBBHHH", 40000, port, 1, 0, 5 << 4, 0x02, 65535, 0, 0)
    return packet(source, destination, TCP, header + data)


def ping(source: str, destination: str, data: bytes) -> bytes:
    protocol, kind = (ICMP6, 128) if ":" in source else (ICMP, 8)
    return packet(source, destination, protocol, struct.pack("!BBHHH", kind, 0, 0, 1, 1) + data)


def dns_query(name: str) -> bytes:
    """For its IPv4 addresses. All have the same id, so that a forged reply matches."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", 0x4142, 0x0100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, 1, 1)


def dns_reply(name: str, address: str) -> bytes:
    record = struct.pack("!HHHIH", 0xC00C, 1, 1, 3600, 4) + ipaddress.ip_address(address).packed
    return struct.pack("!6H", 0x4142, 0x8180, 1, 1, 0, 0) + dns_query(name)[12:] + record


def request(host: str | None, mark: str, target: str = "/", method: str = "GET", more: str = "\r\n") -> str:
    """HTTP, with `mark` in a header. `more` has any further headers, the empty line, and a body."""
    start = f"{method} {target} HTTP/1.1\r\nHost: {host}" if host else f"{method} {target} HTTP/1.0"
    return f"{start}\r\nX-Mark: {mark}\r\n{more}"


def http2_request(stream: int, authority: str, body: str, host: str | None = None) -> str:
    """A POST. The first of a connection, on stream 1, comes with the connection's preface."""
    fields = {":method": "POST", ":scheme": "https", ":path": "/", ":authority": authority, "host": host}
    block = "".join(
        f"\0{chr(len(name))}{name}{chr(len(value))}{value}" for name, value in fields.items() if value
    )
    frames = http2.PREFACE + http2.frame(http2.SETTINGS, 0, 0) if stream == 1 else b""
    frames += http2.frame(http2.HEADERS, http2.END_HEADERS, stream, block.encode())
    return (frames + http2.frame(http2.DATA, http2.END_STREAM, stream, body.encode())).decode("latin-1")
