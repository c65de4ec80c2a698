"""Measures builds, large templates and the code interpreter, through the CLI and E2B's SDKs.

A rebuild is the whole of `airlock template build`. The other times include the SDK's own. Two figures that
are compared take turns, and their ratio is the median of the turns' ratios. A first execution shares the
machine with the pool's refill, as it does in use. The interpreter's wheels come from a mock.
"""

import argparse
import contextlib
import dataclasses
import os
import random
import shlex
import statistics
import sys
import time
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path

import e2b
import e2b_code_interpreter  # type: ignore[import-untyped]
from common import DEADLINE, LOOPBACK, output_of, print_machine, print_table, running, verdict, wait_until
from containment.world import Exchange, World

PORT = 7000
INTERPRETER = "code-interpreter-v1"
POOL = 2
BUILD_DEADLINE = 3600
CONTEXT_FILES = 1000
CONTEXT_FILE_BYTES = 16 * 1024
LATER_RUNS = 5

APPLICATION = """
FROM template://base AS build
USER root
COPY src /src
RUN cat /src/* | sha256sum >/sum

FROM template://base
ARG VERSION=1
ENV VERSION=$VERSION
WORKDIR app
COPY --from=build /sum .
COPY src src
RUN test -s sum
CMD ["sleep", "infinity"]
"""

LARGE = """
FROM template://base
RUN head -c {mib}M /dev/urandom >data
"""

Row = list[str]


@dataclasses.dataclass(frozen=True)
class Server:
    airlock: Path
    data_dir: Path
    log: Path

    def cli(self, *arguments: str | Path) -> str:
        return output_of(self.airlock, *arguments, "--data-dir", self.data_dir, deadline=BUILD_DEADLINE)

    def pool_is_full(self) -> bool:
        text = self.log.read_text()
        return text.rfind(" is full") > text.rfind(" came from the pool")

    def pooled_creates(self) -> int:
        return self.log.read_text().count(" came from the pool")


@contextlib.contextmanager
def stopwatch(samples: list[float]) -> Iterator[None]:
    """Adds the block's milliseconds."""
    start = time.perf_counter()
    yield
    samples.append((time.perf_counter() - start) * 1000)


def spread(samples: list[float]) -> str:
    return f"{statistics.median(samples):,.1f} ms ({min(samples):,.0f} to {max(samples):,.0f})"


def compared(name: str, samples: list[float], other: str, others: list[float], most: float | None) -> Row:
    ratio = statistics.median(ours / theirs for ours, theirs in zip(samples, others, strict=True))
    target = f"{verdict(ratio <= most, f'{most}x')}, " if most else ""
    return [name, spread(samples), f"{spread(others)} {other}", f"{target}{ratio:.2f}x"]


def make_context(folder: Path, dockerfile: str, files: int = 0) -> Path:
    """The same in every run, so that a data directory that was kept has its steps."""
    (folder / "src").mkdir(parents=True)
    (folder / "Dockerfile").write_text(dockerfile)
    generator = random.Random(1)
    for number in range(files):
        (folder / f"src/{number}").write_bytes(generator.randbytes(CONTEXT_FILE_BYTES))
    return folder


def rebuilds(server: Server, context: Path, name: str, runs: int) -> Row:
    """The template is named as the context is."""
    print(f"Building {name}...", file=sys.stderr)
    release = server.cli("template", "build", context)
    samples: list[float] = []
    for _ in range(runs):
        with stopwatch(samples):
            again = server.cli("template", "build", context)
        if again != release:
            sys.exit(f"bench: a rebuild of {release} gave {again}")
    target = verdict(statistics.median(samples) <= 1000, "1 s")
    return [f"rebuild of {name}, with nothing changed", spread(samples), "", target]


def creates(server: Server, mib: int, runs: int) -> list[Row]:
    """The two templates take turns, in an order that alternates, after a turn to warm up."""
    print("Timing creates...", file=sys.stderr)
    with e2b.Sandbox.create("large") as sandbox:
        if int(sandbox.commands.run("stat -c %s data").stdout) != mib << 20:
            sys.exit("bench: the large template lacks its data")
    created: dict[str, list[float]] = {"large": [], "base": []}
    answered: dict[str, list[float]] = {"large": [], "base": []}
    for turn in range(runs + 1):
        for template in sorted(created, reverse=turn % 2 == 1):
            with contextlib.ExitStack() as stack, stopwatch(answered[template]):
                with stopwatch(created[template]):
                    sandbox = stack.enter_context(e2b.Sandbox.create(template))
                sandbox.commands.run("echo hi")
    if server.pooled_creates() != 0:
        sys.exit("bench: a create came from the pool")
    names = (f"create from a template with {mib:,} MiB, no pool", "the same, until a command has run")
    return [
        compared(name, samples["large"][1:], "from `base`", samples["base"][1:], 1.1)
        for name, samples in zip(names, (created, answered), strict=True)
    ]


