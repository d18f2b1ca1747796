"""Finding recordings on a disk."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from hearabouts.errors import HearaboutsError, some

_SOUND = "aac aif aifc aiff amr au bwf caf flac m4a m4b mka mp2 mp3 oga ogg opus rf64 w64 wav wave weba wma wv"
_VIDEO = "3gp avi m4v mkv mov mp4 mpg mts ogv webm"
EXTENSIONS = frozenset(f".{name}" for name in f"{_SOUND} {_VIDEO}".split())
_CLUTTER = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "lost+found")
_ZERO_CROSSING = "it holds zero crossings, not sound"
_UNSUPPORTED = {
    ".w4v": "it is in Song Meter's compressed format, which Kaleidoscope converts to WAV",
    ".wac": "it is in Song Meter's compressed format, which Kaleidoscope converts to WAV",
    ".zc": _ZERO_CROSSING,
}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files below a folder, in a fixed order. Links are followed, unless they lead back up."""
    real = folder.resolve()
    above |= {real, *real.parents}
    with os.scandir(folder) as listing:
        entries = sorted((entry for entry in listing if not is_clutter(entry.name)), key=lambda entry: entry.name)
    for entry in entries:
        path = folder / entry.name
        if not (path.is_dir() if entry.is_symlink() else entry.is_dir()):
            yield path
        elif path.resolve() not in above:
            yield from walk(path, above)


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in EXTENSIONS


def unsupported_reason(path: Path) -> str | None:
    """Why a recording of this kind cannot be read, as a clause to follow its name. None for any other file."""
    return _UNSUPPORTED.get(path.suffix.lower())


def find_audio(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Files as they were typed, and the recordings below folders."""
    names = [os.fspath(path) for path in paths]
    if names and not any(map(os.path.lexists, names)):  # among others, a missing file is one that cannot be read
        raise HearaboutsError(f"There is no file or folder {some(names)}.")
    found: list[str] = []
    for name in names:
        if Path(name).is_dir():
            found += (str(path) for path in walk(Path(name)) if is_audio(path))
        elif not Path(name).name.startswith("._"):  # a shell pattern can match these
            found.append(name)
    if not found:
        raise HearaboutsError(f"No audio files in {some(names)}.")
    return list(dict.fromkeys(found))


class Locator:
    """Finds a path that was written on another system: backslashes, other letter case, other Unicode form."""

    def __init__(self) -> None:
        self._listing = cache(_listing)

    def find(self, folder: Path, written: str) -> Path | None:
        if "\0" in written or len(written) > 4096:
            return None
        if os.path.isfile(folder / written):  # noqa: PTH113 (Path.is_file raises on overlong names)
            return folder / written
        path = folder
        for part in Path(written.replace("\\", "/")).parts:
            if not os.path.exists(path / part):  # noqa: PTH110
                matches = self._listing(path).get(_fold(part), [])
                composed = [m for m in matches if unicodedata.normalize("NFC", m) == unicodedata.normalize("NFC", part)]
                if len(composed or matches) != 1:
                    return None
                part = (composed or matches)[0]
            path = path / part
        return path if path.is_file() else None


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _listing(folder: Path) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for entry in folder.iterdir() if folder.is_dir() else ():
        names.setdefault(_fold(entry.name), []).append(entry.name)
    return names
