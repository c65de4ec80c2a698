"""Measures a sandbox's gateway beside HAProxy doing the same work."""

import argparse
import contextlib
import dataclasses
import os
import random
import re
import statistics
import time
from pathlib import Path

from common import (
    LOOPBACK,
    MIB,
    Row,
    at_least,
    fail,
    in_turns,
    output_of,
    parser_for,
    print_machine,
    print_table,
    progress,
    ratios,
    running,
    verdict,
)
from origin import HOST, PORT, Origin
from server import Server
from traffic import Route

HAPROXY_PORTS = {"terminated": 8443, "passthrough": 9443}
BULK_MIB = 128
LEAST_RATIO = 0.9
MOST_IDLE_MIB = 2

HAPROXY = """
global
  nbthread 1
  maxconn 512
defaults
  timeout connect 10s
  timeout client 60s
  timeout server 60s

frontend terminated
  mode http
  bind {address}:{terminated} ssl crt {folder}/site.pem alpn h2,http/1.1
  http-request deny unless {{ ssl_fc_sni -i {host} }} {{ req.hdr(host),field(1,:) -i {host} }}
  use_backend http2 if {{ ssl_fc_alpn -m str h2 }}
  default_backend http1
backend http1
  mode http
  server origin {address}:{port} {verified} alpn http/1.1
backend http2
  mode http
  server origin {address}:{port} {verified} alpn h2

listen passthrough
  mode tcp
  bind {address}:{passthrough}
  option splice-request
  option splice-response
  tcp-request inspect-delay 10s
  tcp-request content accept if {{ req.ssl_sni -i {host} }}
  tcp-request content reject if {{ req.ssl_hello_type 1 }}
  server origin {address}:{port}
"""


@dataclasses.dataclass(frozen=True)
class Load:
    name: str
    file: str
    requests: int  # In one run, at scale 1.
    flags: tuple[str, ...]  # For h2load.
    has_target: bool = True

    @property
    def is_bulk(self) -> bool:
        return self.file == "bulk"


LOADS = (
    Load("bulk download", "bulk", 8, ("--h1", "-c1")),
    Load("requests", "small", 50_000, ("--h1", "-c32")),
    Load("bulk download, HTTP/2", "bulk", 8, ("-c1",), has_target=False),
    Load("requests, HTTP/2", "small", 50_000, ("-c4", "-m8"), has_target=False),
    Load("a connection for each request", "small", 500, ("--h1", "-c8", "-Hconnection: close"), False),
)


@dataclasses.dataclass(frozen=True)
class Sample:
    """In GiB for a bulk load, and otherwise in requests."""

    per_second: float
    cpu_seconds_each: float


def run(origin: Origin, load: Load, route: Route, scale: float) -> Sample:
    requests = max(1 if load.is_bulk else 100, round(load.requests * scale))
    seconds, used = route.get(origin.folder / load.file, requests, *load.flags)
    amount = requests * BULK_MIB / 1024 if load.is_bulk else requests
    return Sample(amount / seconds, used / amount)


def compare(origin: Origin, load: Load, routes: list[Route], runs: int, scale: float) -> list[list[Sample]]:
    """The samples of each route, after a turn to warm up."""
    samples: list[list[Sample]] = [[] for _ in routes]
    for route in routes:
        run(origin, load, route, scale / 10)
    for side in in_turns(len(routes), runs):
        samples[side].append(run(origin, load, routes[side], scale))
    return samples


def speed_row(load: Load, mode: str, samples: list[list[Sample]]) -> Row:
    def speed(of: list[Sample]) -> str:
        median = statistics.median(sample.per_second for sample in of)
        return f"{median * 1024:,.0f} MiB/s" if load.is_bulk else f"{median:,.0f}/s"

    def cpu(of: list[Sample]) -> str:
        median = statistics.median(sample.cpu_seconds_each for sample in of)
        return f"{median * 1e3:,.0f} ms/GiB" if load.is_bulk else f"{median * 1e6:,.1f} µs"

    gateway, haproxy, direct = samples
    turns = ratios(*([sample.per_second for sample in side] for side in (gateway, haproxy)))
    ratio = statistics.median(turns)
    return [
        f"{load.name}, {mode}",
        *(speed(gateway), speed(haproxy), speed(direct)),
        f"{ratio:.2f}x ({min(turns):.2f} to {max(turns):.2f})",
        verdict(ratio >= LEAST_RATIO, f"{LEAST_RATIO}x") if load.has_target else "",
        *(cpu(gateway), cpu(haproxy)),
    ]


