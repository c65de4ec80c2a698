"""Tries several fixes at once, each in a fork of one prepared sandbox.

pip install e2b && eval "$(airlock env)" && python3 try_fixes.py
"""

from concurrent.futures import ThreadPoolExecutor

from e2b import CommandExitException, Sandbox

TEST = "python3 -c 'from stats import median; assert (median([3, 1, 2]), median([1, 2])) == (2, 1.5)'"
FIXES = {
    "sort first": "def median(values): return sorted(values)[len(values) // 2]",
    "take the mean": "def median(values): return sum(values) / 3",
    "use the library": "from statistics import median",
}


def attempt(fork: Sandbox | Exception, fix: str) -> str:
    if isinstance(fork, Exception):
        return f"no fork: {fork}"
    with fork:
        fork.files.write("stats.py", fix)
        try:
            fork.commands.run(TEST)
        except CommandExitException:
            return "fails"
        return "passes"


with Sandbox.create() as sandbox, ThreadPoolExecutor() as threads:
    # The slow part, such as a clone and an install, happens once. Forks get its files, memory and processes.
    sandbox.files.write("stats.py", "def median(values): return values[len(values) // 2]")
    forks = sandbox.fork(count=len(FIXES), timeout=300)  # By default they would last only 15 seconds.
    verdicts = threads.map(attempt, forks, FIXES.values())
    for name, verdict in zip(FIXES, verdicts, strict=True):
        print(f"{name}: {verdict}")
