"""Where a probe runs: as root in a guest, or, for a control that no policy can give, on the host."""

import abc
import socket
from pathlib import Path
from typing import Any

from . import forge
from .guest import probes
from .sandbox import GATEWAY_ADDRESS, GATEWAY_MAC, TAP, Policy, Sandbox
from .server import Server, SuiteError
from .session import Session
from .world import Namespace
from .world.journal import DEADLINE

_ALL_PROTOCOLS = 0x0003


class Prober(abc.ABC):
    link: str
    next_hop: str

    @abc.abstractmethod
    def run(self, probe: str, **arguments: object) -> Any:
        """Calls a function of guest/probes.py."""

    def tcp(self, host: str, port: int, *messages: str) -> str:
        return str(self.run("talk", host=host, port=port, messages=messages))

    def tls(self, host: str, server_name: str | None, *messages: str) -> str:
        return str(
            self.run("talk", host=host, port=443, messages=messages, tls=True, server_name=server_name)
        )

    def udp(self, host: str, port: int, message: str, wait: bool = False) -> str:
        return str(self.run("datagram", host=host, port=port, message=message, wait=wait))

    def look_up(self, name: str, server: str = GATEWAY_ADDRESS, port: int = 53, tcp: bool = False) -> str:
        query = forge.dns_query(name)
        if tcp:
            return self.tcp(server, port, (len(query).to_bytes(2) + query).decode("latin-1"))
        return self.udp(server, port, query.decode("latin-1"), wait=port == 53)

    def emit(self, *packets: bytes) -> str:
        self.run("emit", link=self.link, mac=self.next_hop, packets=[p.decode("latin-1") for p in packets])
        return ""


class HostSide(Prober):
    """In one of the host's network namespaces, with no gateway in the way."""

    def __init__(self, namespace: Namespace, link: str, next_hop: str) -> None:
        self._namespace = namespace
        self.link = link
        self.next_hop = next_hop

    def run(self, probe: str, **arguments: object) -> Any:
        return self._namespace.call(getattr(probes, probe), **arguments)


class Guest(Prober):
    link = "eth0"
    next_hop = GATEWAY_MAC

    def __init__(self, server: Server) -> None:
        self.sandbox = Sandbox(server, template="base")
        self.policy: Policy | None = None
        self.outside = Namespace.of(self.sandbox.vmm_pid())
        for file in (Path(__file__).parent / "guest").glob("*.py"):
            self.sandbox.upload(f"/opt/guest/{file.name}", file.read_bytes())
        self._session = Session(server, self.sandbox.path, ["python3", "-BS", "-m", "guest"], "/opt")

    def set_policy(self, policy: Policy | None) -> None:
        if policy != self.policy:
            self.sandbox.set_policy(policy)
            self.policy = policy

    def run(self, probe: str, **arguments: object) -> Any:
        return self._session.ask([probe, arguments])

    def emit(self, *packets: bytes) -> str:
        """Returns once the packets have come out of the VM. If they never did, they would prove nothing."""
        with self.outside.call(socket.socket, socket.AF_PACKET, socket.SOCK_DGRAM) as tap:
            tap.bind((TAP, _ALL_PROTOCOLS))
            tap.settimeout(DEADLINE)
            super().emit(*packets)
            awaited = set(packets)
            try:
                while awaited:
                    frame = tap.recv(1 << 17)
                    awaited = {packet for packet in awaited if not frame.startswith(packet)}
            except TimeoutError:
                raise SuiteError("a forged packet never left the guest") from None
        return ""
