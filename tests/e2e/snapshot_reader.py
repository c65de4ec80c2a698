"""Reads a stored snapshot as docs/snapshot-format.md describes it, and shares no code with the server.

snapshot = Snapshot(blob_directory, master_key, "default", "snap_...")
for offset, page in snapshot.memory():
    ...
"""

import dataclasses
import hmac
import uuid
from collections.abc import Iterator
from pathlib import Path

import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

PAGE = 4096
VERSIONS = (1, 2)
MOST_CHUNK_BYTES = 65536
MOST_SECTION_BYTES = 16 << 20


class FormatError(Exception):
    """The blobs are not what the format says, or the key is wrong."""


@dataclasses.dataclass(frozen=True)
class Memory:
    base: str
    isolation: str
    version: str
    build: str
    machine: str
    host: str


@dataclasses.dataclass(frozen=True)
class Description:
    sandbox: str
    vcpu: int
    memory_mib: int
    disk_mib: int
    kernel: str
    initramfs: str
    layer: str
    release: str | None
    memory: Memory | None


class _Fields:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def more(self) -> bool:
        return self._at < len(self._data)

    def take(self, count: int) -> bytes:
        self._at += count
        _require(self._at <= len(self._data), "the data ends too soon")
        return self._data[self._at - count : self._at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def text(self) -> str:
        return self.take(self.number(4)).decode()

    def preamble(self, magic: bytes) -> bytes:
        preamble = self.take(28)
        _require(preamble[:8] == magic, f"the magic is not {magic!r}")
        version = int.from_bytes(preamble[8:12], "little")
        _require(version in VERSIONS, f"format version {version} is unknown")
        return preamble


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise FormatError(otherwise)


def _hash(key: bytes, label: bytes, message: bytes) -> bytes:
    return hmac.digest(key, label + b":" + message, "sha256")


def _open_box(key: bytes, box: bytes, most_bytes: int, otherwise: str) -> bytes:
    try:
        plain = AESGCM(key).decrypt(bytes(12), box, None)
    except InvalidTag:
        raise FormatError(otherwise) from None
    body, coding = plain[:-1], plain[-1]
    _require(coding in (0, 1), f"coding {coding} is unknown")
    size = zstandard.frame_content_size(body) if coding else len(body)
    _require(0 <= size <= most_bytes, f"a box holds {size} bytes")
    return zstandard.decompress(body) if coding else body


def _unwrap_key(blob: bytes, master_key: bytes, tenant: bytes) -> bytes:
    fields = _Fields(blob)
    preamble, box, checksum = fields.preamble(b"AIRLOCKK"), fields.take(49), fields.take(32)
    _require(checksum == _hash(b"AIRLOCKK", b"checksum", preamble + box + tenant), "the key is corrupt")
    return _open_box(_hash(master_key, b"key", preamble + tenant), box, 32, "wrong master key")


class Snapshot:
    """Has a `description`, and `packs`, which gives the size of each pack file that it needs."""

    def __init__(self, directory: Path, master_key: bytes, tenant: str, snapshot_id: str) -> None:
        self._directory = Path(directory)
        self._tenant = tenant.encode().hex()
        self._id = uuid.UUID(snapshot_id.removeprefix("snap_")).bytes
        wrapped = (self._directory / "keys" / self._tenant).read_bytes()
        self._key = _unwrap_key(wrapped, master_key, tenant.encode())

        manifest = _Fields((self._directory / "manifests" / f"{self._tenant}.{snapshot_id}").read_bytes())
        self._preamble = manifest.preamble(b"AIRLOCKM")
        lengths = [manifest.number(4) for _ in range(4)]
        self._boxes = [manifest.take(length) for length in lengths]

        head = _Fields(self._section(0))
        sandbox = f"sbx_{uuid.UUID(bytes=head.take(16))}"
        vcpu, memory_mib, disk_mib = (head.number(4) for _ in range(3))
        kernel, initramfs, layer = (head.text() for _ in range(3))
        flags = head.number(1)
        _require(flags < 4, f"the head has the flags {flags}")
        release = f"snap_{uuid.UUID(bytes=head.take(16))}" if flags & 2 else None
        memory = Memory(*(head.text() for _ in range(6))) if flags & 1 else None
        self.description = Description(
            sandbox, vcpu, memory_mib, disk_mib, kernel, initramfs, layer, release, memory
        )
        self.packs: dict[Path, int] = {}
        while head.more():
            path = self._pack_path(head.take(16))
            self.packs[path] = head.number(4)

    def disk(self) -> Iterator[tuple[int, bytes]]:
        """Each listed page with its offset, in rising order. All the others are zeros."""
        return self._pages(1)

    def memory(self) -> Iterator[tuple[int, bytes]]:
        """Each listed page with its offset, in rising order. All the others are the base's."""
        return self._pages(2)

    def device_state(self) -> bytes:
        return self._section(3)

    def _section(self, n: int) -> bytes:
        key = _hash(self._key, b"manifest", self._preamble + self._id + bytes([n]))
        return _open_box(key, self._boxes[n], MOST_SECTION_BYTES, f"box {n} of the manifest is corrupt")

    def _pack_path(self, pack_id: bytes) -> Path:
        return self._directory / "packs" / f"{self._tenant}.{pack_id.hex()}"

    def _chunk(self, reference: _Fields) -> bytes:
        pack_id, offset = reference.take(16), reference.take(4)
        length, chunk_id = reference.number(4), reference.take(32)
        path = self._pack_path(pack_id)
        _require(path in self.packs, f"the head does not name {path.name}")
        with path.open("rb") as pack:
            pack.seek(int.from_bytes(offset, "little"))
            box = pack.read(length)
        key = _hash(self._key, b"chunk", pack_id + offset + chunk_id)
        content = _open_box(key, box, MOST_CHUNK_BYTES, f"a chunk of {path.name} is corrupt")
        _require(_hash(self._key, b"id", content) == chunk_id, f"a chunk of {path.name} has the wrong id")
        return content

    def _pages(self, section: int) -> Iterator[tuple[int, bytes]]:
        index = _Fields(self._section(section))
        while index.more():
            group = index.number(4)
            windows = _Fields(self._chunk(index))
            while windows.more():
                window, listed, stored = (windows.number(2) for _ in range(3))
                chunk = _Fields(self._chunk(windows) if stored else b"")
                for page in range(16):
                    if listed >> page & 1:
                        offset = ((group * 1024 + window) * 16 + page) * PAGE
                        yield offset, chunk.take(PAGE) if stored >> page & 1 else bytes(PAGE)
                _require(not chunk.more(), "a chunk holds more pages than its window stores")
