"""Runs clang-tidy on the project's C++ files, except those that have passed before.

A pass is remembered under a digest of all that could change it: the tool, its settings, the compile command
and the content of every file that is included. The path of the checkout is left out, so clones share passes.
"""

import argparse
import functools
import hashlib
import json
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
DATABASE = BUILD / "tidy" / "compile_commands.json"
# Newer than the compiler: this version leaves system headers alone, and so takes less than half the time.
TIDY = ["clang-tidy-22", "--quiet", "-p", str(DATABASE.parent)]
COMPILER = "clang++-22"
PRECOMPILE = ["-x", "c++-header", "/dev/null", "-o"]
USES_HEADER = re.compile(r' -include-pch ("[^"]*"|\S+)')
FORGET_AFTER_SECONDS = 30 * 24 * 3600


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_build_commands() -> list[dict[str, str]]:
    entries: list[dict[str, str]] = json.loads((BUILD / DATABASE.name).read_text())
    return entries


def write_database() -> None:
    """Copies the build's commands, less the precompiled headers, which only their own compiler can read."""
    entries = read_build_commands()
    for entry in entries:
        entry["command"] = USES_HEADER.sub("", entry["command"])
    DATABASE.parent.mkdir(exist_ok=True)
    DATABASE.write_text(json.dumps(entries))


def inputs_by_source(jobs: int) -> dict[Path, list[str]]:
    """Lists, for each source file of ours, what its verdict depends on."""
    inputs: dict[Path, list[str]] = {}
    for entry in json.loads(DATABASE.read_text()):
        source = Path(entry["file"])
        if not source.is_relative_to(BUILD):
            settings = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
            inputs.setdefault(source, []).append(entry["command"])
            inputs[source] += [digest_of(file) for file in settings if file.exists()]

    scan = output_of(
        "clang-scan-deps-22",
        f"-compilation-database={DATABASE}",
        "-format=experimental-full",
        "-j",
        str(jobs),
    )
    for unit in json.loads(scan)["translation-units"]:
        for command in unit["commands"]:
            if (source := Path(command["input-file"])) in inputs:
                inputs[source] += [digest_of(Path(name)) for name in command["file-deps"]]
    return inputs


def precompile(name: str) -> list[str]:
    """Makes the build's precompiled header again, for clang-tidy, and gives the options that use it."""
    command = output_of("ninja", "-C", str(BUILD), "-t", "commands", "-s", name).split(" && ")[1]
    arguments = shlex.split(command)
    header = DATABASE.parent / name
    subprocess.run([COMPILER, *arguments[1 : arguments.index("-MD")], *PRECOMPILE, str(header)], check=True)
    return ["--extra-arg=-include-pch", f"--extra-arg={header}"]


def header_by_source() -> dict[Path, str]:
    """Names the precompiled header of each file that has one."""
    found = ((entry, USES_HEADER.search(entry["command"])) for entry in read_build_commands())
    return {Path(entry["file"]): Path(use[1].strip('"')).name for entry, use in found if use}


def passes(source: Path, stamp: Path, options: list[str]) -> bool:
    run = subprocess.run([*TIDY, *options, str(source)], check=False, capture_output=True, text=True)
    name = source.relative_to(ROOT)
    if run.returncode == 0:
        stamp.touch()
    # One write, so that the threads' reports do not mix.
    sys.stderr.write(f"FAILED  {name}\n{run.stdout}{run.stderr}" if run.returncode else f"ok      {name}\n")
    return run.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("folders", type=Path, nargs="*", default=[ROOT], help="check only these")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    write_database()

    tool = [" ".join(TIDY), output_of(TIDY[0], "--version").splitlines()[0]]
    sources = {
        source: inputs
        for source, inputs in inputs_by_source(options.jobs).items()
        if any(source.is_relative_to(folder.resolve()) for folder in options.folders)
    }
    stale: dict[Path, Path] = {}
    for source, inputs in sorted(sources.items()):
        key = "\n".join(tool + sorted(set(inputs))).replace(str(ROOT), "")
        stamp = options.cache / hashlib.sha256(key.encode()).hexdigest()
        if stamp.exists():
            stamp.touch()
        else:
            stale[source] = stamp

    headers = header_by_source()
    uses = {name: precompile(name) for name in {headers[source] for source in stale if source in headers}}
    extras = [uses[headers[source]] if source in headers else [] for source in stale]
    with ThreadPoolExecutor(options.jobs) as pool:
        failures = list(pool.map(passes, stale.keys(), stale.values(), extras)).count(False)
    print(f"{len(sources)} files: {len(sources) - len(stale)} unchanged, {failures} with findings")

    for stamp in options.cache.iterdir():
        if stamp.stat().st_mtime < time.time() - FORGET_AFTER_SECONDS:
            stamp.unlink(missing_ok=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
