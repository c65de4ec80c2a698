"""The command line, and the report. scripts/soak starts this in namespaces of its own."""

import argparse
import math
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from containment.world import Exchange, World

from .host import Host
from .ledger import Ledger, Violation
from .owner import SITE
from .run import Run
from .sandbox import digest_of


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/soak", usage=argparse.SUPPRESS)
    parser.add_argument("--airlock", type=Path, required=True)
    parser.add_argument("--prepared", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--vmm", default="auto")
    parser.add_argument("--sanitizer")
    arguments = parser.parse_args()
    if not 0 < arguments.minutes < math.inf:
        parser.error("--minutes takes a positive number")
    return arguments


def echo_credential(exchange: Exchange) -> None:
    """As a digest, since the gateway would mask the secret itself."""
    exchange.reply(digest_of(exchange.request.headers.get("Authorization", "").encode()).encode())


def report(ledger: Ledger) -> None:
    read = sum(write.was_read for write in ledger.writes)
    at_risk = sum(write.was_at_risk and not write.was_read for write in ledger.writes)
    if not ledger.violations and read + at_risk < len(ledger.writes):
        ledger.violate(f"{len(ledger.writes) - read - at_risk} writes were never checked")
    counts = {
        "writes acknowledged": len(ledger.writes),
        "writes read back": read,
        "writes not yet synced or read when a fault struck": at_risk,
    }
    print("\n| What | Count |\n|---|---|")
    for what, number in sorted({**ledger.counts, **counts}.items()):
        print(f"| {what} | {number} |")


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="airlock-soak-", dir="/var/tmp"))
    ledger = Ledger(folder / "clients.log")
    rounds = 2 * min(4, math.ceil(arguments.minutes / 5))
    print(f"Seed {arguments.seed}, {arguments.minutes:g} minutes of work; the logs are in {folder}\n")
    with World() as world:
        world.origin(SITE, handler=echo_credential)
        flags = [*world.server_flags, "--vmm", arguments.vmm]
        host = Host(arguments.airlock, arguments.prepared, folder, flags)
        try:
            host.start()
            run = Run(host, ledger, arguments.seed, judges_memory=not arguments.sanitizer)
            run.play(rounds, arguments.minutes * 60 / rounds)
        except Violation as violation:
            ledger.violate(str(violation))
        except KeyboardInterrupt:
            ledger.violate("the run was interrupted")
        finally:
            violations = list(ledger.violations)  # Clients that are still at work will miss the server.
            host.close()
    ledger.violations = violations
    report(ledger)
    if ledger.violations:
        print("\nFAILED", *ledger.violations, f"The logs and the data are kept in {folder}", sep="\n")
        return 1
    shutil.rmtree(folder)
    print("\nNothing was lost, and nothing leaked.")
    return 0


sys.exit(main())
