"""The mocks, put together."""

import contextlib
import socket
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, Self, TypeVar

from .certificates import Authority, Certificate
from .http2 import Http2Recorder
from .network import FAR_LINK, FAR_V4, Kind, Network
from .origin import Handler, Origin, greet
from .packets import PacketRecorder
from .recorders import TcpRecorder, UdpRecorder
from .resolver import Resolver

_DISCARD_PORT = 9


class _Closable(Protocol):
    def close(self) -> None: ...


Mock = TypeVar("Mock", bound=_Closable)


class World:
    """Needs root, and a network namespace with only loopback, which is how `close` leaves it.

    Each mock gets an address of its own, unless it is given one from `new_address`, and lasts until it or
    the world is closed. Its names are added to `resolver`.
    """

    def __init__(self) -> None:
        with contextlib.ExitStack() as self._held:
            self._network = self.keep(Network())
            self.host = self._network.host
            self.internet = self._network.internet
            self.folder = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="airlock-world-")))
            self.folder.chmod(0o755)
            self.authority = Authority(self.folder)
            self.resolver = self.keep(Resolver(self.internet, self.new_address()))
            self._held = self._held.pop_all()

    @property
    def server_flags(self) -> tuple[str, ...]:
        """What `airlock serve` needs in order to live in this world."""
        return ("--resolver", self.resolver.address, "--upstream-ca", str(self.authority.root.file))

    def new_address(self, kind: Kind = "v4") -> str:
        return self._network.new_address(kind)

    def keep(self, mock: Mock) -> Mock:
        """Closes it with the world."""
        self._held.callback(mock.close)
        return mock

    def origin(
        self,
        *names: str,
        handler: Handler = greet,
        address: str | None = None,
        certificate: Certificate | None = None,
    ) -> Origin:
        """HTTP on port 80 and HTTPS on 443. Its `listen` adds other ports."""
        origin = self.keep(Origin(self.internet, self._place(names, address), handler))
        origin.listen(80)
        origin.listen(443, certificate or self.authority.issue(*names, origin.address))
        return origin

    def cdn(self, sites: Mapping[str, Handler]) -> Origin:
        """Several sites on one address, with one certificate."""
        origin = self.origin(*sites, handler=lambda exchange: exchange.reply(status=421))
        origin.sites.update(sites)
        return origin

    def http2(self, *names: str) -> Http2Recorder:
        return self.keep(Http2Recorder(self.internet, self._place(names, None), self.authority.issue(*names)))

    def tcp(
        self, *names: str, port: int = 0, address: str | None = None, greeting: bytes = b""
    ) -> TcpRecorder:
        return self.keep(TcpRecorder(self.internet, self._place(names, address), port, greeting))

    def udp(self, *names: str, port: int = 0, address: str | None = None) -> UdpRecorder:
        return self.keep(UdpRecorder(self.internet, self._place(names, address), port))

    def record_packets(self) -> PacketRecorder:
        """Of all that the host sends to the internet from now on. It is a context manager."""
        return self.keep(PacketRecorder(self.internet, FAR_LINK, self._send_marker))

    def close(self) -> None:
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _place(self, names: tuple[str, ...], address: str | None) -> str:
        address = address or self.new_address()
        for name in names:
            known = self.resolver.names.setdefault(name, [])
            known += [] if address in known else [address]
        return address

    def _send_marker(self, marker: bytes) -> None:
        with self.host.call(socket.socket, socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.sendto(marker, (FAR_V4, _DISCARD_PORT))