def memory_row(name: str, route: Route) -> Row:
    text = Path(f"/proc/{route.proxies[0]}/smaps_rollup").read_text()
    mib = {field: int(kib) / 1024 for field, kib in re.findall(r"(\w+): +(\d+) kB", text)}
    figures = (mib["Anonymous"], mib["Private_Clean"] + mib["Private_Dirty"], mib["Rss"])
    met = mib["Anonymous"] <= MOST_IDLE_MIB
    return [name, *(f"{each:.2f} MiB" for each in figures), verdict(met, f"{MOST_IDLE_MIB} MiB")]


def report(origin: Origin, gateways: dict[str, Route], haproxy: int, options: argparse.Namespace) -> None:
    time.sleep(options.idle_seconds)
    memory = [memory_row("with a policy, before any traffic", gateways["terminated"])]
    speeds = []
    for load in LOADS:
        for mode, gateway in gateways.items():
            progress(f"{load.name}, {mode}")
            peer = Route(f"{LOOPBACK}:{HAPROXY_PORTS[mode]}", (haproxy,))
            routes = [gateway, peer, Route(f"{LOOPBACK}:{PORT}")]
            speeds.append(speed_row(load, mode, compare(origin, load, routes, options.runs, options.scale)))
    time.sleep(options.idle_seconds)
    memory += [memory_row(f"after the traffic, {mode}", gateway) for mode, gateway in gateways.items()]

    print_machine()
    print(f"Beside: HAProxy {output_of('haproxy', '-v').split()[2]}\n", flush=True)
    compared = ["Gateway", "HAProxy", "No proxy", "Gateway / HAProxy", "Target"]
    print_table(["Figure", *compared, "Gateway's CPU", "HAProxy's CPU"], speeds)
    print_table(["An idle gateway", "Its own", "With unshared pages of the program", "RSS", "Target"], memory)


def route_through_gateway(server: Server, mode: str) -> Route:
    policy = {
        "egress": {"default_action": "deny", "allow": [{"domain": HOST}]},
        "tls_interception": "on" if mode == "terminated" else "off",
    }
    with server.client() as client:
        return Route.through(client.create(network_policy=policy, auto_lifecycle={}))


def running_haproxy(folder: Path) -> contextlib.AbstractContextManager[int]:
    verified = f"ssl verify required ca-file {folder}/ca.pem sni str({HOST})"
    config = folder / "haproxy.conf"
    config.write_text(
        HAPROXY.format(
            folder=folder, host=HOST, address=LOOPBACK, port=PORT, verified=verified, **HAPROXY_PORTS
        )
    )
    return running(folder / "haproxy.log", HAPROXY_PORTS["passthrough"], "haproxy", "-f", config)


def main() -> None:
    parser = parser_for("egress", __doc__)
    parser.add_argument("--runs", type=at_least(1), default=7, help="samples of each figure")
    parser.add_argument(
        "--scale", type=at_least(0.0001, float), default=1, help="multiplies the length of a run"
    )
    parser.add_argument(
        "--idle-seconds", type=at_least(0, float), default=15, help="the wait before memory is read"
    )
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        fail("this needs two cores")
    origin = Origin(options.directory / "origin")
    (origin.folder / "bulk").write_bytes(random.randbytes(BULK_MIB * MIB))

    with Server(options) as server:
        server.start(*origin.server_flags)
        gateways = {mode: route_through_gateway(server, mode) for mode in HAPROXY_PORTS}

        # The origin and the clients inherit one core, and the proxies get another.
        os.sched_setaffinity(0, {cores[0]})
        with origin.serving(), running_haproxy(origin.folder) as haproxy:
            for proxy in (haproxy, *(gateway.proxies[0] for gateway in gateways.values())):
                os.sched_setaffinity(proxy, {cores[-1]})
            report(origin, gateways, haproxy, options)


if __name__ == "__main__":
    main()
