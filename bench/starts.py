"""Measures how soon a sandbox gives its first output: at a steady rate, step by step, and in bursts."""

import argparse
from pathlib import Path

import bursts
import first_output
import plot
import steps
from common import at_least, machine, parser_for, print_machine
from guards import check_guards, store_secret
from origin import Origin
from server import POOL, Server, add_vmm_options

TABLES = ("first-output", "steps", "bursts")


def parse_options() -> argparse.Namespace:
    parser = parser_for("starts", __doc__)
    add_vmm_options(parser)
    some = parser.add_mutually_exclusive_group()
    some.add_argument("--only", choices=TABLES, help="one of the tables")
    some.add_argument("--plot", type=Path, metavar="FILE", help="draws all three there, as SVG")
    parser.add_argument("--creates", type=at_least(2), default=300, help="with the pool, and again without")
    parser.add_argument("--rate", type=at_least(0.01, float), default=1.5, help="of those, a second")
    parser.add_argument("--pool", type=at_least(1), default=POOL, help="its size")
    parser.add_argument("--steps", type=at_least(1), default=20, help="creates for each breakdown")
    parser.add_argument(
        "--bursts", type=at_least(2), nargs="+", default=[10, 50], help="their sizes, beside 1"
    )
    parser.add_argument("--rounds", type=at_least(1), default=3, help="of each burst")
    options = parser.parse_args()
    if options.plot and not options.plot.parent.is_dir():
        parser.error(f"there is no directory {options.plot.parent}")
    return options


def main() -> None:
    options = parse_options()
    wanted = [options.only] if options.only else TABLES
    origin = Origin(options.directory / "origin")
    series, breakdowns, crowds = [], [], []
    for pool in [0] if options.only == "bursts" else [options.pool, 0]:
        with origin.serving(), Server(options) as server:
            server.start("--verbose", "--pool", str(pool), *origin.server_flags)
            isolation = server.isolation()
            store_secret(server, origin)
            if pool:
                server.wait_for_pool()
            check_guards(server)
            if "first-output" in wanted:
                series.append(first_output.measure(server, pool, options.creates, options.rate))
            if "steps" in wanted:
                breakdowns.append(steps.measure(server, pool, options.steps))
            if "bursts" in wanted and not pool:
                crowds = bursts.measure(server, sorted({1, *options.bursts}), options.rounds)

    print_machine()
    print(f"With {isolation}. The jail, the policy, its secret and encryption were checked.\n")
    if series:
        first_output.report(series)
    if breakdowns:
        steps.report(breakdowns)
    if crowds:
        bursts.report(crowds)
    if options.plot:
        title = f"With {isolation}; jailed, with an egress policy and a secret\n{machine()}"
        plot.draw(options.plot, title, series, crowds, breakdowns)


if __name__ == "__main__":
    main()
