"""Sees from the hosts when each guest really runs, whatever the servers say.

A VMM's process proves nothing, as its guest may be paused or frozen. So each guest sends a datagram to its
own gateway five times a second, and the count of its tap shows whether it has.
"""

import contextlib
import threading
import time

from history import Run

PULSE = "exec 3<> <(:); while :; do echo >/dev/udp/198.18.0.1/9; read -t 0.2 -u 3; done"
START_PULSE = ["sh", "-c", 'bash -c "$0" >/dev/null 2>&1 &', PULSE]


class Watcher:
    def __init__(self, cluster):
        self._cluster = cluster
        self._runs = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    @property
    def runs(self):
        assert self._thread.is_alive() or self._stop.is_set()
        return list(self._runs.values())

    def _watch(self):
        counts = {}
        while not self._stop.wait(0.1):
            for vm in self._cluster.vms():
                with contextlib.suppress(OSError):  # It has just ended.
                    before, packets, after = time.monotonic(), vm.packets, time.monotonic()
                    earlier, then = counts.get(vm, (packets, None))
                    counts[vm] = packets, before
                    if packets > earlier:
                        first = self._runs[vm].first if vm in self._runs else after
                        self._runs[vm] = Run(vm.sandbox_id, f"{vm.pid} on {vm.node}", first, then)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        assert self._thread.is_alive()
        self._stop.set()
        self._thread.join()


def is_beating(vm, seconds=2):
    before = vm.packets
    time.sleep(seconds)
    return vm.packets > before
