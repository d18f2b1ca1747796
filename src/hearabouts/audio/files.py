"""Finding recordings on a disk."""

import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from hearabouts.errors import HearaboutsError, some
from hearabouts.progress import log
from hearabouts.storage import PathLike, as_path

STDIN = "-"

_SOUND = (
    "aac ac3 aif aifc aiff amr ape au avr bwf caf flac ircam m4a m4b mka mp2 mp3 nist oga ogg opus paf rf64 snd sph "
    "spx svx voc w64 wav wave weba wma wv"
)
_VIDEO = "3gp avi flv m4v mkv mov mp4 mpeg mpg mts ogv webm wmv"
EXTENSIONS = frozenset(f".{name}" for name in f"{_SOUND} {_VIDEO}".split())
_CLUTTER = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "lost+found")
_UNSUPPORTED = {
    r"\.(w4v|wac)": "Song Meter's compressed formats need converting to WAV, which Kaleidoscope does",
    r"\.(zc|\d\d#)": "a bat detector's zero-crossing files hold no sound",
    r"\.sud": "SoundTrap's compressed format needs converting to WAV, which SoundTrap Host does",
    r"\.(raw|pcm)": "samples without a header have no known rate, and need converting to WAV",
    r"\.(dsf|dff|dss|ds2|dvf|m4p|mpc|msv|ra|shn|tta)": "this format is not supported, and needs converting to WAV",
}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER


def walk(folder: Path, note: Callable[[str], None] = log.warning) -> Iterator[Path]:
    """The files below a folder, in a fixed order. Links are followed, unless they lead back up.

    `note` receives a sentence for each folder that cannot be listed.
    """
    return _walk(folder, note, frozenset())


def _walk(folder: Path, note: Callable[[str], None], above: frozenset[Path]) -> Iterator[Path]:
    try:
        real = folder.resolve()
        with os.scandir(folder) as listing:
            entries = sorted((entry.name, _is_folder(entry)) for entry in listing if _is_listed(entry))
    except OSError as error:
        note(f"The folder {folder} cannot be listed, and is passed over: {error.strerror}.")
        return
    if real in above:
        return
    for name, is_folder in entries:
        if is_folder:
            yield from _walk(folder / name, note, above | {real, *real.parents})
        else:
            yield folder / name


def _is_listed(entry: os.DirEntry[str]) -> bool:
    """A FIFO is read only where the user names it: without a writer, it would hold up the other files for ever."""
    with suppress(OSError):
        if not entry.is_file() and is_pipe(entry.path):
            return False
    return not is_clutter(entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads to itself, or to a forbidden place
        return False


def is_pipe(name: str) -> bool:
    """Whether this names standard input or a FIFO: sound that can be read only once, as it arrives."""
    with suppress(OSError, ValueError):
        return name == STDIN or stat.S_ISFIFO(Path(name).stat().st_mode)
    return False


def is_there(name: str) -> bool:
    return name == STDIN or os.path.lexists(name)


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in EXTENSIONS


def unsupported_reason(path: Path) -> str | None:
    """Why a recording of this kind cannot be read, as a clause to follow its name. None for any other file."""
    extension = path.suffix.lower()
    return next((reason for pattern, reason in _UNSUPPORTED.items() if re.fullmatch(pattern, extension)), None)


def find_audio(paths: Iterable[PathLike]) -> list[str]:
    """Files as they were typed, and the recordings below folders. Those that cannot be read get a warning."""
    typed = [os.fspath(path) for path in paths]
    names = [str(as_path(name)) if name.startswith("~") else name for name in typed]
    if names and not any(map(is_there, names)):  # among others, a missing file is one that cannot be read
        raise HearaboutsError(f"There is no file or folder {some(names)}.")
    found: list[str] = []
    unsupported: dict[str, list[Path]] = {}
    for name in names:
        if name != STDIN and os.path.isdir(name):  # noqa: PTH112 (Path.is_dir raises in a forbidden folder)
            for path in walk(Path(name)):
                if is_audio(path):
                    found.append(str(path))
                elif reason := unsupported_reason(path):
                    unsupported.setdefault(reason, []).append(path)
        elif not Path(name).name.startswith("._"):  # a shell pattern can match these
            found.append(name)
    for reason, skipped in unsupported.items():
        count = "1 recording was" if len(skipped) == 1 else f"{len(skipped)} recordings were"
        log.warning("%s not read (%s): %s.", count, some(skipped), reason)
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
        return path if os.path.isfile(path) else None  # noqa: PTH113


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _listing(folder: Path) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    with suppress(OSError):
        for entry in folder.iterdir():
            names.setdefault(_fold(entry.name), []).append(entry.name)
    return names
