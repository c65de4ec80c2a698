"""What a sandbox or a snapshot must hold, given all that its client was told."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Self

MEMORY = "/dev/shm"
DISK = "/home/user"
PREFIX = "soak-"


@dataclasses.dataclass
class Write:
    """An acknowledged change of a file. Forks and snapshots share it, so it is counted once."""

    digest: str | None  # None for a removal.
    was_read: bool = False
    was_at_risk: bool = False  # A fault or a stop was allowed to undo it.


@dataclasses.dataclass
class Contents:
    files: dict[str, Write] = dataclasses.field(default_factory=dict)
    synced: set[str] = dataclasses.field(default_factory=set)
    doubtful: set[str] = dataclasses.field(default_factory=set)  # These may hold anything, for ever.
    processes: set[str] = dataclasses.field(default_factory=set)

    def copy(self) -> Self:
        return type(self)(dict(self.files), set(self.synced), set(self.doubtful), set(self.processes))

    @property
    def present(self) -> list[str]:
        return [path for path, write in self.files.items() if write.digest]

    def note(self, path: str, write: Write) -> None:
        self.files[path] = write
        self.synced.discard(path)

    def doubt(self, path: str) -> None:
        self._drop(path)
        self.doubtful.add(path)

    def sync(self) -> None:
        self.synced = {path for path in self.files if path.startswith(DISK)}

    def lose_memory(self) -> None:
        """Only what was synced must be there, and what was in memory must not."""
        for path in [path for path in self.files if path.startswith(MEMORY)]:
            self._drop(path)
        self.perhaps_lose_memory()

    def perhaps_lose_memory(self) -> None:
        for path in self.files.keys() - self.synced:
            self.doubt(path)
        self.processes.clear()

    def compare(self, found: dict[str, str], processes: Iterable[str]) -> Iterator[str]:
        """All that is wrong with a guest which has these files, by their digests, and these processes."""
        for path in sorted((self.files.keys() | found.keys()) - self.doubtful):
            write = self.files.get(path, Write(None))
            write.was_read = True
            if write.digest is None and path in found:
                yield f"has {path}, which was removed, undone or never written"
            elif write.digest != found.get(path):
                yield f"has other bytes in {path}" if path in found else f"has lost {path}"
        yield from (f"has lost the process {lost}" for lost in sorted(self.processes.difference(processes)))

    def _drop(self, path: str) -> None:
        if write := self.files.pop(path, None):
            write.was_at_risk = True
        self.synced.discard(path)
