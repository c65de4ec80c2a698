"""Looks for tokens from the host: in a process's memory, and in files."""

import errno
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from .guest.canary import BLOCK, read_blocks, sightings

_KERNEL_SPACE = 1 << 63


def _while_mapped(memory: int, start: int, end: int) -> Iterator[bytes]:
    """The process runs on, and may unmap what it had. Nor can the kernel's own pages be read from outside."""
    for offset in range(start, end, BLOCK):
        try:
            yield os.pread(memory, min(BLOCK, end - offset), offset)
        except OSError as error:
            if error.errno != errno.EIO:
                raise


def in_process(pid: int) -> set[bytes]:
    """All that it can read, which for a VMM is its guest's memory and its devices' buffers."""
    found: set[bytes] = set()
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, access, *_ = line.split()
            start, end = (int(bound, 16) for bound in span.split("-"))
            if access.startswith("r") and start < _KERNEL_SPACE:
                found |= sightings(_while_mapped(memory.fileno(), start, end))
    return found


def _without_holes(fd: int) -> Iterator[bytes]:
    end = 0
    while True:
        try:
            start = os.lseek(fd, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        end = os.lseek(fd, start, os.SEEK_HOLE)
        yield from read_blocks(fd, start, end)


def in_files(paths: Iterable[Path]) -> set[bytes]:
    found: set[bytes] = set()
    for path in paths:
        with path.open("rb") as file:
            found |= sightings(_without_holes(file.fileno()))
    return found
