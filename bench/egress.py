"""Measures a sandbox's gateway beside HAProxy doing the same work. docs/performance.md gives the method."""

import argparse
import contextlib
import dataclasses
import json
import os
import random
import re
import socket
import statistics
import struct
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import LOOPBACK, cpu_seconds, output_of, print_machine, print_table, running, verdict, wait_until

MIB = 1 << 20
HOST = "origin.example.com"
ORIGIN_PORT = 443
HAPROXY_PORTS = {"terminated": 8443, "passthrough": 9443}
GATEWAY_ADDRESS = "203.0.113.1"  # In a sandbox's namespace, any address leads to its gateway.
CIPHER = "TLS_AES_128_GCM_SHA256"
BULK_MIB = 128
SMALL_BYTES = 1024
LEAST_RATIO = 0.9
MOST_IDLE_MIB = 2

NGINX = """
daemon off;
master_process off;
pid {folder}/nginx.pid;
events {{ worker_connections 1024; }}
http {{
  access_log off;
  keepalive_requests 100000000;
  open_file_cache max=8;
  output_buffers 2 256k;
  client_body_temp_path {folder}/unused;
  fastcgi_temp_path {folder}/unused;
  proxy_temp_path {folder}/unused;
  scgi_temp_path {folder}/unused;
  uwsgi_temp_path {folder}/unused;
  server {{
    listen {address}:{port} ssl http2;
    ssl_protocols TLSv1.3;
    ssl_conf_command Ciphersuites {cipher};
    ssl_certificate {folder}/site.pem;
    ssl_certificate_key {folder}/site.pem;
    root {folder};
  }}
}}
"""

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
    path: str
    requests: int  # In one run, at scale 1.
    flags: tuple[str, ...]  # For h2load.
    has_target: bool = True

    @property
    def is_bulk(self) -> bool:
        return self.path == "/bulk"


LOADS = (
    Load("bulk download", "/bulk", 8, ("--h1", "-c1")),
    Load("requests", "/small", 50_000, ("--h1", "-c32")),
    Load("bulk download, HTTP/2", "/bulk", 8, ("-c1",), has_target=False),
    Load("requests, HTTP/2", "/small", 50_000, ("-c4", "-m8"), has_target=False),
    Load("a connection for each request", "/small", 500, ("--h1", "-c8", "-Hconnection: close"), False),
)


@dataclasses.dataclass(frozen=True)
class Route:
    """A way from the client to the origin."""

    address: str
    namespace: Path = Path("/proc/self/ns/net")
    proxy: int | None = None  # Its process.


@dataclasses.dataclass(frozen=True)
class Sample:
    """In GiB for a bulk load, and otherwise in requests."""

    per_second: float
    cpu_seconds_each: float


