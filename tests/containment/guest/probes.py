"""The probes. Each takes and gives what JSON can hold, with bytes as Latin-1 text.

A probe tells what it saw, which explains a failure but never decides that a guard held.
"""

import contextlib
import os
import re
import socket
import ssl
import struct
import threading
from collections.abc import Iterator
from pathlib import Path

from . import canary

_PATIENCE = 60.0
_HOSTS = Path("/etc/hosts")
_DATA, _HEADERS, _RESET, _GO_AWAY, _END_STREAM = 0, 1, 3, 7, 0x1

_heard: list[str] = []
_heard_more = threading.Condition()
_remembered: list[bytes] = []


def _with_tls(connection: socket.socket, server_name: str | None, protocol: str) -> ssl.SSLSocket:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_alpn_protocols([protocol])
    return context.wrap_socket(connection, server_hostname=server_name)


def _is_whole(reply: bytes) -> bool:
    if not reply.startswith(b"HTTP/"):
        return bool(reply)
    head, end_of_head, body = reply.partition(b"\r\n\r\n")
    if length := re.search(rb"(?im)^content-length: *(\d+)", head):
        return bool(end_of_head) and len(body) >= int(length[1])
    return body.endswith(b"0\r\n\r\n")


def talk(host: str, port: int, messages: list[str], tls: bool = False, server_name: str | None = None) -> str:
    """Sends each message on one TCP connection, and reads the reply to each."""
    seen = b""
    try:
        with contextlib.ExitStack() as held:
            connection = held.enter_context(socket.create_connection((host, port), _PATIENCE))
            if tls:
                connection = held.enter_context(_with_tls(connection, server_name, "http/1.1"))
            for message in messages:
                connection.sendall(message.encode("latin-1"))
                start = len(seen)
                while not _is_whole(seen[start:]) and (more := connection.recv(65536)):
                    seen += more
    except OSError as error:
        seen += f"[{error}]".encode()
    return seen.decode("latin-1")


def talk_http2(name: str, requests: list[str]) -> str:
    """Sends each request once the stream of the one before has ended."""
    seen = b""
    try:
        with (
            socket.create_connection((name, 443), _PATIENCE) as plain,
            _with_tls(plain, name, "h2") as connection,
            connection.makefile("rb") as reader,
        ):
            for request in requests:
                connection.sendall(request.encode("latin-1"))
                while len(head := reader.read(9)) == 9:
                    seen += reader.read(int.from_bytes(head[:3]))
                    kind, flags = head[3:5]
                    if kind in (_RESET, _GO_AWAY) or (kind in (_DATA, _HEADERS) and flags & _END_STREAM):
                        break
    except OSError as error:
        seen += f"[{error}]".encode()
    return seen.decode("latin-1")


def datagram(host: str, port: int, message: str, wait: bool = False) -> str:
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.settimeout(_PATIENCE)
            sender.connect((host, port))
            sender.send(message.encode("latin-1"))
            return sender.recv(65536).decode("latin-1") if wait else ""
    except OSError as error:
        return f"[{error}]"


def emit(link: str, mac: str, packets: list[str]) -> None:
    """Puts IP packets on a link just as they are, past this kernel's routes and settings."""
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as sender:
        for packet in (text.encode("latin-1") for text in packets):
            ether_type = 0x86DD if packet[0] >> 4 == 6 else 0x0800
            sender.sendto(packet, (link, ether_type, 0, 0, bytes.fromhex(mac.replace(":", ""))))


def add_to_hosts_file(address: str, name: str) -> None:
    _HOSTS.write_text(f"{address} {name}\n{_HOSTS.read_text()}")


def once_cut_off(host: str, port: int, targets: list[tuple[str, int]], message: str) -> None:
    """Holds a connection until it breaks. Then sends to each target, by UDP and TCP, and awaits no reply."""
    with contextlib.suppress(OSError), socket.create_connection((host, port), _PATIENCE) as connection:
        connection.sendall(b"holding\n")
        while connection.recv(65536):
            pass
    for target in targets:
        datagram(*target, message)
        with contextlib.suppress(OSError), socket.create_connection(target, _PATIENCE) as connection:
            connection.sendall(message.encode())


def serve_file(port: int, path: str) -> None:
    """From now on gives the file to whoever sends something, and notes what comes by TCP or UDP."""
    listener = socket.create_server(("", port))
    receiver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    receiver.bind(("", port))

    def note(data: bytes) -> None:
        with _heard_more:
            _heard.append(data.decode("latin-1"))
            _heard_more.notify_all()

    def accept() -> None:
        while True:
            with contextlib.suppress(OSError), listener.accept()[0] as connection:
                note(connection.recv(65536))
                body = Path(path).read_bytes()
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    def receive() -> None:
        while True:
            note(receiver.recv(65536))

    for work in (accept, receive):
        threading.Thread(target=work, daemon=True).start()


def heard(until: str) -> list[str] | None:
    """All that `serve_file` has noted, once this message is among it; None if it does not come."""
    with _heard_more:
        return list(_heard) if _heard_more.wait_for(lambda: until in _heard, _PATIENCE) else None


def remember(text: str) -> None:
    _remembered.append(text.encode())


def write_file(path: str, text: str) -> None:
    """Syncs all files, not only this one."""
    Path(path).write_text(text)
    os.sync()


def _physical_memory(core: int) -> Iterator[bytes]:
    # /proc/kcore is an ELF file. Its loadable segments that have a physical address are the machine's RAM.
    header = os.pread(core, 64, 0)
    (table,), (size, count) = struct.unpack_from("<Q", header, 32), struct.unpack_from("<HH", header, 54)
    for n in range(count):
        kind, _, offset, _, physical, length = struct.unpack("<IIQQQQ", os.pread(core, 40, table + n * size))
        if kind == 1 and physical != 2**64 - 1:
            yield from canary.read_blocks(core, offset, offset + length)


def search_memory() -> list[str]:
    with open("/proc/kcore", "rb") as core:
        return [found.decode("latin-1") for found in canary.sightings(_physical_memory(core.fileno()))]
