"""Reading through libsndfile: WAV, FLAC, Ogg, AIFF and whatever else it knows."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from hearabouts.audio import Samples
from hearabouts.audio.damage import CUT_SHORT, Note
from hearabouts.audio.riff import is_placeholder

_BLOCK_VALUES = 1 << 19
_UNKNOWN_FRAMES = 1 << 62
# libsndfile corrects the size in the header of an AIFF, big-endian WAV, Wave64 or AU file, and tells only its log.
_CORRECTED_SIZE = re.compile(r"^ *(?:FORM|RIFX|riff|Data Size) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
_CHUNK_HEADER_BYTES = 8  # some writers count these into the size


class File(soundfile.SoundFile):
    """A file that is read once from start to end."""

    def seekable(self) -> bool:
        """Keep soundfile from seeking after every read, which takes time and fails in some codecs.

        In Opus that seek can change the last few samples, and stored models recognise their clips by the samples.
        """
        return self.subtype == "OPUS"


def open_file(path: Path) -> File | None:
    """None if libsndfile does not know the format, or does not know the length and so would stop too early."""
    try:
        # By descriptor: given a name, soundfile would believe an extension such as .raw, and need valid Unicode.
        file = File(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)))
    except soundfile.LibsndfileError:
        return None
    if 0 < file.frames < _UNKNOWN_FRAMES and not file.subtype.startswith("MPEG"):
        return file
    file.close()
    return None


def read(file: File, note: Note) -> Iterator[Samples]:
    """(frames, channels) blocks. They end before `file.frames` if the decoder meets damage."""
    if sizes := _CORRECTED_SIZE.search(file.extra_info):
        stated, actual = map(int, sizes.groups())
        if stated > actual + _CHUNK_HEADER_BYTES and not is_placeholder(stated):
            note(CUT_SHORT)
    frames_left = file.frames
    while frames_left:
        try:
            block = _read_block(file, min(frames_left, _BLOCK_VALUES // file.channels))
        except soundfile.LibsndfileError:
            return
        if not len(block):
            return
        frames_left -= len(block)
        yield block


def _read_block(file: File, frames: int) -> Samples:
    if file.subtype != "PCM_16":
        return file.read(frames, dtype="float32", always_2d=True)
    # libsndfile would give the same values, but it converts them with a system call for every few kilobytes.
    return file.read(frames, dtype="int16", always_2d=True) * np.float32(2**-15)