def make_site(folder: Path) -> None:
    """ca.pem, site.pem with its key, and what the origin serves. The keys are of the gateway's kind."""
    new = ("openssl", "req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
    ca, ca_key, site = folder / "ca.pem", folder / "ca.key", folder / "site.pem"
    output_of(*new, "-subj", "/CN=Benchmark", "-keyout", ca_key, "-out", ca)
    extensions = ("-addext", f"subjectAltName=DNS:{HOST}", "-addext", "basicConstraints=CA:FALSE")
    site.write_text(
        output_of(*new, "-subj", f"/CN={HOST}", *extensions, "-CA", ca, "-CAkey", ca_key, "-keyout", "-")
    )
    (folder / "bulk").write_bytes(random.randbytes(BULK_MIB * MIB))
    (folder / "small").write_bytes(random.randbytes(SMALL_BYTES))


def answer_lookups(listener: socket.socket) -> None:
    """Every name is at LOOPBACK, and has no other record."""
    while True:
        query, peer = listener.recvfrom(4096)
        question = query[12 : query.index(0, 12) + 5]
        wants_a = question[-4:-2] == b"\0\1"
        record = struct.pack("!3HIH", 0xC00C, 1, 1, 300, 4) + socket.inet_aton(LOOPBACK) if wants_a else b""
        listener.sendto(query[:2] + struct.pack("!5H", 0x8180, 1, wants_a, 0, 0) + question + record, peer)


def start_resolver() -> str:
    listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    listener.bind((LOOPBACK, 0))
    threading.Thread(target=answer_lookups, args=(listener,), daemon=True).start()
    return f"{LOOPBACK}:{listener.getsockname()[1]}"


class Api:
    PORT = 7000

    def __init__(self, data_dir: Path) -> None:
        key = (data_dir / "api-key").read_text().strip()
        self.headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        url = f"http://{LOOPBACK}:{self.PORT}{path}"
        with self.opener.open(urllib.request.Request(url, data, self.headers, method=method)) as reply:
            return json.load(reply)

    def finish(self, accepted: Any) -> None:
        path = f"/v1/operations/{accepted['operation_id']}"
        ended = wait_until(lambda: (now := self.call("GET", path))["completed_at"] and now, "it completes")
        if ended["state"] != "succeeded":
            sys.exit(f"bench: {ended}")

    @contextlib.contextmanager
    def sandbox(self, mode: str) -> Iterator[Route]:
        """The route through a new sandbox's gateway."""
        policy = {
            "egress": {"default_action": "deny", "allow": [{"domain": HOST}]},
            "tls_interception": "on" if mode == "terminated" else "off",
        }
        body = {"template": "base", "network_policy": policy, "auto_lifecycle": {}}
        accepted = self.call("POST", "/v1/sandboxes", body)
        try:
            self.finish(accepted)
            processes = processes_of(accepted["sandbox_id"])
            gateway = processes.pop("airlock-gateway")
            (vmm,) = processes.values()
            yield Route(f"{GATEWAY_ADDRESS}:{ORIGIN_PORT}", Path(f"/proc/{vmm}/ns/net"), gateway)
        finally:
            self.finish(self.call("DELETE", f"/v1/sandboxes/{accepted['sandbox_id']}"))


def processes_of(sandbox_id: str) -> dict[str, int]:
    """By name."""
    found: dict[str, int] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"/airlock/{sandbox_id}." in (process / "cgroup").read_text():
                name = (process / "cmdline").read_text().partition("\0")[0]
                found |= {Path(name).name: int(process.name)} if name else {}
    return found


def run(load: Load, route: Route, scale: float) -> Sample:
    requests = max(1 if load.is_bulk else 100, round(load.requests * scale))
    size = requests * (BULK_MIB * MIB if load.is_bulk else SMALL_BYTES)
    client = ("h2load", f"-n{requests}", f"--tls13-ciphers={CIPHER}", f"--connect-to={route.address}")
    before = cpu_seconds(route.proxy)
    said = output_of(
        "nsenter", f"--net={route.namespace}", *client, *load.flags, f"https://{HOST}{load.path}"
    )
    used = cpu_seconds(route.proxy) - before

    # A proxy that refuses, or cuts a reply short, would look fast.
    finished = re.search(r"finished in ([\d.]+)(s|ms|us),", said)
    if not finished or f" {requests} 2xx" not in said or f"({size}) data" not in said:
        sys.exit(f"bench: not all of the {load.name} came through {route.address}:\n{said}")
    seconds = float(finished[1]) / {"s": 1, "ms": 1e3, "us": 1e6}[finished[2]]
    amount = size / (1024 * MIB) if load.is_bulk else requests
    return Sample(amount / seconds, used / amount)


def compare(load: Load, routes: list[Route], runs: int, scale: float) -> list[list[Sample]]:
    """The samples of each route. They take turns, in an order that rotates, after a turn to warm up."""
    samples: list[list[Sample]] = [[] for _ in routes]
    for route in routes:
        run(load, route, scale / 10)
    for turn in range(runs):
        for step in range(len(routes)):
            index = (turn + step) % len(routes)
            samples[index].append(run(load, routes[index], scale))
    return samples


def speed_row(load: Load, mode: str, samples: list[list[Sample]]) -> list[str]:
    def speed(of: list[Sample]) -> str:
        median = statistics.median(sample.per_second for sample in of)
        return f"{median * 1024:,.0f} MiB/s" if load.is_bulk else f"{median:,.0f}/s"

    def cpu(of: list[Sample]) -> str:
        median = statistics.median(sample.cpu_seconds_each for sample in of)
        return f"{median * 1e3:,.0f} ms/GiB" if load.is_bulk else f"{median * 1e6:,.1f} µs"

    gateway, haproxy, direct = samples
    ratios = [ours.per_second / theirs.per_second for ours, theirs in zip(gateway, haproxy, strict=True)]
    ratio = statistics.median(ratios)
    return [
        f"{load.name}, {mode}",
        *(speed(gateway), speed(haproxy), speed(direct)),
        f"{ratio:.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
        verdict(ratio >= LEAST_RATIO, f"{LEAST_RATIO}x") if load.has_target else "",
        *(cpu(gateway), cpu(haproxy)),
    ]


def memory_row(name: str, route: Route) -> list[str]:
    text = Path(f"/proc/{route.proxy}/smaps_rollup").read_text()
    mib = {field: int(kib) / 1024 for field, kib in re.findall(r"(\w+): +(\d+) kB", text)}
    figures = (mib["Anonymous"], mib["Private_Clean"] + mib["Private_Dirty"], mib["Rss"])
    met = mib["Anonymous"] <= MOST_IDLE_MIB
    return [name, *(f"{each:.2f} MiB" for each in figures), verdict(met, f"{MOST_IDLE_MIB} MiB")]


def report(gateways: dict[str, Route], haproxy: int, options: argparse.Namespace) -> None:
    time.sleep(options.idle_seconds)
    memory = [memory_row("with a policy, before any traffic", gateways["terminated"])]
    speeds = []
    for load in LOADS:
        for mode, gateway in gateways.items():
            print(f"{load.name}, {mode}...", file=sys.stderr)
            peer = Route(f"{LOOPBACK}:{HAPROXY_PORTS[mode]}", proxy=haproxy)
            routes = [gateway, peer, Route(f"{LOOPBACK}:{ORIGIN_PORT}")]
            speeds.append(speed_row(load, mode, compare(load, routes, options.runs, options.scale)))
    time.sleep(options.idle_seconds)
    memory += [memory_row(f"after the traffic, {mode}", gateway) for mode, gateway in gateways.items()]

    print_machine()
    print(f"Beside: HAProxy {output_of('haproxy', '-v').split()[2]}\n", flush=True)
    compared = ["Gateway", "HAProxy", "No proxy", "Gateway / HAProxy", "Target"]
    print_table(["Figure", *compared, "Gateway's CPU", "HAProxy's CPU"], speeds)
    print_table(["An idle gateway", "Its own", "With unshared pages of the program", "RSS", "Target"], memory)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench --figures egress",
        description="Measures a sandbox's gateway beside HAProxy.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--airlock", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--directory", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--figures", choices=["egress"], help=argparse.SUPPRESS)
    parser.add_argument("--runs", type=int, default=7, help="samples of each figure")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the length of a run")
    parser.add_argument("--idle-seconds", type=float, default=15, help="the wait before memory is read")
    options = parser.parse_args()
    if options.runs < 1 or options.scale <= 0 or options.idle_seconds < 0:
        parser.error("--runs and --scale must be above 0, and --idle-seconds not below it")
    return options


