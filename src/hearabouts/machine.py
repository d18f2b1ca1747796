"""What this machine offers: processors and memory."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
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
