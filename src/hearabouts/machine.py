"""What this machine offers: processors, memory and a place for caches."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cpu_count(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Processors that we may keep busy: HEARABOUTS_THREADS, else the affinity mask and the container's quota."""
    chosen = os.environ.get("HEARABOUTS_THREADS", "")
    if chosen.isdigit() and int(chosen) > 0:
        return int(chosen)
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup 2, then cgroup 1
        if all((cgroup / name).is_file() for name in names):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota.isdigit():
                count = min(count, math.ceil(int(quota) / int(period)))
    return count


def glibc() -> Any:
    """The C library if it is glibc, whose allocator can be tuned. Otherwise None."""
    import ctypes
    import platform

    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_memory() -> None:
    """Hand freed memory back to the system."""
    if library := glibc():
        library.malloc_trim(0)


def cache_dir(kind: str) -> Path:
    """The folder for one kind of cached file, under HEARABOUTS_CACHE or the user's cache folder."""
    import platformdirs

    folder = Path(os.environ.get("HEARABOUTS_CACHE") or platformdirs.user_cache_dir("hearabouts")) / kind
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds the user's audio
    return folder


def forget_unused(folder: Path) -> None:
    """Delete cached files that no run has used for a month. Looks once a day."""
    marker, now = folder / "swept", time.time()
    if marker.exists() and now - marker.stat().st_mtime < 86_400:
        return
    marker.touch()
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another run is sweeping too
            if now - path.stat().st_mtime > 30 * 86_400:
                path.unlink()


def keep_newest(folder: Path, most_bytes: int) -> None:
    """Delete the cached files that were used longest ago, until the rest fit."""
    files = sorted(((path.stat(), path) for path in folder.glob("[!.]*")), key=lambda file: -file[0].st_mtime)
    for status, path in files[1:]:
        if (most_bytes := most_bytes - status.st_size) < 0:
            path.unlink(missing_ok=True)


def map_ahead(pool: Executor, work: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """`pool.map` in bounded memory: results come in order, and at most `ahead` are waiting."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