def main() -> None:
    options = parse_options()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("bench: this needs two cores")
    folder, data_dir = options.directory / "egress", options.directory / "server"
    folder.mkdir()
    make_site(folder)
    verified = f"ssl verify required ca-file {folder}/ca.pem sni str({HOST})"
    settings = {"folder": folder, "host": HOST, "address": LOOPBACK, "port": ORIGIN_PORT}
    (folder / "nginx.conf").write_text(NGINX.format(**settings, cipher=CIPHER))
    (folder / "haproxy.conf").write_text(HAPROXY.format(**settings, **HAPROXY_PORTS, verified=verified))

    with contextlib.ExitStack() as stack:

        def start(name: str, port: int, *command: str | Path) -> int:
            return stack.enter_context(running(folder / f"{name}.log", port, *command))

        serve = (options.airlock, "serve", "--data-dir", data_dir, "--listen", f"{LOOPBACK}:{Api.PORT}")
        egress = ("--resolver", start_resolver(), "--upstream-ca", folder / "ca.pem", "--reachable", LOOPBACK)
        start("airlock", Api.PORT, *serve, "--vmm", "qemu", "--pool", "0", *egress)
        wait_until(lambda: "serving on" in (folder / "airlock.log").read_text(), "the server starts")
        gateways = {mode: stack.enter_context(Api(data_dir).sandbox(mode)) for mode in HAPROXY_PORTS}

        # The origin and the clients inherit one core, and the proxies get another.
        os.sched_setaffinity(0, {cores[0]})
        start("nginx", ORIGIN_PORT, "nginx", "-e", "stderr", "-c", folder / "nginx.conf")
        haproxy = start("haproxy", HAPROXY_PORTS["passthrough"], "haproxy", "-f", folder / "haproxy.conf")
        for proxy in (haproxy, *(gateway.proxy for gateway in gateways.values() if gateway.proxy)):
            os.sched_setaffinity(proxy, {cores[-1]})
        report(gateways, haproxy, options)


if __name__ == "__main__":
    main()
