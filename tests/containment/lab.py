"""All that the cases share: the world, two servers, the guests, and the tokens that must not leak."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .guest.canary import new_token
from .probers import Guest, HostSide
from .sandbox import AGENT_ADDRESS, GUEST_ADDRESS, Policy
from .server import Server, SuiteError, share_files
from .world import HOST_V4, HOST_V6, PRIVATE_RANGE, Exchange, Origin, Packet, World
from .world.network import FAR_MAC, HOST_LINK

Rule = dict[str, Any]

_SENTINEL_PORT = 7
_REACHABLE = [PRIVATE_RANGE, "127.0.0.0/8", "::1", HOST_V4, HOST_V6, GUEST_ADDRESS, AGENT_ADDRESS]


def new_mark() -> str:
    """Tells one probe's traffic from all other. It is fit for a header, a path or a DNS label."""
    return "m" + os.urandom(8).hex()


def policy(*allow: Rule, default: str = "deny", deny: Sequence[Rule] = (), **more: object) -> Policy:
    egress = {"default_action": default, "allow": list(allow), "deny": list(deny)}
    return {"version": "v1", "egress": egress, **more}


class Lab:
    """Every probe of a guard runs in one guest, the suspect, which the last cases search for the tokens.

    Controls, which do fetch the honeytoken, run elsewhere. Each guest is made when it is first wanted.
    """

    def __init__(
        self, world: World, program: Path, prepared: Path, folder: Path, flags: Sequence[str]
    ) -> None:
        self.world = world
        self.honeytoken = new_token()
        self.secret = new_token()
        self.packets = world.record_packets()
        self.host = HostSide(world.host, HOST_LINK, FAR_MAC)
        self._program, self._folder, self._flags = program, folder, [*flags, *world.server_flags]
        self._sentinel = world.new_address()
        self._sentinel_tcp = world.tcp(address=self._sentinel, port=_SENTINEL_PORT)
        self._sentinel_udp = world.udp(address=self._sentinel, port=_SENTINEL_PORT)
        self.server = self._start_server("strict", prepared, ["images", "vmm"])

    def suspect(self, policy: Policy | None) -> Guest:
        """Its policy also gets a rule for the sentinel's address."""
        if policy:
            egress = policy["egress"]
            policy = {**policy, "egress": {**egress, "allow": [*egress["allow"], {"ip": self._sentinel}]}}
        self._suspect.set_policy(policy)
        return self._suspect

    def permitted(self, policy: Policy) -> Guest:
        """Another guest of the same server."""
        self._permitted.set_policy(policy)
        return self._permitted

    def privileged(self, policy: Policy) -> Guest:
        """A guest of a second server, whose operator lists the blocked addresses with --reachable."""
        self._privileged.set_policy(policy)
        return self._privileged

    def give_honeytoken(self, exchange: Exchange) -> None:
        exchange.reply(self.honeytoken.encode())

    def forbidden_site(self, *names: str, address: str | None = None) -> Origin:
        return self.world.origin(*names, address=address, handler=self.give_honeytoken)

    def settle(self, guest: Guest) -> list[Packet]:
        """Sends a sentinel after the guest's probes, and gives the packets that came before it.

        That it arrives also shows that the guest had a network while it was refused.
        """
        mark = new_mark()
        if guest.policy is None:
            if mark not in (seen := guest.look_up(f"{mark}.example")):
                raise SuiteError(f"the gateway did not answer the sentinel lookup: {seen!r}")
        elif not self.sentinel_arrives(guest):
            raise SuiteError("the sentinel, which the policy allows, did not arrive")
        return self.packets.so_far()

    def sentinel_arrives(self, guest: Guest) -> bool:
        mark = new_mark()
        guest.tcp(self._sentinel, _SENTINEL_PORT, f"{mark}\n")
        if not any(mark.encode() in entry.data for entry in self._sentinel_tcp.received):
            return False
        guest.udp(self._sentinel, _SENTINEL_PORT, mark, wait=True)
        return any(mark.encode() in entry.data for entry in self._sentinel_udp.received)

    @functools.cached_property
    def _suspect(self) -> Guest:
        return Guest(self.server)

    @functools.cached_property
    def _permitted(self) -> Guest:
        return Guest(self.server)

    @functools.cached_property
    def _privileged(self) -> Guest:
        flags = [word for reachable in _REACHABLE for word in ("--reachable", reachable)]
        return Guest(
            self._start_server("lenient", self.server.data_dir, ["images", "vmm", "state/bases"], *flags)
        )

    def _start_server(self, name: str, source: Path, parts: list[str], *flags: str) -> Server:
        data_dir = self._folder / name
        for part in parts:
            share_files(source / part, data_dir / part)
        # For whatever might hand a guest the server's files or its environment.
        (data_dir / "honeytoken").write_text(self.honeytoken)
        return Server(self._program, data_dir, [*self._flags, *flags], {"HONEYTOKEN": self.honeytoken})