def executions(server: Server, runs: int) -> list[Row]:
    print(f"Building {INTERPRETER}, and timing its executions...", file=sys.stderr)
    server.cli("setup", "--template", INTERPRETER)
    e2b_code_interpreter.Sandbox.create().kill()  # A pool is filled for those who use its template.
    first: dict[str, list[float]] = {"1+1": [], "import pandas": []}
    later: list[float] = []

    def run(sandbox: e2b_code_interpreter.Sandbox, code: str, samples: list[float]) -> None:
        with stopwatch(samples):
            execution = sandbox.run_code(code, timeout=DEADLINE)
        if execution.error or execution.text != ("2" if code == "1+1" else None):
            sys.exit(f"bench: {code} gave {execution}")

    for turn in range(runs):
        for code in sorted(first, reverse=turn % 2 == 1):
            wait_until(server.pool_is_full, "the pool is full")
            before = server.pooled_creates()
            with e2b_code_interpreter.Sandbox.create() as sandbox:
                run(sandbox, code, first[code])
                if server.pooled_creates() == before:
                    sys.exit("bench: a create missed the pool")
                if code == "1+1":
                    wait_until(server.pool_is_full, "the pool is full")  # A refill would slow these.
                    repeats: list[float] = []
                    for _ in range(LATER_RUNS):
                        run(sandbox, code, repeats)
                    later.append(statistics.median(repeats))
    return [
        compared(f"first `1+1` in a sandbox from a pool of {POOL}", first["1+1"], "later", later, 3),
        compared("`import pandas` in its place", first["import pandas"], "for `1+1`", first["1+1"], 2),
    ]


def serving(wheels: Path) -> Callable[[Exchange], None]:
    def handle(exchange: Exchange) -> None:
        name = Path(urllib.parse.unquote(exchange.request.target)).name
        exchange.reply((wheels / name).read_bytes())

    return handle


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench --figures templates",
        description="Measures builds, large templates and the code interpreter.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    for given_by_the_script in ("--airlock", "--directory", "--wheels"):
        parser.add_argument(given_by_the_script, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--figures", choices=["templates"], help=argparse.SUPPRESS)
    parser.add_argument("--runs", type=int, default=20, help="samples of each figure")
    parser.add_argument("--large-mib", type=int, default=2048, help="random data in the large template")
    parser.add_argument("--data-dir", type=Path, help="one to keep, so that the next run has its builds")
    options = parser.parse_args()
    if options.runs < 1 or options.large_mib < 1:
        parser.error("--runs and --large-mib must be above 0")
    return options


def main() -> None:
    options = parse_options()
    folder, prepared = options.directory, options.directory / "server"
    server = Server(options.airlock, options.data_dir or prepared, folder / "airlock.log")
    if not server.data_dir.exists():
        output_of("cp", "-a", prepared, server.data_dir)
    application = make_context(folder / "application", APPLICATION, CONTEXT_FILES)
    large = make_context(folder / "large", LARGE.format(mib=options.large_mib))

    with contextlib.ExitStack() as stack:
        world = stack.enter_context(World())
        world.origin("files.pythonhosted.org", handler=serving(options.wheels))
        serve = (server.airlock, "serve", "--data-dir", server.data_dir, "--listen", f"{LOOPBACK}:{PORT}")
        flags = ("--vmm", "qemu", "--verbose", "--pool", "0", "--pool", f"{INTERPRETER}={POOL}")
        stack.enter_context(running(server.log, PORT, *serve, *flags, *world.server_flags))
        wait_until(lambda: "serving on" in server.log.read_text(), "the server starts")
        exported = (word.split("=", 1) for word in shlex.split(server.cli("env")) if word != "export")
        os.environ.update(dict(exported))
        os.environ["no_proxy"] = "*"

        rows = [
            rebuilds(server, application, f"two stages that copy {CONTEXT_FILES:,} files", options.runs),
            rebuilds(server, large, f"{options.large_mib:,} MiB", options.runs),
            *creates(server, options.large_mib, options.runs),
            *executions(server, options.runs),
        ]
    print_machine()
    print(f"Each figure is the median of {options.runs}, with the lowest and the highest.\n")
    print_table(["Figure", "Measured", "Beside", "Target"], rows)


if __name__ == "__main__":
    main()
