"""What a mock has received."""

import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

DEADLINE = 60.0  # For anything that must arrive. Guests may be emulated, on a busy machine.


class Journal(Generic[T]):
    """A list that other threads add to. A mock adds an entry before it answers."""

    def __init__(self) -> None:
        self._entries: list[T] = []
        self._changed = threading.Condition()

    def add(self, entry: T) -> None:
        with self._changed:
            self._entries.append(entry)
            self._changed.notify_all()

    def clear(self) -> None:
        with self._changed:
            self._entries.clear()

    def wait(self, matches: Callable[[T], object] = lambda _: True, deadline: float = DEADLINE) -> T:
        """The first entry that matches, once there is one."""
        with self._changed:
            found = self._changed.wait_for(lambda: [e for e in self._entries if matches(e)], deadline)
            if not found:
                raise TimeoutError(f"what was awaited did not arrive; the last were {self._entries[-5:]}")
            return found[0]

    def __iter__(self) -> Iterator[T]:
        with self._changed:
            return iter(list(self._entries))

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr(list(self))
