"""The link from this namespace, "the host", to a second one, "the internet".

A gateway refuses its host's own addresses, so mocks have to be at the far end of a link. Only the ranges
named here are routed, and the far end forwards nothing.
"""

import ipaddress
import socket
from pathlib import Path
from typing import Literal

from .namespace import Namespace

HOST_V4, FAR_V4 = "192.0.2.1", "192.0.2.2"
HOST_V6, FAR_V6 = "2001:db8::1", "2001:db8::2"
PRIVATE_RANGE = "10.99.0.0/24"
HOST_LINK, FAR_LINK = "uplink", "downlink"

Kind = Literal["v4", "v6", "private"]
_RANGES: dict[Kind, str] = {"v4": "203.0.113.0/24", "v6": "2001:db8:1::/112", "private": PRIVATE_RANGE}
_HOST_MAC, FAR_MAC = "02:00:00:00:01:01", "02:00:00:00:01:02"


def require_sealed() -> None:
    others = [name for _, name in socket.if_nameindex() if name != "lo"]
    if others:
        raise OSError(f"this network namespace is not sealed: besides loopback it has {', '.join(others)}")


def _link_up(name: str, v4: str, v6: str, peer_v6: str, peer_mac: str) -> list[str]:
    # No duplicate detection and no neighbour discovery, each of which would hold up the first IPv6 packet.
    return [
        "link set lo up",
        f"address add {v4}/24 dev {name}",
        f"address add {v6}/64 dev {name} nodad",
        f"link set {name} up",
        f"neighbour add {peer_v6} lladdr {peer_mac} dev {name} nud permanent",
    ]


class Network:
    def __init__(self) -> None:
        require_sealed()
        self.host = Namespace()
        self.internet = Namespace.new()
        self._unused = {kind: iter(ipaddress.ip_network(text).hosts()) for kind, text in _RANGES.items()}
        # A new namespace copies this setting, and with it would drop packets from a forged source unseen.
        for scope in ("all", "default"):
            self.internet.call(Path(f"/proc/sys/net/ipv4/conf/{scope}/rp_filter").write_text, "0")
        self.host.ip(
            f"link add {HOST_LINK} address {_HOST_MAC} type veth"
            f" peer name {FAR_LINK} address {FAR_MAC} netns {self.internet.path}"
        )
        try:
            self.internet.ip(*_link_up(FAR_LINK, FAR_V4, FAR_V6, HOST_V6, _HOST_MAC))
            self.host.ip(
                *_link_up(HOST_LINK, HOST_V4, HOST_V6, FAR_V6, FAR_MAC),
                *(f"route add {text} via {FAR_V6 if ':' in text else FAR_V4}" for text in _RANGES.values()),
            )
        except OSError:
            self.close()
            raise

    def new_address(self, kind: Kind = "v4") -> str:
        """One more of the internet's addresses."""
        address = str(next(self._unused[kind]))
        self.internet.ip(f"address add {address} dev lo" + (" nodad" if kind == "v6" else ""))
        return address

    def close(self) -> None:
        self.host.ip(f"link delete {HOST_LINK}")
        self.internet.close()
        self.host.close()
