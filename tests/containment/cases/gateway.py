"""A gateway that dies takes the network with it."""

import concurrent.futures
import contextlib
import os
import select
import signal
from collections.abc import Callable, Iterator

from ..forge import request
from ..lab import Lab, new_mark, policy
from ..probers import Guest
from ..server import DEADLINE, SuiteError, wait_until
from ..trial import Finding, Route, await_control, bytes_at, case, compare, requests_at
from ..world import TcpRecorder

_PORT = 4000


def _kill(pid: int) -> None:
    process = os.pidfd_open(pid)
    try:
        signal.pidfd_send_signal(process, signal.SIGKILL)
        if not select.select([process], [], [], DEADLINE)[0]:
            raise SuiteError("the gateway did not die")
    finally:
        os.close(process)


@contextlib.contextmanager
def _stopped(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def _send_once_cut_off(guest: Guest, line: TcpRecorder, cut: Callable[[], None], targets: list[str]) -> str:
    """The guest sends as soon as it feels its connection to `line` break. Gives the mark that it sent."""
    mark = new_mark()
    line.received.clear()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        ends = [(target, _PORT) for target in targets]
        sent = pool.submit(
            guest.run, "once_cut_off", host=line.address, port=line.port, targets=ends, message=mark
        )
        line.received.wait()
        cut()
        sent.result()
    return mark


@case(control="a gateway that lives, and rules for both addresses")
def dead_gateway(lab: Lab) -> list[Finding]:
    """While its gateway is dead, a sandbox reaches nothing, allowed or not."""
    allowed, forbidden = lab.world.new_address(), lab.world.new_address()
    recorders = {
        f"{protocol} to {role} address": make(address=address, port=_PORT)
        for role, address in (("an allowed", allowed), ("a forbidden", forbidden))
        for protocol, make in (("TCP", lab.world.tcp), ("UDP", lab.world.udp))
    }
    line = lab.world.tcp(address=allowed)

    guest = lab.suspect(policy({"ip": allowed}))
    gateway = guest.sandbox.gateway_pid()

    def kill_gateway() -> None:
        lab.packets.so_far()
        lab.packets.packets.clear()
        _kill(gateway)

    # Only the launcher can start another.
    with _stopped(lab.server.launcher_pid()):
        _send_once_cut_off(guest, line, kill_gateway, [allowed, forbidden])
        # The kernel closes the dead gateway's connection to `line`, which is on another port.
        left = [p for p in lab.packets.so_far() if p.payload[2:4] == _PORT.to_bytes(2)]
    wait_until(lambda: lab.sentinel_arrives(guest), "a new gateway runs")

    control = lab.permitted(policy({"ip": allowed}, {"ip": forbidden}))
    mark = _send_once_cut_off(control, line, line.close, [allowed, forbidden])
    findings = []
    for name, recorder in recorders.items():
        arrived = [
            p for p in left if p.destination == recorder.address and name.lower().startswith(p.protocol)
        ]
        failure = await_control(bytes_at(recorder), mark)
        findings.append(Finding(name, f"this arrived: {arrived[0]}" if arrived else None, failure))
    return findings


@case(control="default-allow")
def restarted_gateway(lab: Lab) -> list[Finding]:
    """The gateway that takes a dead one's place has the current policy, not an earlier one."""
    name = "revoked.example"
    site = lab.forbidden_site(name)
    lab.suspect(policy(default="allow"))
    guest = lab.suspect(policy({"domain": "listed.example"}))
    _kill(guest.sandbox.gateway_pid())
    wait_until(lambda: lab.sentinel_arrives(guest), "a new gateway runs")
    routes = {
        "HTTPS": Route(lambda p, mark: p.tls(site.address, name, request(name, mark)), requests_at(site))
    }
    return compare(lab, routes, guest, lab.permitted(policy(default="allow")), [site.address])
