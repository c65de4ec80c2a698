"""Installs wheels that are known to be sound, so that pip can later upgrade or remove them.

https://packaging.python.org/en/latest/specifications/binary-distribution-format/
"""

import configparser
import csv
import multiprocessing
import os
import re
import sys
import sysconfig
import zipfile
from pathlib import Path

PLACES = sysconfig.get_paths()
SITE = Path(PLACES["purelib"])
UNWANTED = re.compile(r"(pandas|matplotlib|mpl_toolkits/\w+)/tests/|[^/]+\.dist-info/RECORD$")
SCRIPT = """\
#!{python}
import sys
import {module}
sys.exit({module}.{function}())
"""


def place_of(name: str) -> Path:
    if special := re.fullmatch(r"[^/]+\.data/(\w+)/(.*)", name):
        return Path(PLACES[special[1]], special[2])
    return SITE / name


def scripts_of(entry_points: Path) -> dict[Path, bytes]:
    listed = configparser.ConfigParser(delimiters="=")
    listed.read(entry_points)
    scripts = {}
    for name, target in listed.items("console_scripts") if "console_scripts" in listed else []:
        module, function = target.split()[0].split(":")
        script = SCRIPT.format(python=sys.executable, module=module, function=function)
        scripts[Path(PLACES["scripts"], name)] = script.encode()
    return scripts


def install(wheel: str) -> None:
    written: list[Path] = []
    folders: set[Path] = set()

    def write(path: Path, content: bytes, *, is_program: bool = False) -> None:
        if path.parent not in folders:
            path.parent.mkdir(parents=True, exist_ok=True)
            folders.add(path.parent)
        path.write_bytes(content)
        if is_program:
            path.chmod(0o755)
        written.append(path)

    with zipfile.ZipFile(wheel) as archive:
        (about,) = (SITE / n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/WHEEL", n))
        for entry in archive.infolist():
            if not entry.is_dir() and not UNWANTED.match(entry.filename):
                is_program = bool(entry.external_attr >> 16 & 0o100)
                write(place_of(entry.filename), archive.read(entry), is_program=is_program)
    for path, script in scripts_of(about.with_name("entry_points.txt")).items():
        write(path, script, is_program=True)
    write(about.with_name("INSTALLER"), b"airlock\n")
    with about.with_name("RECORD").open("w", newline="") as record:
        csv.writer(record).writerows(
            (os.path.relpath(path, SITE), "", "") for path in (*written, record.name)
        )


if __name__ == "__main__":
    with multiprocessing.Pool() as pool:
        pool.map(install, sorted(sys.argv[1:], key=os.path.getsize, reverse=True), chunksize=1)
