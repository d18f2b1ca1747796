"""Paths, and writing files so that a crash or a full disk never leaves half of one."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, cast

from hearabouts.errors import HearaboutsError

PathLike = str | os.PathLike[str]
_WORK_FOLDER_MARK = ".hearabouts-work"


def as_path(path: PathLike) -> Path:
    """Every path that a user gives goes through here, so that `~` means the home folder everywhere."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on a file named `~take1.wav`)


def real_path(path: Path) -> Path:
    """The place that links lead to. Unlike `Path.resolve`, it does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def listed(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    """One path or several, as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Give `path` to system errors that name no file. A failed write, as on a full disk, never names one."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextmanager
def replacing(path: Path, durable: bool = False) -> Iterator[Path]:
    """Give a temporary path that becomes `path` if the block succeeds. A `durable` file also survives a power cut."""
    temporary = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.tmp")
    try:
        with errors_naming(path):
            yield temporary
            if durable:
                with temporary.open("rb+") as file:
                    os.fsync(file.fileno())
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, *parts: Any, durable: bool = False) -> None:
    with replacing(path, durable) as temporary, temporary.open("wb") as file:
        file.writelines(parts)


def open_text(path: Path, mode: str = "w", buffering: int = -1) -> TextIO:
    """Open a UTF-8 file for writing. File names that are not valid Unicode are written with backslash escapes."""
    return cast(TextIO, path.open(mode, buffering, encoding="utf-8", errors="backslashreplace", newline=""))


def checksum(content: Any, running: int = 0) -> int:
    """The CRC-32 of a buffer. zlib-ng's is several times as fast as zlib's, which shows in a model's start-up."""
    from zlib_ng import zlib_ng

    return zlib_ng.crc32(content, running)


def digest(*parts: object) -> str:
    """A short, stable name for JSON-like values."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_state(path: Path) -> tuple[str, int, int, int] | None:
    """What changes when a file is replaced or edited: its place, size and times. None if it is not there."""
    try:
        status = path.stat()
    except OSError:
        return None
    return os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def work_folder_of(path: Path) -> Path:
    """Where a job keeps its progress until `path` is complete."""
    return path.with_name(path.name + ".partial")


@contextmanager
def locked_work_folder(destination: Path) -> Iterator[Path]:
    """Keep other runs out of a destination's work folder, and remove that folder if it ends up empty.

    Jobs delete what they find in it, so a folder of that name that the user made is refused.
    """
    from filelock import FileLock, Timeout

    folder = work_folder_of(destination)
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (folder / _WORK_FOLDER_MARK).exists():
        raise HearaboutsError(
            f"{folder} is in the way: the work on {destination} is kept under that name, and this version of "
            "Hearabouts did not make it. Move it, or choose another name."
        )
    (folder / _WORK_FOLDER_MARK).touch()
    lock = FileLock(folder / "lock", blocking=False)  # the lock of a killed run dies with it
    try:
        lock.acquire()
    except Timeout as error:
        raise HearaboutsError(
            f"Another run is writing {destination} right now. Wait for it, or choose another name."
        ) from error
    try:
        yield folder
    finally:
        is_empty = all(entry.name in ("lock", _WORK_FOLDER_MARK) for entry in folder.iterdir())
        lock.release()
        if is_empty:
            shutil.rmtree(folder, ignore_errors=True)
