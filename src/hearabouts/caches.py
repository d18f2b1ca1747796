"""The cache folder. All that it holds can be computed again, so a damaged file counts as a missing one."""

import mmap
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from hearabouts.storage import as_path, checksum, write_bytes

_DAY_S = 86_400
_CHECKSUM_BYTES = 4


def cache_folder(kind: str) -> Path:
    """The folder for one kind of cached file, under HEARABOUTS_CACHE or the user's cache folder."""
    root = os.environ.get("HEARABOUTS_CACHE")
    if not root:
        import platformdirs

        root = platformdirs.user_cache_dir("hearabouts")
    folder = as_path(root) / kind
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds the user's audio
    return folder


class Cache:
    """Files by key. Each ends in the checksum of its content."""

    def __init__(self, kind: str) -> None:
        self.folder = cache_folder(kind)

    def read(self, key: str) -> memoryview | None:
        try:
            return self._checked(key, (self.folder / key).read_bytes())
        except OSError:
            return None

    def map(self, key: str) -> memoryview | None:
        """Like `read`, for a large file: its pages are shared with the system's file cache and not copied."""
        try:
            with (self.folder / key).open("rb") as file:
                return self._checked(key, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        except (OSError, ValueError):  # an empty file cannot be mapped
            return None

    def write(self, key: str, content: Any) -> None:
        write_bytes(self.folder / key, content, _signature(key, content))

    def forget_unused(self, days: int = 30) -> None:
        """Delete the files that no run has used for so many days. It looks once a day."""
        marker, now = self.folder / "swept", time.time()
        if marker.exists() and now - marker.stat().st_mtime < _DAY_S:
            return
        marker.touch()
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):  # another run is sweeping too
                if now - path.stat().st_mtime > days * _DAY_S:
                    path.unlink()

    def keep_newest(self, most_bytes: int) -> None:
        """Delete the files that were used longest ago, until the rest fit. The newest always stays."""
        files = sorted(self.folder.glob("[!.]*"), key=lambda path: path.stat().st_mtime, reverse=True)
        total = 0
        for path in files[1:]:
            total += path.stat().st_size
            if total > most_bytes:
                path.unlink(missing_ok=True)

    def _checked(self, key: str, stored: Any) -> memoryview | None:
        content = memoryview(stored)[:-_CHECKSUM_BYTES]
        if stored[-_CHECKSUM_BYTES:] != _signature(key, content):
            return None
        with suppress(OSError):  # the cache may be read-only
            os.utime(self.folder / key)
        return content


def _signature(key: str, content: Any) -> bytes:
    """The key takes part, so that a file of zeros, or another key's file, does not pass."""
    return checksum(content, checksum(key.encode())).to_bytes(_CHECKSUM_BYTES, "little")
