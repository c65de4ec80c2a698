"""Requests to the origin, by h2load. For a gateway it runs in the sandbox's network namespace."""

import dataclasses
import re
from pathlib import Path
from typing import Self

from common import cpu_seconds, fail, output_of
from origin import CIPHER, HOST, PORT
from server import Jail

GATEWAY_ADDRESS = "203.0.113.1"  # In a sandbox's namespace, any address leads to its gateway.


@dataclasses.dataclass(frozen=True)
class Route:
    """A way from the client to the origin."""

    address: str
    proxies: tuple[int, ...] = ()  # The process on the way, if there is one.
    namespace: Path = Path("/proc/self/ns/net")

    @classmethod
    def through(cls, sandbox: str) -> Self:
        jail = Jail.of(sandbox)
        return cls(f"{GATEWAY_ADDRESS}:{PORT}", (jail.gateway,), Path(f"/proc/{jail.vmm}/ns/net"))

    def get(self, file: Path, requests: int, *flags: str) -> tuple[float, float]:
        """Of one of the origin's files. Gives the seconds of them all, and the proxy's CPU time."""
        client = ("h2load", f"-n{requests}", f"--tls13-ciphers={CIPHER}", f"--connect-to={self.address}")
        before = cpu_seconds(*self.proxies)
        said = output_of("nsenter", f"--net={self.namespace}", *client, *flags, f"https://{HOST}/{file.name}")
        used = cpu_seconds(*self.proxies) - before

        # A proxy that refuses, or cuts a reply short, would look fast.
        finished = re.search(r"finished in ([\d.]+)(s|ms|us),", said)
        size = requests * file.stat().st_size
        if not finished or f" {requests} 2xx" not in said or f"({size}) data" not in said:
            fail(f"not all of /{file.name} came through {self.address}:\n{said}")
        return float(finished[1]) / {"s": 1, "ms": 1e3, "us": 1e6}[finished[2]], used
