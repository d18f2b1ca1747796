"""Writing files so that a crash or a full disk never leaves half of one."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hearabouts.errors import HearaboutsError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: Path, durable: bool = False) -> Iterator[Path]:
    """Give a temporary path that becomes `path` if the block succeeds. `durable` also survives a power cut."""
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        yield temporary
        if durable:
            flush(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Wait until the file is on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def digest(*parts: object) -> str:
    """A short, stable name for JSON-like values."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def stamp(path: Path) -> tuple[str, int, int, int]:
    """What changes when a file is replaced or edited."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def check_new(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise HearaboutsError(f"{path} already exists. Choose another name, or replace it with --overwrite.")


def partial_of(path: Path) -> Path:
    return path.with_name(path.name + ".partial")


@contextmanager
def locked(folder: Path, purpose: Path) -> Iterator[None]:
    """Keep other runs out of a work folder, and remove it if it ends up empty. A killed run's lock dies with it."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise HearaboutsError(
            f"Another run is writing {purpose} right now. Wait for it, or choose another name."
        ) from error
    try:
        yield
    finally:
        empty = all(entry.name == "lock" for entry in folder.iterdir())
        lock.release()
        if empty:
            shutil.rmtree(folder, ignore_errors=True)
