"""Unpacking zip and tar.gz files that are not trusted: plain files only, inside one folder, up to a size."""

import gzip
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from hearabouts.progress import Progress
from hearabouts.storage import errors_naming

_BLOCK = 4096  # what even an empty file is counted as, so that their number is bounded too
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError)

Entry = tuple[str, int, IO[bytes] | None]  # name, size, and content if it is a plain file


class BadArchiveError(Exception):
    """The archive is damaged or unsafe. The message ends a sentence that starts with its name."""


def unpack(archive: Path, folder: Path, most_bytes: int) -> None:
    """Write the archive's files below `folder`, over any that an earlier try left there."""
    read = _zip_entries if archive.suffix == ".zip" else _tar_entries
    try:
        with archive.open("rb") as raw, Progress("Unpacking", archive.stat().st_size) as progress:
            for name, size, content in read(raw):
                path = PureWindowsPath(name)  # it knows drives and both kinds of slash
                if path.anchor or ".." in path.parts or ":" in name:
                    raise BadArchiveError(f"would write outside its folder, to {name}")
                if content is None:
                    raise BadArchiveError(f"holds {name}, which is a link or a device")
                if (most_bytes := most_bytes - max(size, _BLOCK)) < 0:
                    raise BadArchiveError("unpacks to far more than the published data set")
                target = folder.joinpath(*path.parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                with errors_naming(target), target.open("wb") as file:
                    shutil.copyfileobj(content, file)
                progress.update(raw.tell())
    except _DAMAGE as error:
        raise BadArchiveError(f"is damaged ({error})") from error


def _zip_entries(raw: IO[bytes]) -> Iterator[Entry]:
    with zipfile.ZipFile(raw) as archive:
        for entry in archive.infolist():
            if not entry.is_dir():
                with archive.open(entry) as content:  # it gives no more than the stated size, and checks the CRC
                    plain = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG)
                    yield entry.filename, entry.file_size, content if plain else None


def _tar_entries(raw: IO[bytes]) -> Iterator[Entry]:
    with tarfile.open(fileobj=raw, mode="r:gz") as archive:
        for entry in archive:
            if not entry.isdir():
                yield entry.name, entry.size, archive.extractfile(entry) if entry.isfile() else None
