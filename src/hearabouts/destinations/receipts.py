"""Knowing our own unchanged output by its size and hash, so that nothing is guessed from what a file holds."""

import hashlib
import io
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from hearabouts.caches import Cache
from hearabouts.storage import digest, errors_naming, real_path, work_folder_of

_KEPT_DAYS = 3650
_RECEIPT = struct.Struct("<Q32s")  # a file's size and SHA-256
_PENDING = struct.Struct("<Q32sQ")  # the receipt of a growing file, and the size of the write that follows it
_PENDING_NAME = "pending"
_BLOCK_BYTES = 1 << 20


def is_unchanged_output(path: Path) -> bool:
    """Whether the file is as a run left it, finished or killed. A missing or damaged receipt means no."""
    path = real_path(path)
    with suppress(OSError):
        return _has_receipt(path) or _was_growing(path)
    return False


def record(path: Path, content: Path) -> None:
    """Note that `path` is about to get the bytes of the file `content`.

    The receipt before it is kept too, in case the run is killed before it has replaced the file.
    """
    size = content.stat().st_size
    receipt = _RECEIPT.pack(size, _read_start(content, size)[0])
    with suppress(OSError):  # without a cache, replacing this file takes --overwrite
        cache = Cache("receipts")
        earlier = cache.read(_key(path)) or b""
        cache.write(_key(path), receipt + earlier[: _RECEIPT.size])
        cache.forget_unused(_KEPT_DAYS)


class GrowingFile(io.RawIOBase):
    """A result file that stays recognisable wherever its writer is killed. The caller locks its work folder.

    Before each write, the work folder gets the receipt of the file so far and the bytes that are about to follow.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = real_path(path)
        self._size, self._hash = 0, hashlib.sha256()
        self._file = self._path.open("wb", buffering=0)
        self._pending = _pending_of(self._path).open("wb", buffering=0)

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        with errors_naming(self._path):
            self._note(content)
            written = self._file.write(content)
            self._size += written
            self._hash.update(content[:written])
            self._note(b"")  # or else deleting the last row by hand would look like a kill before its write
        return written

    def close(self) -> None:
        self._file.close()
        self._pending.close()
        super().close()

    def finish(self) -> None:
        """Exchange the note in the work folder for a lasting receipt, unless the file was edited on the way."""
        self.close()
        with suppress(FileNotFoundError):
            if _was_growing(self._path):
                record(self._path, self._path)
        _pending_of(self._path).unlink()

    def _note(self, pending: bytes) -> None:
        self._pending.seek(0)
        write_all(self._pending, _PENDING.pack(self._size, self._hash.digest(), len(pending)) + pending)


def write_all(file: io.FileIO, content: bytes) -> None:
    while content:  # a full disk first shows as a short write
        content = content[file.write(content) :]


def _has_receipt(path: Path) -> bool:
    stored = Cache("receipts").read(_key(path)) or b""
    size = path.stat().st_size
    hashes = [sha256 for written, sha256 in _RECEIPT.iter_unpack(stored) if written == size]
    return bool(hashes) and _read_start(path, size)[0] in hashes


def _was_growing(path: Path) -> bool:
    note = _pending_of(path).read_bytes()
    if len(note) < _PENDING.size:
        return False
    size, sha256, pending_size = _PENDING.unpack_from(note)
    pending = note[_PENDING.size :][:pending_size]
    if not size <= path.stat().st_size <= size + pending_size:
        return False
    found, rest = _read_start(path, size)
    return found == sha256 and pending.startswith(rest)


def _read_start(path: Path, size: int) -> tuple[bytes, bytes]:
    """The SHA-256 of a file's first `size` bytes, and the bytes after them."""
    sha256 = hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, size, _BLOCK_BYTES):
            sha256.update(file.read(min(_BLOCK_BYTES, size - start)))
        return sha256.digest(), file.read()


def _pending_of(path: Path) -> Path:
    return work_folder_of(path) / _PENDING_NAME


def _key(path: Path) -> str:
    return digest(os.path.realpath(path))
