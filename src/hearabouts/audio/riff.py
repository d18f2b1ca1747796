"""The chunks of a WAV file: its recorder's notes, and whether its header fits its audio."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_NOTES = (b"guan", b"LIST")
_LONGEST_NOTE = 1 << 16
_MOST_CHUNKS = 200
JUNK_BYTES = 256  # such as an ID3v1 tag, which programs append to finished files; more after the audio is audio


@dataclass(frozen=True)
class Riff:
    notes: dict[bytes, bytes] = field(default_factory=dict)
    sample_rate: int = 0
    unfinished: bool = False  # audio goes on past the length that the header gives
    cut_short: bool = False  # audio ends before it


def is_placeholder(length: int) -> bool:
    """Whether a length is one that programs write when they do not know it yet: at or just under 2 or 4 GiB."""
    return any(0 <= limit - length <= 1 << 24 for limit in (1 << 31, 1 << 32, 1 << 63, 1 << 64))


def read_riff(path: Path) -> Riff:
    """Walk the chunks. Any other kind of file gives an empty answer."""
    notes: dict[bytes, bytes] = {}
    sample_rate, cut_short = 0, False
    with path.open("rb") as file:
        head = file.read(12)
        if head[:4] not in (b"RIFF", b"RF64") or head[8:] != b"WAVE":
            return Riff()
        size = os.fstat(file.fileno()).st_size
        unfinished = head[:4] == b"RIFF" and size > (1 << 32) + 8  # more than its lengths can count
        position, slack, long_length = 12, size, None
        for _ in range(_MOST_CHUNKS):
            file.seek(min(position, size))
            head = file.read(8)
            name, length = head[:4], int.from_bytes(head[4:], "little")
            if not CHUNK_NAME.fullmatch(name) or (name != b"data" and position + 8 + length > size):
                unfinished |= size - position > slack and not name.startswith(b"ID3")
                break
            if name == b"fmt ":
                sample_rate = int.from_bytes(file.read(8)[4:], "little")
            elif name == b"ds64":  # RF64 keeps the length of its audio here
                long_length = int.from_bytes(file.read(16)[8:], "little")
            elif name == b"data":
                length = length if long_length is None else long_length
                cut_short = position + length > size and not is_placeholder(length)
                slack = JUNK_BYTES if length else 0
            elif name in _NOTES and length <= _LONGEST_NOTE:
                notes[name] = notes.get(name, b"") + file.read(length)
            if name != b"data":  # after other chunks, a broken rest is more likely a broken note
                slack = max(slack, _LONGEST_NOTE)
            position += 8 + length
            if length % 2 and position < size:  # some writers leave out the pad byte
                file.seek(position)
                if not CHUNK_NAME.fullmatch(file.read(4)):
                    position += 1
    return Riff(notes, sample_rate, unfinished, cut_short)
