"""From a public data set to a folder that `train` reads."""

import hashlib
import os
import shutil
from pathlib import Path

from hearabouts.audio.files import is_clutter
from hearabouts.data.download.archives import BadArchiveError, unpack
from hearabouts.data.download.sources import Source
from hearabouts.data.download.transfer import fetch
from hearabouts.errors import HearaboutsError
from hearabouts.progress import log
from hearabouts.storage import locked_work_folder

_GB = 1e9
_LEEWAY = 2  # times the expected size, beyond which a file cannot be the published one
_FINISHED = ".downloaded"
_STAGE = ".unpacked"  # hidden, so that no reader of layouts takes half a data set for a whole one


def download_dataset(source: Source, destination: Path, mirror: str | None) -> None:
    """Download and unpack a data set as `destination`. A second call goes on, or does nothing."""
    if _is_finished(destination):
        log.info("%s is already in %s.", source.title, destination)
        return
    log.info("%s, by %s.", source.title, source.credit)
    log.info("Licence: %s.", source.licence)
    log.info("Size: %s to download, and about %g GB unpacked.", source.size, source.unpacked_gb)
    with locked_work_folder(destination) as work:
        if _is_finished(destination):  # by a run that held the lock a moment ago
            return
        _check_space(source, work)
        for number, archive in enumerate(source.archives, 1):
            url = f"{mirror.rstrip('/')}/{archive}" if mirror else source.address.format(archive)
            _add(source, url, work / archive, f"Archive {number} of {len(source.archives)}")
        _publish(source, work, destination)


def _is_finished(destination: Path) -> bool:
    """Raises if something else is in the way."""
    if (destination / _FINISHED).is_file():
        return True
    if destination.is_symlink() or (destination.exists() and (destination.is_file() or any(destination.iterdir()))):
        raise HearaboutsError(f"{destination} exists and was not made by a download. Choose another folder.")
    return False


def _check_space(source: Source, work: Path) -> None:
    """Each archive is deleted once it is unpacked, so at most one lies beside the data."""
    needed = (source.unpacked_gb + source.largest_gb) * _GB - _bytes_in(work)
    if needed > (free := shutil.disk_usage(work).free):
        raise HearaboutsError(
            f"{source.title} needs about {needed / _GB:.1f} GB more in {work.parent}, where {free / _GB:.1f} GB are "
            "free. Make room, or choose another folder."
        )


def _add(source: Source, url: str, archive: Path, title: str) -> None:
    """Fetch, check and unpack one archive, unless an earlier run did."""
    stage, done = archive.with_name(_STAGE), _done_mark(archive)
    if not done.exists():
        log.info("%s: %s", title, archive.name)
        fetch(url, archive, round(_LEEWAY * source.largest_gb * _GB))
        try:
            if (published := source.archives[archive.name]) and _md5(archive) != published:
                raise BadArchiveError("does not have its published checksum")
            unpack(archive, stage, round(_LEEWAY * source.unpacked_gb * _GB))
        except BadArchiveError as error:
            archive.unlink()
            if not any(archive.parent.glob("*.done")):  # all that is unpacked came from this archive
                shutil.rmtree(stage, ignore_errors=True)
            advice = "Repeat the command to fetch it anew. If that fails too, the source is wrong."
            raise HearaboutsError(f"{url} {error}, so it was deleted. {advice}") from error
        if hasattr(os, "sync"):  # or a power cut could leave the mark without the files
            os.sync()
        done.touch()
    archive.unlink(missing_ok=True)


def _publish(source: Source, work: Path, destination: Path) -> None:
    """Move the archives' common top folder into place, in one step."""
    stage = work / _STAGE
    tops = [top for top in stage.glob("*") if not is_clutter(top.name)]
    root = next((top for top in (stage, *tops) if (top / source.holds).exists()), None)
    if root and not _is_finished(destination):
        (root / _FINISHED).touch()
        if destination.exists():
            destination.rmdir()
        root.rename(destination)
    for archive in source.archives:
        _done_mark(work / archive).unlink()
    shutil.rmtree(stage, ignore_errors=True)
    if root is None:
        raise HearaboutsError(f"What was downloaded is not {source.title}: it has no {source.holds}.")


def _done_mark(archive: Path) -> Path:
    return archive.with_name(f"{archive.name}.done")


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
