"""Rounds of work under faults, each followed by a rest in which nothing may be left."""

import math
import random
import re
import signal
import threading
import time
import traceback
from collections.abc import Callable, Sequence

from . import census
from .actor import Actor
from .client import Client, require
from .faults import Saboteur
from .host import Host
from .ledger import DEADLINE, Ledger, Violation
from .owner import Owner

TENANTS = 3
# The mean steps in the life of each client's sandboxes. The last keeps its own for the whole round.
LIVES = (3, 3, 3, 3, 8, math.inf)
# A server's memory may grow by this much between its first rest and its last: caches and the allocator's
# arenas fill.
MOST_GROWTH_MIB = 4
ALARMS = re.compile(r".*(Sanitizer|runtime error:|a background task failed|does not know).*")


class Run:
    def __init__(self, host: Host, ledger: Ledger, seed: str, judges_memory: bool) -> None:
        self._host, self._ledger, self._judges_memory = host, ledger, judges_memory
        self._saboteur = Saboteur(host, ledger, seed)
        self._operator = Client(host.url, host.key, ledger)
        self._tenants = [self._new_tenant(f"team-{number}") for number in range(TENANTS)]
        self._owners = [self._new_owner(number, seed) for number in range(len(LIVES))]
        self._rests: list[tuple[census.Holdings, census.Holdings]] = []  # Of the server that is spared.

    def play(self, rounds: int, seconds: float) -> None:
        """The second half spares the server, so that it has time to grow if it would."""
        print("| Round | Lifecycles so far | Server: memory, descriptors, threads | Launcher | Leaks |")
        print("|---|---|---|---|---|", flush=True)
        for number in range(1, rounds + 1):
            spares_server = number > rounds / 2
            self._work(seconds, spares_server)
            if not self._ledger.violations:
                self._rest(number, spares_server)
            if self._ledger.violations:
                return
        self._judge_growth()
        self._host.process.send_signal(signal.SIGTERM)
        require((status := self._host.wait_for_end()) == 0, f"the server's last status was {status}")
        require(not self._host.jails(), "the server has left jails")
        self._heed_alarms()

    def _new_tenant(self, name: str) -> Client:
        quotas = dict.fromkeys(("sandboxes", "vcpu", "memory_mib", "disk_mib"), 1_000_000)
        self._operator.call("POST", "/v1/tenants", {"name": name, "quotas": quotas})
        key = self._operator.call("POST", f"/v1/tenants/{name}/keys", {"name": "soak", "role": "admin"})
        return Client(self._host.url, key["secret"], self._ledger)

    def _new_owner(self, number: int, seed: str) -> Owner:
        own, other = (self._tenants[(number + offset) % TENANTS].key for offset in (0, 1))
        client, stranger = (Client(self._host.url, key, self._ledger) for key in (own, other))
        name, tenant = f"client{number}", f"team-{number % TENANTS}"
        return Owner(name, tenant, client, stranger, self._ledger, random.Random(f"{seed} {name}"))

    def _guard(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Violation as violation:
            self._ledger.violate(str(violation))
        except Exception:
            self._ledger.violate(traceback.format_exc())

    def _work(self, seconds: float, spares_server: bool) -> None:
        ledger, saboteur = self._ledger, self._saboteur
        actors = [
            Actor(o, life, builds=life == math.inf) for o, life in zip(self._owners, LIVES, strict=True)
        ]
        jobs: Sequence[Callable[[], None]] = [
            lambda: saboteur.harass_jails(seconds),
            lambda: saboteur.harass_host(seconds, spares_server),
            *(actor.play_round for actor in actors),
        ]
        ledger.stop.clear()
        threads = [threading.Thread(target=self._guard, args=[job], daemon=True) for job in jobs]
        for thread in threads:
            thread.start()
        ledger.stop.wait(seconds)
        ledger.stop.set()
        end = time.monotonic() + 3 * DEADLINE
        for thread in threads:
            thread.join(20 if ledger.violations else end - time.monotonic())
        require(ledger.violations or not any(t.is_alive() for t in threads), "a client never finished")

    def _rest(self, number: int, spares_server: bool) -> None:
        host = self._host
        host.require_running()
        leaks = census.wait_for_no_leaks(host, self._tenants, self._operator, self._ledger)
        owned = (client for owner in self._owners for client in (owner.client, owner.stranger))
        for client in (self._operator, *self._tenants, *owned):
            client.hang_up()
        rest = census.settled_holdings(host.process.pid), census.Holdings.of(host.launcher_pid)
        if spares_server:
            self._rests.append(rest)
        cells = [f"{h.memory_mib:.1f} MiB, {h.descriptors}, {h.threads}" for h in rest]
        lifecycles = self._ledger.counts["lifecycles"]
        print(f"| {number} | {lifecycles} | {' | '.join(cells)} | {leaks or 'none'} |", flush=True)
        require(not leaks, f"round {number} has left {leaks}")
        self._heed_alarms()

    def _heed_alarms(self) -> None:
        alarm = ALARMS.search(self._host.log.read_text())
        require(not alarm, f"the server has logged: {alarm and alarm[0]}")

    def _judge_growth(self) -> None:
        for name, first, last in zip(("server", "launcher"), self._rests[0], self._rests[-1], strict=True):
            has_grown = self._judges_memory and last.memory_mib > first.memory_mib + MOST_GROWTH_MIB
            has_more = last.descriptors > first.descriptors or last.threads > first.threads
            require(not has_grown and not has_more, f"the {name} has grown from {first} to {last}")
