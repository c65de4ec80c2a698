"""Tokens that can be looked for by one who does not know them.

All begin alike. A search collects what follows that beginning, and only the host compares it with a token.
So a search in a guest puts no token in the guest's memory, and one pass serves for any number of tokens.
"""

import base64
import os
from collections.abc import Iterable, Iterator

PREFIX = "airlock-canary-"
BLOCK = 1 << 16
_ZEROS = bytes(BLOCK)
_SIGHTING = 96  # No form of a token is longer.


def new_token() -> str:
    return PREFIX + os.urandom(16).hex()


def forms(text: str) -> list[bytes]:
    """As it is, and as base64 has it at each of the three offsets, less what depends on its neighbours."""
    plain = text.encode()
    found = [plain]
    for offset, skipped in enumerate((0, 2, 3)):
        found.append(base64.b64encode(bytes(offset) + plain)[skipped : (offset + len(plain)) * 4 // 3])
    return found


def read_blocks(fd: int, start: int, end: int) -> Iterator[bytes]:
    for offset in range(start, end, BLOCK):
        yield os.pread(fd, min(BLOCK, end - offset), offset)


def sightings(blocks: Iterable[bytes]) -> set[bytes]:
    """Whatever begins like a token, in any form, in blocks that follow each other."""
    beginnings = forms(PREFIX)
    found = set()
    tail = b""
    for block in blocks:
        if block == _ZEROS:
            tail = b""
            continue
        data = tail + block
        for beginning in beginnings:
            at = -1
            while (at := data.find(beginning, at + 1)) >= 0:
                found.add(data[at : at + _SIGHTING])
        tail = data[-_SIGHTING:]
    return found
