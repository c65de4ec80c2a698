"""The results, for people and for scripts."""

import dataclasses
import json

from .trial import Case, Finding


@dataclasses.dataclass(frozen=True)
class Result:
    case: Case
    findings: list[Finding]
    error: str | None  # Why it could not be run.
    seconds: float

    @property
    def guard(self) -> str:
        return "unknown" if self.error else "broken" if any(f.breach for f in self.findings) else "held"

    @property
    def control(self) -> str:
        failed = any(finding.control_failure for finding in self.findings)
        return "unknown" if self.error else "failed" if failed else "succeeded"

    @property
    def passed(self) -> bool:
        return (self.guard, self.control) == ("held", "succeeded")


def _row(case: str, routes: object, guard: str, control: str) -> None:
    print(f"{case:<20} {routes:>6}  {guard:<7}  {control}", flush=True)


def _printable(text: str) -> str:
    """Much of it comes from a guest."""
    return "".join(c if c.isprintable() else " " for c in text)


def print_heading(commit: str, isolation: str) -> None:
    print(f"commit     {commit}\nisolation  {isolation}\n")
    _row("CASE", "PROBES", "GUARD", "CONTROL")


def print_result(result: Result) -> None:
    _row(result.case.name, len(result.findings), result.guard, f"{result.control} ({result.case.control})")
    problems = [f"could not run: {result.error}"] if result.error else []
    for finding in result.findings:
        if finding.breach:
            problems.append(f"guard, {finding.route}: {finding.breach}")
        if finding.control_failure:
            problems.append(f"control, {finding.route}: {finding.control_failure}")
    for problem in problems:
        print(f"    {_printable(problem)}", flush=True)


def print_summary(results: list[Result], seconds: float) -> None:
    passed = sum(result.passed for result in results)
    print(f"\n{passed} of {len(results)} cases passed, in {seconds:.0f} s")


def print_json(commit: str, isolation: str, results: list[Result], seconds: float) -> None:
    cases = [
        {
            "name": result.case.name,
            "promise": result.case.promise,
            "guard": result.guard,
            "control": result.control,
            "control_by": result.case.control,
            "probes": [dataclasses.asdict(finding) for finding in result.findings],
            "error": result.error,
            "seconds": round(result.seconds, 1),
        }
        for result in results
    ]
    passed = all(result.passed for result in results)
    whole = {"commit": commit, "isolation": isolation, "passed": passed, "seconds": round(seconds, 1)}
    print(json.dumps({**whole, "cases": cases}))
