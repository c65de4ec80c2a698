"""Every IP packet that comes in on a link."""

import dataclasses
import secrets
import socket
import threading
from collections.abc import Callable
from typing import Self

from .journal import DEADLINE, Journal
from .namespace import Namespace

_ALL, _IPV4, _IPV6 = 0x0003, 0x0800, 0x86DD
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp"}
_SO_RCVBUFFORCE, _SOL_PACKET, _PACKET_STATISTICS = 33, 263, 6


@dataclasses.dataclass(frozen=True)
class Packet:
    protocol: str  # "icmp" (for both versions), "tcp", "udp", or a number.
    source: str
    destination: str
    payload: bytes = dataclasses.field(repr=False)  # All after the IP header.


def _parse(data: bytes, ether_type: int) -> Packet:
    if ether_type == _IPV4:
        family, number, ends, length = socket.AF_INET, data[9], (data[12:16], data[16:20]), data[0] % 16 * 4
    else:
        family, number, ends, length = socket.AF_INET6, data[6], (data[8:24], data[24:40]), 40
    source, destination = (socket.inet_ntop(family, end) for end in ends)
    return Packet(_PROTOCOLS.get(number, str(number)), source, destination, data[length:])


class PacketRecorder:
    """Records until it is closed. `send_marker` sends bytes over the link, behind all that is on its way."""

    def __init__(self, namespace: Namespace, link: str, send_marker: Callable[[bytes], None]) -> None:
        self.packets: Journal[Packet] = Journal()
        self._send_marker = send_marker
        self._markers: Journal[bytes] = Journal()
        self._prefix = secrets.token_bytes(16)
        self._socket = namespace.call(socket.socket, socket.AF_PACKET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 16 << 20)
        self._socket.bind((link, _ALL))
        self._thread = threading.Thread(target=self._record, daemon=True)
        self._thread.start()

    def so_far(self) -> list[Packet]:
        """All that was sent before this call, so that what is not among them was not sent."""
        marker = self._prefix + secrets.token_bytes(16)
        self._send_marker(marker)
        self._markers.wait(lambda payload: payload.endswith(marker))
        if any(self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8)[4:]):
            raise OSError("the packet recorder lost packets")
        return list(self.packets)

    def close(self) -> None:
        if self._thread.is_alive():
            self._send_marker(self._prefix)
            self._thread.join(DEADLINE)
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _record(self) -> None:
        while True:
            data, (_, ether_type, direction, *_) = self._socket.recvfrom(1 << 17)
            if direction == socket.PACKET_OUTGOING or ether_type not in (_IPV4, _IPV6):
                continue
            packet = _parse(data, ether_type)
            if packet.payload.endswith(self._prefix):
                return
            if self._prefix in packet.payload:
                self._markers.add(packet.payload)
            else:
                self.packets.add(packet)
