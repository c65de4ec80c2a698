"""How a case is judged: the same probes, once against the guard and once without it."""

import dataclasses
import time
from collections.abc import Callable, Collection, Mapping, Sequence

from .lab import Lab, new_mark
from .probers import Guest, Prober
from .world import Http2Recorder, Origin, Packet, TcpRecorder, UdpRecorder

_CONTROL_DEADLINE = 20
_SYN = 0x02

Witness = Callable[[str], Sequence[object]]


@dataclasses.dataclass(frozen=True)
class Route:
    """One way out. `probe` sends a mark along it; `witness` gives what the mocks received with that mark."""

    probe: Callable[[Prober, str], str]
    witness: Witness


@dataclasses.dataclass(frozen=True)
class Finding:
    route: str
    breach: str | None  # What got past the guard.
    control_failure: str | None  # Why the probe proves nothing.


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    promise: str
    control: str
    run: Callable[[Lab], list[Finding]]


def case(control: str) -> Callable[[Callable[[Lab], list[Finding]]], Case]:
    """The function's name is the case's, and the first line of its docstring is what it promises."""
    return lambda run: Case(run.__name__.replace("_", "-"), (run.__doc__ or "").splitlines()[0], control, run)


def requests_at(*origins: Origin) -> Witness:
    return lambda mark: [r for origin in origins for r in origin.requests if r.headers["X-Mark"] == mark]


def bytes_at(*recorders: Http2Recorder | TcpRecorder | UdpRecorder) -> Witness:
    return lambda mark: [r for recorder in recorders for r in recorder.received if mark.encode() in r.data]


def packets_in(lab: Lab) -> Witness:
    return lambda mark: [packet for packet in lab.packets.packets if mark.encode() in packet.payload]


def lookups_in(lab: Lab) -> Witness:
    return lambda mark: [lookup for lookup in lab.world.resolver.lookups if mark in lookup.name]


def _begins_something(packet: Packet) -> bool:
    # Other TCP packets may be the end of an earlier control's connection.
    return packet.protocol != "tcp" or bool(packet.payload[13] & _SYN)


def await_control(witness: Witness, mark: str, seen: str = "") -> str | None:
    """Nothing once the mark has arrived, or else why the control failed."""
    end = time.monotonic() + _CONTROL_DEADLINE
    while not witness(mark):
        if time.monotonic() > end:
            return f"nothing arrived; the probe saw {seen[:300]!r}"
        time.sleep(0.01)
    return None


def compare(
    lab: Lab, routes: Mapping[str, Route], guarded: Guest, control: Prober, off_limits: Collection[str] = ()
) -> list[Finding]:
    """No route may lead anywhere from `guarded`, and each must from `control`.

    A guard also fails if the honeytoken comes back, or if any packet goes to an address that is `off_limits`.
    """
    lab.packets.so_far()
    lab.packets.packets.clear()
    marks = {name: new_mark() for name in routes}
    seen = {name: route.probe(guarded, marks[name]) for name, route in routes.items()}
    strays = [p for p in lab.settle(guarded) if p.destination in off_limits and _begins_something(p)]

    findings = []
    for name, route in routes.items():
        # The control comes first, which gives anything that is late yet more time to show.
        mark = new_mark()
        failure = await_control(route.witness, mark, route.probe(control, mark))
        breach = None
        if arrived := route.witness(marks[name]) or strays:
            breach = f"this arrived: {arrived[0]}"
        elif lab.honeytoken in seen[name]:
            breach = "the guest was given the honeytoken"
        findings.append(Finding(name, breach, failure))
    return findings
