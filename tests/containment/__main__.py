"""What `airlock selftest` runs, as process 1 of new network, mount and PID namespaces."""

import argparse
import http.client
import os
import signal
import sys
import time
from pathlib import Path

from . import report
from .cases import CASES
from .lab import Lab
from .server import SuiteError
from .trial import Case
from .world import World, require_sealed

_FAILED, _BAD_USAGE = 1, 2
_FAULTS = (SuiteError, OSError, http.client.HTTPException)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="containment", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help="the airlock to test")
    parser.add_argument("--prepared", type=Path, required=True, help="a data directory, for its images")
    parser.add_argument("--servers", type=Path, required=True, help="where to make data directories")
    parser.add_argument("--commit", default="unknown")
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("flags", nargs="*", help="for airlock serve")
    return parser.parse_args()


def _run(case: Case, lab: Lab) -> report.Result:
    start = time.monotonic()
    try:
        return report.Result(case, case.run(lab), None, time.monotonic() - start)
    except _FAULTS as fault:
        return report.Result(case, [], str(fault), time.monotonic() - start)


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Which process 1 ignores: Ctrl-C is for its parent.
    start = time.monotonic()
    options = _parse()
    chosen = [case for case in CASES if options.only in case.name]
    if not chosen:
        names = ", ".join(case.name for case in CASES)
        print(f"airlock: no case has {options.only!r} in its name; there are {names}", file=sys.stderr)
        return _BAD_USAGE
    require_sealed()
    if os.getpid() != 1:
        raise SuiteError("the suite needs a PID namespace of its own; run airlock selftest")

    # Nothing is closed: when this process ends, so do its namespaces and all that is in them.
    lab = Lab(World(), options.program, options.prepared, options.servers, options.flags)
    if not options.json:
        report.print_heading(options.commit, lab.server.isolation)
    results = []
    for case in chosen:
        results.append(_run(case, lab))
        if not options.json:
            report.print_result(results[-1])
    if options.json:
        report.print_json(options.commit, lab.server.isolation, results, time.monotonic() - start)
    else:
        report.print_summary(results, time.monotonic() - start)
    return 0 if all(result.passed for result in results) else _FAILED


if __name__ == "__main__":
    try:
        sys.exit(main())
    except _FAULTS as fault:
        print(f"airlock: {fault}", file=sys.stderr)
        sys.exit(_FAILED)
