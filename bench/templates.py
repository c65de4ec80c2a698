"""Measures builds, large templates and the code interpreter, through the CLI and E2B's SDKs.

A rebuild is the whole of `airlock template build`. The other times include the SDK's own. Two figures that
are compared take turns, and their ratio is the median of the turns' ratios. A first execution shares the
machine with the pool's refill, as it does in use. The interpreter's wheels come from a mock.
"""

import contextlib
import os
import random
import shlex
import statistics
import urllib.parse
from collections.abc import Callable
from pathlib import Path

import e2b
import e2b_code_interpreter  # type: ignore[import-untyped]
from common import (
    DEADLINE,
    Row,
    Timings,
    at_least,
    fail,
    output_of,
    parser_for,
    print_machine,
    print_table,
    progress,
    ratios,
    verdict,
)
from containment.world import Exchange, World
from server import POOL, Server

INTERPRETER = "code-interpreter-v1"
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


def cli(server: Server, *arguments: str | Path) -> str:
    return output_of(server.airlock, *arguments, "--data-dir", server.data_dir, deadline=BUILD_DEADLINE)


def spread(samples: list[float]) -> str:
    return f"{statistics.median(samples):,.1f} ms ({min(samples):,.0f} to {max(samples):,.0f})"


def compared(name: str, samples: list[float], other: str, others: list[float], most: float) -> Row:
    ratio = statistics.median(ratios(samples, others))
    return [
        name,
        spread(samples),
        f"{spread(others)} {other}",
        f"{verdict(ratio <= most, f'{most}x')}, {ratio:.2f}x",
    ]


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
    progress(f"Building {name}")
    release = cli(server, "template", "build", context)
    timings = Timings()
    for _ in range(runs):
        with timings.one():
            again = cli(server, "template", "build", context)
        if again != release:
            fail(f"a rebuild of {release} gave {again}")
    target = verdict(timings.median <= 1000, "1 s")
    return [f"rebuild of {name}, with nothing changed", spread(timings.ms), "", target]


def creates(server: Server, mib: int, runs: int) -> list[Row]:
    """The two templates take turns, in an order that alternates, after a turn to warm up."""
    progress("Timing creates")
    with e2b.Sandbox.create("large") as sandbox:
        if int(sandbox.commands.run("stat -c %s data").stdout) != mib << 20:
            fail("the large template lacks its data")
    created = {"large": Timings(), "base": Timings()}
    answered = {"large": Timings(), "base": Timings()}
    for turn in range(runs + 1):
        for template in sorted(created, reverse=turn % 2 == 1):
            with contextlib.ExitStack() as stack, answered[template].one():
                with created[template].one():
                    sandbox = stack.enter_context(e2b.Sandbox.create(template))
                sandbox.commands.run("echo hi")
    if server.pooled_creates() != 0:
        fail("a create came from the pool")
    names = (f"create from a template with {mib:,} MiB, no pool", "the same, until a command has run")
    return [
        compared(name, samples["large"].ms[1:], "from `base`", samples["base"].ms[1:], 1.1)
        for name, samples in zip(names, (created, answered), strict=True)
    ]


def executions(server: Server, runs: int) -> list[Row]:
    progress(f"Building {INTERPRETER}, and timing its executions")
    cli(server, "setup", "--template", INTERPRETER)
    e2b_code_interpreter.Sandbox.create().kill()  # A pool is filled for those who use its template.
    first = {"1+1": Timings(), "import pandas": Timings()}
    later: list[float] = []

    def run(sandbox: e2b_code_interpreter.Sandbox, code: str, timings: Timings) -> None:
        with timings.one():
            execution = sandbox.run_code(code, timeout=DEADLINE)
        if execution.error or execution.text != ("2" if code == "1+1" else None):
            fail(f"{code} gave {execution}")

    for turn in range(runs):
        for code in sorted(first, reverse=turn % 2 == 1):
            server.wait_for_pool()
            before = server.pooled_creates()
            with e2b_code_interpreter.Sandbox.create() as sandbox:
                run(sandbox, code, first[code])
                if server.pooled_creates() == before:
                    fail("a create missed the pool")
                if code == "1+1":
                    server.wait_for_pool()  # A refill would slow these.
                    repeats = Timings()
                    for _ in range(LATER_RUNS):
                        run(sandbox, code, repeats)
                    later.append(repeats.median)
    return [
        compared(f"first `1+1` in a sandbox from a pool of {POOL}", first["1+1"].ms, "later", later, 3),
        compared("`import pandas` in its place", first["import pandas"].ms, "for `1+1`", first["1+1"].ms, 2),
    ]


def serving(wheels: Path) -> Callable[[Exchange], None]:
    def handle(exchange: Exchange) -> None:
        name = Path(urllib.parse.unquote(exchange.request.target)).name
        exchange.reply((wheels / name).read_bytes())

    return handle


def main() -> None:
    parser = parser_for("templates", __doc__)
    parser.add_argument("--runs", type=at_least(1), default=20, help="samples of each figure")
    parser.add_argument(
        "--large-mib", type=at_least(1), default=2048, help="random data in the large template"
    )
    parser.add_argument("--data-dir", type=Path, help="one to keep, so that the next run has its builds")
    options = parser.parse_args()
    folder, server = options.directory, Server(options)
    if options.data_dir:
        if not options.data_dir.exists():
            output_of("cp", "-a", server.data_dir, options.data_dir)
        server.data_dir = options.data_dir
    application = make_context(folder / "application", APPLICATION, CONTEXT_FILES)
    large = make_context(folder / "large", LARGE.format(mib=options.large_mib))

    with World() as world, server:
        wheels = Path(os.environ["AIRLOCK_TEST_WHEELS"])
        world.origin("files.pythonhosted.org", handler=serving(wheels))
        server.start("--verbose", "--pool", "0", "--pool", f"{INTERPRETER}={POOL}", *world.server_flags)
        exported = (word.split("=", 1) for word in shlex.split(cli(server, "env")) if word != "export")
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
