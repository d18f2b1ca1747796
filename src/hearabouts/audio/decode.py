"""The one place where audio files are read. Everything comes out as blocks of float32 at the file's own rate."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile

from hearabouts.audio import Samples
from hearabouts.audio.riff import read_riff
from hearabouts.errors import AudioError
from hearabouts.progress import log

MAX_CHANNELS = 64
MIN_RATE, MAX_RATE = 1_000, 1_000_000
_BLOCK_VALUES = 1 << 19
_LOUDEST = 2.0**32  # float files scaled like 32-bit integers are the loudest that anyone writes
# libsndfile stops at an estimated length in MP3 without an index, so MP3 is not in this list.
_SNDFILE_MAGIC = (b"RIFF", b"RF64", b"FORM", b"fLaC", b"OggS")
_UNKNOWN = 1 << 62  # frames

Block = tuple[Samples, int]  # (frames, channels), and their sample rate


def native_blocks(path: Path, name: str | None = None, note: Callable[[str], None] | None = None) -> Iterator[Block]:
    """Stream a file at its own rate. The format is told from the content, not the extension.

    `note` receives remarks on a file that could be read, without its name. By default they are logged as warnings.
    """
    note = note or (lambda text: log.warning("%s: %s", name or path, text))
    try:
        if not path.is_file():
            raise AudioError("no such file")
        if not path.stat().st_size:
            raise AudioError("the file is empty")
        yield from checked(_read(path))
        if read_riff(path).cut_short:
            note("the file is cut short: it holds less sound than its header states")
    except (AudioError, OSError) as error:
        raise AudioError(f"{name or path}: {getattr(error, 'strerror', None) or error}") from error


def stated_seconds(path: Path) -> float:
    """The length that a header claims, without decoding; 0 if it claims none. Only decoding gives the true one."""
    with suppress(soundfile.LibsndfileError, TypeError), path.open("rb") as raw:
        if raw.read(4) in _SNDFILE_MAGIC:
            info = soundfile.info(path)
            return info.duration if info.frames < _UNKNOWN else 0.0
    from hearabouts.audio import ffmpeg

    return ffmpeg.stated_seconds(path)


def checked(blocks: Iterable[Block]) -> Iterator[Block]:
    """Pass on blocks that are within the limits and hold proper numbers."""
    frames = 0
    for block, rate in blocks:
        if block.shape[1] > MAX_CHANNELS:
            raise AudioError(f"{block.shape[1]} channels are more than the limit of {MAX_CHANNELS}")
        if not MIN_RATE <= rate <= MAX_RATE:
            raise AudioError(f"a sample rate of {rate} Hz is outside the limits of {MIN_RATE} to {MAX_RATE} Hz")
        if block.size:
            if not np.abs(block).max() <= _LOUDEST:
                raise AudioError("it holds samples that are NaN, infinite or absurdly large")
            frames += len(block)
            yield block, rate
    if not frames:
        raise AudioError("it holds no samples")


def _read(path: Path) -> Iterator[Block]:
    """Use libsndfile, which starts fastest, except where it would give only a part of the sound."""
    if read_riff(path).unfinished:
        return _read_with_ffmpeg(path, unfinished=True)
    with path.open("rb") as raw:
        magic = raw.read(4)
    if magic not in _SNDFILE_MAGIC or (magic == b"OggS" and _is_chained(path)):
        return _read_with_ffmpeg(path)
    try:
        # By descriptor: given a name, soundfile would believe an extension such as .raw.
        file = soundfile.SoundFile(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)))
    except soundfile.LibsndfileError:
        return _read_with_ffmpeg(path)
    if not 0 < file.frames < _UNKNOWN:  # the length was never written
        file.close()
        return _read_with_ffmpeg(path)
    return _read_with_libsndfile(file)


def _is_chained(path: Path) -> bool:
    """Whether an Ogg file ends in another stream than it starts with."""
    with path.open("rb") as file:
        first = file.read(18)[14:]
        file.seek(max(0, path.stat().st_size - 65_536))
        tail = file.read()
    page = tail.rfind(b"OggS\0")
    return tail[page + 14 : page + 18] != first


def _read_with_libsndfile(file: soundfile.SoundFile) -> Iterator[Block]:
    with file:
        done = 0
        while done < file.frames:
            try:
                block = file.read(_BLOCK_VALUES // file.channels, dtype="float32", always_2d=True)
            except soundfile.LibsndfileError as error:
                raise AudioError(f"the file is damaged or cut off ({error.error_string})") from error
            if not len(block):
                seconds = done / file.samplerate
                raise AudioError(f"the file is damaged: its sound ends at {seconds:.1f} s, before its stated length")
            done += len(block)
            yield block, file.samplerate


def _read_with_ffmpeg(path: Path, unfinished: bool = False) -> Iterator[Block]:
    from hearabouts.audio import ffmpeg  # slow to import, and most files do without

    return ffmpeg.read(path, unfinished)
