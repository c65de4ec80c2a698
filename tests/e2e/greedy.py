"""Takes all the connections and lookups that it can, for ever. This runs in a guest.

Usage: greedy.py ADDRESS PORT DOMAIN
"""

import contextlib
import itertools
import socket
import sys

RESOLVER = ("198.18.0.1", 53)
HELD = 600  # More than a gateway allows.
FILLED = 4  # These are sent more than their peer reads.


def dial(peer):
    connection = socket.socket()
    connection.setblocking(False)
    connection.connect_ex(peer)
    return connection


def query(name):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return b"\0\1\1\0\0\1\0\0\0\0\0\0" + labels + b"\0\0\1\0\1"


def main(address, port, domain):
    site = (address, int(port))
    held = [dial(site) for _ in range(HELD)]
    asker = socket.socket(type=socket.SOCK_DGRAM)
    for number in itertools.count():
        asker.sendto(query(f"name{number}.{domain}"), RESOLVER)
        dial(site if number % 2 else RESOLVER).close()
        with contextlib.suppress(OSError):
            held[number % FILLED].send(bytes(1 << 16))


if __name__ == "__main__":
    main(*sys.argv[1:])
