"""Files that their makers publish at a fixed address, and that are checked by their SHA-256."""

import os
from dataclasses import dataclass
from pathlib import Path

from hearabouts.caches import Cache, cache_folder
from hearabouts.errors import HearaboutsError
from hearabouts.progress import log
from hearabouts.storage import as_path, digest, file_state, sha256_of

_LEEWAY = 10  # times the published size, beyond which a download is given up


class WeightsUnavailable(HearaboutsError):
    """Pretrained weights are not on this machine, and cannot be downloaded."""


@dataclass(frozen=True)
class ReleaseFile:
    url: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def weights_library() -> Path | None:
    """The folder in which the user keeps pretrained weights, as OWNER/NAME."""
    folder = os.environ.get("HEARABOUTS_WEIGHTS")
    return as_path(folder) if folder else None


def fetch_release(file: ReleaseFile, owner: str, licence: str, mirror: str | None = None) -> Path:
    """The user's copy in HEARABOUTS_WEIGHTS/`owner`, which is taken on trust; or else a checked download."""
    library = weights_library()
    if library and (library / owner / file.name).is_file():
        return library / owner / file.name
    from filelock import FileLock

    path = cache_folder("weights") / file.name
    with FileLock(path.with_name(f"{file.name}.lock")):  # the processes of one run all ask at once
        if not (path.is_file() and cached_sha256(path) == file.sha256):
            log.info("Downloading %s of %s (licence: %s).", file.name, owner, licence)
            _download(file, owner, path, mirror)
    return path


def _download(file: ReleaseFile, owner: str, path: Path, mirror: str | None) -> None:
    from hearabouts.data.download.transfer import choose_mirror, fetch

    mirror = choose_mirror(mirror)
    url = f"{mirror.rstrip('/')}/{file.name}" if mirror else file.url
    partial = path.with_name(f"{file.name}.partial")
    try:
        fetch(url, partial, _LEEWAY * file.size, retry_at_start=False)  # there may be another recipe to fall back to
    except HearaboutsError as error:
        raise WeightsUnavailable(
            f"{error} To work offline, put {file.name} in DIR/{owner} and set HEARABOUTS_WEIGHTS=DIR."
        ) from error
    if sha256_of(partial) != file.sha256:
        partial.unlink()
        raise HearaboutsError(
            f"{url} does not have the expected SHA-256 checksum, so it was deleted. Repeat the command to fetch it "
            "anew. If that fails too, you can train with --recipe broad, which does not need it."
        )
    partial.replace(path)


def cached_sha256(path: Path) -> str:
    """Hashing a large checkpoint takes seconds, so the result is kept until the file changes."""
    cache, key = Cache("checksums"), digest(file_state(path))
    if (known := cache.read(key)) is not None:
        return bytes(known).decode()
    checksum = sha256_of(path)
    cache.write(key, checksum.encode())
    cache.forget_unused()
    return checksum
