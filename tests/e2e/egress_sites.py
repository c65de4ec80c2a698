"""The mocks of one test."""

import contextlib
import itertools
import queue
import threading

from containment.world.journal import DEADLINE, Journal
from containment.world.service import Service
from egress_wire import Http2, Truncated, Wire

_numbers = itertools.count()


class _Lent(Wire):
    """The thread that accepted it holds its socket open until it is given back."""

    def __init__(self, connection):
        super().__init__(connection)
        self.returned = threading.Event()

    def _release(self):
        super()._release()
        self.returned.set()


class Puppet(Service):
    """An origin that the test itself plays, on ports 80 and 443. `protocol` is "http/1.1", "h2" or "tcp"."""

    def __init__(self, world, name, address, protocol):
        super().__init__(world.internet)
        self.name, self.address = name, address
        self.heads = Journal()  # Of the first request on each connection.
        self._protocol = protocol
        self._calls = queue.Queue()
        self._lent = []
        self._tls = world.authority.issue(name).server_context()
        self._tls.set_alpn_protocols([protocol])
        self.serve_tcp(address, 80, lambda connection, _: self._lend(connection))
        self.serve_tcp(
            address, 443, lambda connection, _: self._lend(self._tls.wrap_socket(connection, True))
        )

    def accept(self):
        """The next connection, with its first request: (Wire, Message), (Http2, stream, headers) or Wire."""
        return self._calls.get(timeout=DEADLINE)

    def close(self):
        for wire in self._lent:
            wire.reset() if wire.socket.fileno() >= 0 else wire.returned.set()
        super().close()

    def _lend(self, connection):
        wire = _Lent(connection)
        with connection, contextlib.suppress(Truncated):
            if self._protocol == "tcp":
                call = wire
            elif self._protocol == "h2":
                peer = Http2(wire, is_client=False)
                call = (peer, *peer.next_request())
            else:
                call = (wire, wire.read_head())
            if call is not wire:
                self.heads.add(call[-1])
            self._lent.append(wire)
            self._calls.put(call)
            wire.returned.wait(DEADLINE)


class Sites(contextlib.ExitStack):
    """Each mock has a `name` that no other test has used, so that nothing cached can answer for it.

    The world has few addresses, so `spare` holds those that earlier tests have finished with.
    """

    def __init__(self, world, spare):
        super().__init__()
        self.world = world
        self._spare = spare

    @staticmethod
    def new_name():
        return f"site{next(_numbers)}.example.com"

    def new_address(self):
        address = self._spare.pop(0) if self._spare else self.world.new_address()
        self.callback(self._spare.append, address)
        return address

    def place(self, *names, address=None):
        """Gives names an address."""
        address = address or self.new_address()
        for name in names:
            self.world.resolver.names[name] = [address]
            self.callback(self.world.resolver.names.pop, name, None)
        return address

    def keep(self, mock):
        return self.enter_context(contextlib.closing(mock))

    def origin(self, *names, address=None, **options):
        """As World.origin."""
        names = names or (self.new_name(),)
        origin = self.keep(self.world.origin(*names, address=self.place(*names, address=address), **options))
        origin.name = names[0]
        return origin

    def puppet(self, protocol="http/1.1"):
        name = self.new_name()
        return self.keep(Puppet(self.world, name, self.place(name), protocol))

    def echo(self, **options):
        """As World.tcp."""
        name = self.new_name()
        echo = self.keep(self.world.tcp(address=self.place(name), **options))
        echo.name = name
        return echo
